//! The examples on the real libraries, and the command as `cargo install` delivers it.
#![cfg(target_arch = "x86_64")]

mod common;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use common::{Host, Scratch, fixture, repository, run, run_for};

fn cargo(arguments: &[&str]) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository("")).args(arguments);
    cargo
}

/// With the features of scripts/test, so that the crate is not built again.
fn example(name: &str) -> Command {
    cargo(&["run", "--quiet", "--all-features", "--example", name, "--"])
}

/// The unpacked wheel, downloaded on first use.
fn wheel(requirement: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(requirement);
    if !path.exists() {
        let staged = Scratch::named(requirement);
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--no-deps", requirement, "--target"]);
        run_for(pip.arg(staged.path()), 600).success();
        fs::rename(staged.path(), &path).unwrap();
    }
    path
}

#[test]
#[ignore = "needs PoCL; run by scripts/test"]
fn a_bundle_runs_an_opencl_kernel() {
    let scratch = Scratch::new();
    let mut opencl = example("opencl");
    let output = run_for(opencl.env("POCL_CACHE_DIR", scratch.path()), 600)
        .success()
        .stdout;
    assert!(output.ends_with("squares: [1, 4, 9, 16]\n"), "{output}");
    let asked: Vec<_> = output
        .lines()
        .filter_map(|line| line.strip_prefix("asked the driver for "))
        .collect();
    let expected = [
        r#""clGetICDLoaderInfoOCLICD": found true"#,
        r#""clCreateSubDevicesEXT": found true"#,
    ];
    assert_eq!(asked, expected);
}

#[test]
#[ignore = "needs pip and a download from PyPI; run by scripts/test"]
fn nvtx_from_a_preferred_directory_reaches_a_profiler() {
    let nvtx = wheel("nvidia-nvtx-cu12==12.9.79").join("nvidia/nvtx");
    let include = format!("-I{}", nvtx.join("include").display());
    let tool = Scratch::new().compile("tool.so", fixture("apps/nvtx-tool.c"), &[&include]);
    let mut command = example("nvtx");
    command
        .arg(nvtx.join("lib"))
        .env("NVTX_INJECTION64_PATH", tool);
    let finished = run_for(&mut command, 600).success();
    let library = nvtx.join("lib/libnvtx3interop.so.1");
    assert_eq!(
        finished.stdout,
        format!("using {library:?}\ndepth 0\ndepth 1\n")
    );
    let calls = "push epoch\npush batch\nmark loss computed\npop\npop\n";
    assert!(finished.stderr.ends_with(calls), "{}", finished.stderr);
}

#[test]
#[ignore = "needs --features cli, pip and a download from PyPI; run by scripts/test"]
fn check_accepts_nvrtc_only_under_its_soname() {
    let nvrtc =
        wheel("nvidia-cuda-nvrtc-cu12==12.9.86").join("nvidia/cuda_nvrtc/lib/libnvrtc.so.12");
    let link = Scratch::new().join("libnvrtc.so");
    std::os::unix::fs::symlink(&nvrtc, &link).unwrap();
    let check = |path: &Path| run(Host::Dynamic.command().arg("check").arg(path).arg("True"));
    assert_eq!(
        check(&nvrtc).success().stdout,
        format!("{}\n", nvrtc.display())
    );
    let message = format!(
        "None of the libraries match their SONAME: {}\n",
        link.display()
    );
    assert_eq!(check(&link).exited_with(1).stderr, message);
}

/// Kept between runs and shared by the installs, so that dependencies build once.
fn install_builds() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("install")
}

/// Installs the command from `source` into `scratch`, and uses it far from the repository.
fn install_and_call(scratch: &Scratch, source: &[&str]) {
    // Both builds leave their command at the same path.
    static BUILDS: Mutex<()> = Mutex::new(());
    let _turn = BUILDS.lock();
    let mut install = cargo(&["install", "sograft", "--features", "cli"]);
    install.args(["--debug", "--locked"]).args(source);
    install.arg("--root").arg(scratch.path());
    run_for(install.arg("--target-dir").arg(install_builds()), 900).success();

    let mut installed = Command::new(scratch.join("bin/sograft"));
    installed.args("call libm.so.6 hypot 3.0 4.0 --returns float".split(' '));
    let finished = run(installed.current_dir("/").env_clear()).success();
    assert_eq!(finished.stdout, "5.0\n");
}

/// Packages the workspace, and gives the directory of each unpacked crate by its name.
fn unpacked_packages(scratch: &Scratch) -> BTreeMap<String, PathBuf> {
    let mut package = cargo(&["package", "--workspace", "--no-verify", "--allow-dirty"]);
    run(package.arg("--target-dir").arg(scratch.path())).success();
    let version = env!("CARGO_PKG_VERSION");
    let mut unpacked = BTreeMap::new();
    for entry in fs::read_dir(scratch.join("package")).unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        if let Some(name) = file.strip_suffix(&format!("-{version}.crate")) {
            // With today's time on the files, cargo cannot take an earlier build for this one.
            let mut tar = Command::new("tar");
            tar.arg("-xmf").arg(format!("package/{file}"));
            run(tar.current_dir(scratch.path())).success();
            unpacked.insert(name.to_owned(), scratch.join(&format!("{name}-{version}")));
        }
    }
    unpacked
}

#[test]
#[ignore = "needs the musl target and a build of the command; run by scripts/test"]
fn the_packages_install_and_have_all_their_sources_but_no_fixtures() {
    let scratch = Scratch::new();
    let mut packages = unpacked_packages(&scratch);
    let sograft = packages.remove("sograft").unwrap();
    assert!(!sograft.join("fixtures").exists() && !sograft.join("tests").exists());
    // The registry does not have this version of the other crates before they are published.
    let patches: String = (packages.iter())
        .map(|(name, path)| format!("patch.crates-io.{name}.path = {path:?}\n"))
        .collect();
    let patch = format!(
        "--config={}",
        scratch.write("patch.toml", patches).display()
    );

    // Only a static host compiles the bridge, and only `doctest` includes the guides.
    // This also points the lock file at the patch, and leaves the other versions as they are.
    let mut check = cargo(&["rustc", "--lib", "--profile=check", "--features=capi"]);
    check.args([&patch, "--target=x86_64-unknown-linux-musl"]);
    check.arg("--target-dir").arg(install_builds());
    check.args(["--", "--cfg=doctest"]).current_dir(&sograft);
    run_for(&mut check, 900).success();

    install_and_call(&scratch, &["--path", sograft.to_str().unwrap(), &patch]);
}

#[test]
#[ignore = "needs git and a build of the command; run by scripts/test"]
fn the_last_commit_installs_from_a_git_url() {
    let url = format!("file://{}", repository("").display());
    install_and_call(&Scratch::new(), &["--git", &url]);
}

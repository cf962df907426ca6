//! The examples on the real libraries, and the command as `cargo install` delivers it.
#![cfg(target_arch = "x86_64")]

mod common;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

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

#[test]
#[ignore = "needs git and two builds of the command; run by scripts/test"]
fn cargo_install_gives_a_working_command_from_the_package_and_from_git() {
    let scratch = Scratch::new();
    // Kept between runs and shared by both installs, so that dependencies build once.
    let build = Path::new(env!("CARGO_TARGET_TMPDIR")).join("install");
    let mut package = cargo(&["package", "--no-verify", "--allow-dirty", "--target-dir"]);
    run(package.arg(&build)).success();
    let name = concat!("sograft-", env!("CARGO_PKG_VERSION"));
    let archive = build.join(format!("package/{name}.crate"));
    // With today's time on the files, cargo cannot take an earlier build for this one.
    run(Command::new("tar")
        .arg("-xmf")
        .arg(archive)
        .current_dir(scratch.path()))
    .success();

    let unpacked = scratch.path().join(name).display().to_string();
    let url = format!("file://{}", repository("").display());
    for (root, source) in [("package", ["--path", &unpacked]), ("git", ["--git", &url])] {
        let root = scratch.join(root);
        let mut install = cargo(&[
            "install",
            "sograft",
            "--features",
            "cli",
            "--debug",
            "--locked",
        ]);
        install
            .args(source)
            .arg("--root")
            .arg(&root)
            .arg("--target-dir")
            .arg(&build);
        run_for(&mut install, 900).success();

        let mut installed = Command::new(root.join("bin/sograft"));
        installed.args([
            "call",
            "libm.so.6",
            "hypot",
            "3.0",
            "4.0",
            "--returns",
            "float",
        ]);
        assert_eq!(
            run(installed.current_dir("/").env_clear()).success().stdout,
            "5.0\n"
        );
    }
}

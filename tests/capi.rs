//! The C API as a user gets it: installed by the script, and found through pkg-config.
#![cfg(target_arch = "x86_64")]

mod common;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use common::{Host, Scratch, fixture, oracle, repository, run, run_for};

const TRANSCRIPT: &str = "closed once\nunloaded at 42\nleaving main\nunloaded at 45\n";

fn install(name: &str, options: &[&str]) -> PathBuf {
    let prefix = Scratch::named(name).path().to_owned();
    let mut script = Command::new(repository("scripts/install-c-api"));
    run_for(script.arg("--debug").args(options).arg(&prefix), 900).success();
    prefix
}

fn dynamic_prefix() -> &'static Path {
    static PREFIX: OnceLock<PathBuf> = OnceLock::new();
    PREFIX.get_or_init(|| install("dynamic", &[]))
}

fn musl_prefix() -> &'static Path {
    static PREFIX: OnceLock<PathBuf> = OnceLock::new();
    PREFIX.get_or_init(|| install("musl", &["--static-musl"]))
}

fn glibc_prefix() -> &'static Path {
    static PREFIX: OnceLock<PathBuf> = OnceLock::new();
    PREFIX.get_or_init(|| install("glibc", &["--static-glibc"]))
}

/// Builds a fixture with a shell command from the documentation, and runs it on the plugin.
///
/// Gives the libraries that the program needs, and its output.
fn build_and_run(prefix: &Path, source: &str, command: &str) -> (Vec<String>, String) {
    let scratch = Scratch::new();
    let plugin = scratch.compile("plugin.so", fixture("capi/plugin.c"), &["-pthread"]);
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{command} -Wall -Wextra -Werror -o host")]);
    shell
        .env("SOURCE", fixture(source))
        .current_dir(scratch.path());
    run(shell.env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"))).success();

    let bytes = std::fs::read(scratch.join("host")).unwrap();
    let elf = goblin::elf::Elf::parse(&bytes).unwrap();
    let needed = elf.libraries.iter().map(|name| name.to_string()).collect();
    let mut host = Command::new(scratch.join("host"));
    host.arg(plugin).env("LD_LIBRARY_PATH", prefix.join("lib"));
    (needed, run(&mut host).success().stdout)
}

#[test]
#[ignore = "needs pkg-config and a build of the C library; run by scripts/test"]
fn a_c_program_uses_the_shared_library() {
    let command = r#"cc "$SOURCE" $(pkg-config --cflags --libs sograft)"#;
    let (needed, output) = build_and_run(dynamic_prefix(), "capi/host.c", command);
    assert!(needed.contains(&"libsograft.so.0".into()), "{needed:?}");
    assert_eq!(output, TRANSCRIPT);
}

#[test]
#[ignore = "needs pkg-config and a build of the C library; run by scripts/test"]
fn a_c_program_uses_the_archive() {
    let command = r#"cc "$SOURCE" "$(pkg-config --variable=libdir sograft)/libsograft.a" \
        -Wl,--as-needed $(pkg-config --cflags --libs --static sograft)"#;
    let (needed, output) = build_and_run(dynamic_prefix(), "capi/host.c", command);
    assert!(!needed.contains(&"libsograft.so.0".into()), "{needed:?}");
    assert_eq!(output, TRANSCRIPT);
}

#[test]
#[ignore = "needs pkg-config, musl-gcc and the musl target; run by scripts/test"]
fn a_static_musl_c_program_loads_a_glibc_plugin() {
    let command = r#"musl-gcc -static "$SOURCE" $(pkg-config --cflags --libs --static sograft)"#;
    let prefix = musl_prefix();
    let expected = (vec![], TRANSCRIPT.into());
    assert_eq!(build_and_run(prefix, "capi/host.c", command), expected);
}

#[test]
#[ignore = "needs pkg-config and a static build of the C library; run by scripts/test"]
fn a_static_glibc_c_program_loads_a_plugin() {
    let command = r#"cc -static "$SOURCE" $(pkg-config --cflags --libs --static sograft)"#;
    let prefix = glibc_prefix();
    let expected = (vec![], TRANSCRIPT.into());
    assert_eq!(build_and_run(prefix, "capi/host.c", command), expected);
}

#[test]
#[ignore = "needs pkg-config, g++ and a build of the C library; run by scripts/test"]
fn the_cxx_class_closes_itself_and_throws_the_message() {
    let command = r#"c++ -std=c++11 "$SOURCE" $(pkg-config --cflags --libs sograft)"#;
    let (_, output) = build_and_run(dynamic_prefix(), "capi/host.cc", command);
    let mut rest = output.as_str();
    for expected in [
        "advanced to 7\ncaught the library was moved from\nunloaded at 7\nleft the scope\n",
        "unloaded at 40\ncaught ",
        "no_such_symbol",
        "caught the library is not loaded\ncaught cannot open text.so",
        "caught cannot open libabsent.so.1",
    ] {
        rest = rest
            .split_once(expected)
            .unwrap_or_else(|| panic!("no {expected:?} in {output}"))
            .1;
    }
}

#[test]
#[ignore = "needs a build of the C library; run by scripts/test"]
fn the_system_loader_can_dlopen_the_shared_library() {
    let (scratch, prefix) = (Scratch::new(), dynamic_prefix());
    let plugin = scratch.compile("plugin.so", fixture("capi/plugin.c"), &["-pthread"]);
    let paths = [("-I", "include"), ("-L", "lib"), ("-Wl,-rpath,", "lib")];
    let [include, lib, rpath] =
        paths.map(|(flag, dir)| format!("{flag}{}", prefix.join(dir).display()));
    let flags = [&*include, &*lib, &*rpath, "-lsograft"];
    let host = scratch.compile("host.so", fixture("capi/host.c"), &flags);
    let finished = run(Command::new(oracle()).arg("run").args([host, plugin])).success();
    assert_eq!(finished.stdout, TRANSCRIPT);
}

#[test]
#[ignore = "needs a build of the C library; run by scripts/test"]
fn the_shared_library_exports_only_the_headers_functions() {
    let bytes = std::fs::read(dynamic_prefix().join("lib/libsograft.so")).unwrap();
    let elf = goblin::elf::Elf::parse(&bytes).unwrap();
    let defined = elf.dynsyms.iter().filter(|symbol| symbol.st_shndx != 0);
    let mut names: Vec<_> = defined
        .map(|symbol| &elf.dynstrtab[symbol.st_name])
        .collect();
    names.sort_unstable();
    let expected = [
        "addr",
        "close",
        "error",
        "export",
        "open",
        "open_memory",
        "sym",
    ];
    assert_eq!(names, expected.map(|name| format!("sograft_{name}")));
}

/// Builds programs that use `<dlfcn.h>` and zlib's stubs, with `compiler`, and runs them.
fn dlfcn_works(prefix: &Path, compiler: &str) {
    let scratch = Scratch::new();
    scratch.compile("guest.so", fixture("dropin/guest.c"), &[]);
    let mut stubs = Host::Dynamic.command();
    run(stubs.args(["stubs", "libz.so.1", "-o"]).arg(scratch.path())).success();
    let packages = format!("{}/lib/pkgconfig:.", prefix.display());
    let build = r#"-o host "$SOURCE" $(pkg-config --cflags --libs --static sograft-dlfcn z)"#;
    // The second is C only.
    let count = if compiler.starts_with("c++") { 1 } else { 2 };
    for source in &["dropin/host.c", "dropin/stubs_only.c"][..count] {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{compiler} {build} && ./host")]);
        shell.env("SOURCE", fixture(source));
        shell.env("PKG_CONFIG_PATH", &packages);
        let finished = run(shell.current_dir(scratch.path())).success();
        assert_eq!(finished.stdout, "passed\n");
    }
}

/// This is the oracle for the static ones.
#[test]
#[ignore = "needs pkg-config and a build of the C library; run by scripts/test"]
fn dlfcn_is_the_systems_in_a_dynamic_program() {
    dlfcn_works(dynamic_prefix(), "cc -rdynamic");
}

#[test]
#[ignore = "needs pkg-config, musl-gcc and the musl target; run by scripts/test"]
fn dlfcn_stubs_and_exports_work_in_a_static_musl_c_program() {
    dlfcn_works(musl_prefix(), "musl-gcc -static -DEXPORT_BY_CALL");
}

#[test]
#[ignore = "needs pkg-config, g++ and a static build of the C library; run by scripts/test"]
fn dlfcn_stubs_and_exports_work_in_static_glibc_c_and_cxx_programs() {
    for compiler in ["cc -static", "cc -static-pie", "c++ -static"] {
        dlfcn_works(glibc_prefix(), &format!("{compiler} -DEXPORT_BY_CALL"));
    }
}

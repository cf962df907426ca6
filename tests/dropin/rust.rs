//! Rust programs whose only mention of sograft is `use sograft as _;`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::common::{Scratch, fixture, repository, run, run_for};
use crate::{cargo_build, is_static, outside_target, write_stubs};

const GLIBC: &str = "x86_64-unknown-linux-gnu";
pub const MUSL: &str = "x86_64-unknown-linux-musl";

/// Where pkg-config finds the libraries that two of the crates link.
fn stubs() -> &'static Path {
    static STUBS: OnceLock<PathBuf> = OnceLock::new();
    STUBS.get_or_init(|| {
        let scratch = Scratch::named("stubs");
        write_stubs(scratch.path(), "libasound.so.2 -o . --package alsa").success();
        write_stubs(scratch.path(), "libudev.so.1 -o . --package libudev").success();
        scratch.path().to_owned()
    })
}

fn unchanged_crates_work(target: &str) {
    let mut cargo = cargo_build("fixtures/dropin", target);
    cargo.args(["--bin", "crates", "--features", "crates"]);
    cargo.env("PKG_CONFIG_PATH", stubs());
    cargo.env("PKG_CONFIG_ALLOW_CROSS", "1");
    if target == GLIBC {
        cargo.env("RUSTFLAGS", "-C target-feature=+crt-static");
    }
    run_for(&mut cargo, 1500).success();
    let program = outside_target().join(target).join("debug/crates");
    assert!(is_static(&program));

    let scratch = Scratch::new();
    for (name, expected) in [
        ("libloading", "907060870\n"),
        ("ash", "llvmpipe\n"),
        ("clang-sys", "point\nlength(struct point *)\n"),
        ("alsa-sys", "do re mi\n"),
        ("libudev-sys", "/dev/null 1:3\n"),
    ] {
        let mut command = Command::new(&program);
        command.arg(name).current_dir(scratch.path());
        let finished = run(command.env_clear()).success();
        assert!(finished.stdout.contains(expected), "{}", finished.report());
    }
}

/// The builds that take minutes more, `fast` and `jemalloc`, are left to the script's own run.
fn ordinary_builds_work(libc: &str, more: &str) {
    let builds = format!("small non-pie bfd lld mold mimalloc {more}");
    let mut script = Command::new(repository("scripts/test-builds"));
    script.env("CARGO_TARGET_DIR", outside_target().parent().unwrap());
    let output = run_for(script.arg(libc).args(builds.split(' ')), 1500).success();
    assert_eq!(output.stdout.lines().count(), 1 + builds.split(' ').count());
}

#[test]
#[ignore = "needs the musl target, Mesa, libclang, ALSA and udev; run by scripts/test"]
fn static_musl_runs_unchanged_crates() {
    unchanged_crates_work(MUSL);
}

#[test]
#[ignore = "needs Mesa, libclang, ALSA and udev; run by scripts/test"]
fn static_glibc_runs_unchanged_crates() {
    unchanged_crates_work(GLIBC);
}

#[test]
#[ignore = "needs the musl target, musl-gcc, lld and mold; run by scripts/test"]
fn static_musl_works_in_ordinary_builds() {
    ordinary_builds_work("musl", "export-dynamic old-glibc");
}

#[test]
#[ignore = "needs lld and mold; run by scripts/test"]
fn static_glibc_works_in_ordinary_builds() {
    ordinary_builds_work("gnu", "export-dynamic");
}

#[test]
#[ignore = "needs a build of its own; run by scripts/test"]
fn a_dynamic_build_keeps_the_system_loader() {
    // With no `--target`, the build does not replace that for static glibc.
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--bin", "tiny", "--target-dir"]);
    cargo.arg(outside_target()).current_dir(fixture("dropin"));
    run_for(&mut cargo, 1500).success();

    let scratch = Scratch::new();
    let plugin = scratch.compile("plugin.so", fixture("dropin/plugin.cc"), &[]);
    let mut tiny = Command::new(outside_target().join("debug/tiny"));
    tiny.arg(&plugin).arg(scratch.write("names", "printf\n"));
    let finished = run(tiny.env("LD_DEBUG", "files")).success();
    assert_eq!(finished.stdout, "printf\n");
    let logged = format!("calling init: {}", plugin.display());
    assert!(finished.stderr.contains(&logged), "{}", finished.report());
}

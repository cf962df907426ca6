//! A program that depends on sograft, built for targets where that cannot run.
#![cfg(target_arch = "x86_64")]

mod common;

use std::path::Path;
use std::process::Command;

use common::{fixture, run_for};

fn cargo(verb: &str, target: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([verb, "--bin", "portable", "--target", target]);
    cargo.arg("--target-dir").arg(target_directory());
    cargo.current_dir(fixture("dropin"));
    cargo
}

fn target_directory() -> &'static Path {
    Path::new(concat!(env!("CARGO_TARGET_TMPDIR"), "/../portable"))
}

/// `scripts/lint` checks macOS, whose standard library it has to build.
#[test]
#[ignore = "needs the Windows target; run by scripts/test"]
fn a_dependent_compiles_for_windows_without_warnings() {
    let finished = run_for(&mut cargo("check", "x86_64-pc-windows-msvc"), 900).success();
    assert!(!finished.stderr.contains("warning"), "{}", finished.stderr);
}

/// No such target has programs that run here, so a flag makes this one count as unsupported.
#[test]
#[ignore = "needs a build of its own; run by scripts/test"]
fn every_open_is_unsupported_and_dlopen_stays_the_systems() {
    let mut program = cargo("run", "x86_64-unknown-linux-gnu");
    program.env("RUSTFLAGS", "--cfg as_if_unsupported");
    let message = run_for(&mut program, 900).success().stdout;
    let headline = "cannot open libm.so.6: sograft does not support the platform";
    assert!(message.starts_with(headline), "{message}");
}

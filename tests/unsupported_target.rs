//! A program that depends on sograft, built for targets where that cannot run.
#![cfg(target_arch = "x86_64")]

mod common;

use std::path::Path;
use std::process::Command;

use common::{Scratch, fixture, run, run_for};

const MUSL: &str = "x86_64-unknown-linux-musl";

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

/// Dynamic musl is the one such target whose programs run here.
#[test]
#[ignore = "needs the musl target and musl-gcc; run by scripts/test"]
fn every_open_is_unsupported_and_dlopen_stays_the_systems() {
    // Debian has no libgcc_s for musl, so the unwinder of the static target stands in for it.
    let scratch = Scratch::new();
    let libdir = run(Command::new("rustc").args(["--print=target-libdir", "--target", MUSL]));
    let unwinder = Path::new(libdir.stdout.trim_end()).join("self-contained/libunwind.a");
    std::fs::copy(unwinder, scratch.join("libgcc_s.a")).unwrap();
    let flags = format!(
        "-Ctarget-feature=-crt-static\x1f-Clinker=musl-gcc\x1f-L{}",
        scratch.path().display()
    );

    let mut program = cargo("run", MUSL);
    program.env("CARGO_ENCODED_RUSTFLAGS", flags);
    let message = run_for(&mut program, 900).success().stdout;
    let headline = "cannot open libm.so.6: sograft does not support the platform";
    assert!(message.starts_with(headline), "{message}");
}

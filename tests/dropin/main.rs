//! Unchanged crates and C programs, loading libraries from a static binary.
#![cfg(all(feature = "cli", target_arch = "x86_64"))]

#[path = "../common/mod.rs"]
mod common;

mod gpu;
mod rust;
mod stubs;

use std::path::{Path, PathBuf};
use std::process::Command;

use common::{Finished, Host, run};

/// Runs `sograft stubs WORDS` in `directory`.
fn write_stubs(directory: &Path, words: &str) -> Finished {
    let mut command = Host::Dynamic.command();
    command.arg("stubs").args(words.split_whitespace());
    run(command.current_dir(directory))
}

/// Runs a line of shell in `directory`, with `$FIXTURES` set.
fn shell(directory: &Path, line: &str) -> Finished {
    let mut shell = Command::new("sh");
    shell.args(["-ec", line]).current_dir(directory);
    shell.env("FIXTURES", common::fixture("dropin"));
    run(shell.env_remove("LD_LIBRARY_PATH"))
}

/// One target directory for all the programs with outside crates, which share dependencies.
fn outside_target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("outside")
}

/// `cargo build` for a package in the repository that is a workspace of its own.
fn cargo_build(package: &str, target: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--target", target, "--target-dir"]);
    cargo.arg(outside_target());
    cargo.current_dir(common::repository(package));
    cargo
}

fn is_static(program: &Path) -> bool {
    let bytes = std::fs::read(program).unwrap();
    let elf = goblin::elf::Elf::parse(&bytes).unwrap();
    elf.interpreter.is_none() && elf.libraries.is_empty()
}

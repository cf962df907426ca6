//! Unchanged crates and C programs, loading libraries from a static binary.
#![cfg(all(feature = "cli", target_arch = "x86_64"))]

#[path = "../common/mod.rs"]
mod common;

mod stubs;

use std::path::Path;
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

//! The loader with no operating system: `examples/bare-metal`, booted in an emulator.
#![cfg(target_arch = "x86_64")]

mod common;

use std::path::Path;
use std::process::Command;

use common::{repository, run_for};

#[test]
#[ignore = "needs qemu-system-x86 and the target x86_64-unknown-none; run by scripts/test"]
fn a_kernel_runs_a_plugin_with_a_dependency_and_refuses_what_needs_an_os() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(repository("examples/bare-metal"))
        .args(["run", "--quiet", "--target-dir"])
        .arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("bare-metal-build"));
    let output = run_for(&mut cargo, 600).success().stdout;
    let headlines = output.lines().filter(|line| !line.starts_with(' '));
    assert_eq!(
        headlines.collect::<Vec<_>>(),
        [
            "base starts",
            "plugin starts",
            "the answer is 42",
            "plugin stops",
            "base stops",
            "Unsupported: cannot open libz.so.1: open needs an operating system",
            "Unsupported: cannot open libbase.so: mmap needs an operating system",
            "Unsupported: cannot open libtls.so: \
             it uses thread-local storage, which needs an operating system",
        ]
    );
}

//! What someone sees who builds for a target that sograft does not support.
#![cfg(target_arch = "x86_64")]

mod common;

use std::process::Command;

use common::{Scratch, repository, run};

#[test]
#[ignore = "needs the musl target; run by scripts/test"]
fn dynamic_musl_fails_to_compile_with_one_message() {
    // The dependencies are left out: nothing that names them may remain.
    let mut rustc = Command::new("rustc");
    rustc
        .args(["--edition=2024", "--crate-type=lib", "--emit=metadata"])
        .args(["--target=x86_64-unknown-linux-musl", "--error-format=short"])
        .args(["-Ctarget-feature=-crt-static", "--cfg", "feature=\"std\""])
        .arg(repository("src/lib.rs"))
        .current_dir(Scratch::new().path());
    let output = run(&mut rustc).exited_with(1).stderr;
    let [message, summary] = output.lines().collect::<Vec<_>>()[..] else {
        panic!("{output}");
    };
    assert!(message.contains("error: sograft supports Linux on x86-64 and AArch64"));
    assert_eq!(summary, "error: aborting due to 1 previous error");
}

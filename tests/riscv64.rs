//! What is particular to RISC-V.
#![cfg(target_arch = "riscv64")]

mod common;

use std::process::Command;

use common::{Host, Scratch, fixture, run};

fn passes(host: Host, scratch: &Scratch, scenario: &str) {
    let define = format!("-DSCENARIO={scenario}");
    let main = scratch.compile("main.so", fixture("riscv64/cpu.c"), &[&define]);
    assert_eq!(
        run(&mut host.run_command(&main)).success().stdout,
        "passed\n"
    );
}

/// This has no oracle: Debian's glibc has no descriptors for RISC-V.
fn descriptors_from_clang_keep_every_register(host: Host) {
    let scratch = Scratch::new();
    let mut clang = Command::new("clang-19");
    clang.args([
        "--target=riscv64-linux-gnu",
        "-fuse-ld=lld-19",
        "-nostdlib",
        "-shared",
        "-o",
    ]);
    run(clang.args([scratch.join("registers.so"), fixture("riscv64/registers.S")])).success();
    passes(host, &scratch, "descriptors");
}

fn ifunc_resolvers_are_given_the_hwcaps(host: Host) {
    passes(host, &Scratch::new(), "ifunc_arguments");
}

on_our_hosts! {
    #[ignore = "needs clang-19 and lld-19; run by scripts/test-emulated --all"]
    descriptors_from_clang_keep_every_register,
    ifunc_resolvers_are_given_the_hwcaps,
}

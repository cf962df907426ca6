//! Thread stacks in loaded code, with the system loader as the oracle.

mod common;

use common::{Host, Scratch, fixture, run};

fn nested_functions_run_and_small_stacks_keep_their_room(host: Host) {
    let library = Scratch::new().compile("main.so", fixture("stacks.c"), &["-Wl,-z,execstack"]);
    for job in ["nested", "small"] {
        run(host.run_command(&library).arg(job)).success();
    }
}

#[test]
fn system() {
    nested_functions_run_and_small_stacks_keep_their_room(Host::System);
}

#[test]
#[cfg_attr(
    not(feature = "cli"),
    ignore = "needs --features cli; run by scripts/test"
)]
fn dynamic() {
    nested_functions_run_and_small_stacks_keep_their_room(Host::Dynamic);
}

#[test]
#[ignore = "builds the static command; run by scripts/test"]
fn static_glibc() {
    nested_functions_run_and_small_stacks_keep_their_room(Host::StaticGlibc);
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the musl target; run by scripts/test"]
fn static_musl() {
    nested_functions_run_and_small_stacks_keep_their_room(Host::StaticMusl);
}

//! Thread stacks in loaded code, with the system loader as the oracle.

mod common;

use common::{Host, Scratch, fixture, run};

fn nested_functions_run_and_small_stacks_keep_their_room(host: Host) {
    let library = Scratch::new().compile("main.so", fixture("stacks.c"), &["-Wl,-z,execstack"]);
    for job in ["nested", "small"] {
        run(host.run_command(&library).arg(job)).success();
    }
}

on_each_host!(nested_functions_run_and_small_stacks_keep_their_room);

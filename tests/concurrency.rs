//! Loading beside threads, signals and `fork`, beyond the cases of `fixtures/cases/concurrency`.
#![cfg(target_arch = "x86_64")]

mod common;

use std::env;

use common::{Host, Scratch, fixture, run, run_for};

/// `SOGRAFT_SOAK_SECONDS` and `SOGRAFT_SOAK_SEED` choose a longer run, or another.
fn soak(host: Host) {
    let scratch = Scratch::new();
    for (name, model) in [
        ("dynamic.so", "-ftls-model=global-dynamic"),
        ("descriptor.so", "-mtls-dialect=gnu2"),
        ("initial.so", "-ftls-model=initial-exec"),
        ("fresh.so", "-ftls-model=global-dynamic"),
    ] {
        scratch.compile(name, fixture("concurrency/soaked.cc"), &[model]);
    }
    let main = scratch.compile("main.so", fixture("concurrency/soak.c"), &[]);
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let (seconds, seed) = (
        setting("SOGRAFT_SOAK_SECONDS", 3),
        setting("SOGRAFT_SOAK_SEED", 1),
    );
    let mut command = host.run_command(&main);
    command.args([seconds, seed].map(|number: u64| number.to_string()));
    print!(
        "{host:?}: {}",
        run_for(&mut command, seconds + 120).success().stdout
    );
}

fn constructor_may_wait_for_an_older_thread_that_opens(host: Host) {
    let scratch = Scratch::new();
    let waiter = "#include <semaphore.h>
        extern sem_t asked, answered;
        __attribute__((constructor)) void begin(void) { sem_post(&asked), sem_wait(&answered); }";
    scratch.c("waiter.so", waiter, &[]);
    scratch.c("other.so", "", &[]);
    let main = scratch.compile("main.so", fixture("concurrency/turns.c"), &[]);
    run(&mut host.run_command(&main)).success();
}

fn small_stacks_and_fibers_are_enough(host: Host) {
    let scratch = Scratch::new();
    // Its constructor needs more than glibc leaves of the stack beside our arena.
    let plugin = "static int answer;
        __attribute__((constructor)) void begin(void) {
            volatile char room[6000];
            answer = room[0] = 7;
        }
        int value(void) { return answer; }";
    scratch.c("plugin.so", plugin, &[]);
    let main = scratch.compile("main.so", fixture("concurrency/stacks.c"), &[]);
    run(&mut host.run_command(&main)).success();
}

// glibc's loader hangs in these.
on_our_hosts! { soak, constructor_may_wait_for_an_older_thread_that_opens, small_stacks_and_fibers_are_enough }

//! Every library of this machine that the system loader opens, opened by each kind of host.
#![cfg(target_arch = "x86_64")]

mod common;

use std::process::Command;

use common::{Host, oracle, repository, run_for};

fn sweep(host: Host, percent: usize) {
    let mut corpus = Command::new(repository("scripts/corpus"));
    corpus.arg(oracle()).arg(host.path());
    let finished = run_for(corpus.env_remove("LD_LIBRARY_PATH"), 900);
    let report = finished.report();
    println!("{report}");

    let score = finished.stdout.lines().last().unwrap_or_default();
    let [loaded, "of", total, "libraries"] = score.split(' ').collect::<Vec<_>>()[..] else {
        panic!("the sweep gave no score");
    };
    let [loaded, total] = [loaded, total].map(|count| count.parse::<usize>().unwrap());
    assert!(total >= 100, "too few libraries to judge by: {score}");
    assert!(loaded * 100 >= total * percent, "under {percent}%: {score}");

    // A clean error is status 1 with the loader's message: no crash, panic or hang.
    let is_clean = |line: &&str| line.contains(": exit 1: ") && line.contains("cannot open");
    let clean = finished.stdout.lines().filter(is_clean).count();
    assert_eq!(clean, total - loaded, "some failures are not clean errors");
}

#[test]
#[ignore = "needs --features cli and Debian's libraries; run by scripts/test"]
fn dynamic_host_loads_every_library() {
    sweep(Host::Dynamic, 100);
}

#[test]
#[ignore = "needs a static build and Debian's libraries; run by scripts/test"]
fn static_glibc_host_loads_98_percent() {
    sweep(Host::StaticGlibc, 98);
}

#[test]
#[ignore = "needs the musl target and Debian's libraries; run by scripts/test"]
fn static_musl_host_loads_95_percent() {
    sweep(Host::StaticMusl, 95);
}

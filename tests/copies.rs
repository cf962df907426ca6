//! Several copies of sograft in one process: the host's, and those of two plugins.
#![cfg(target_arch = "x86_64")]

mod common;
mod embed;

use std::fs;
use std::process::Command;
use std::sync::OnceLock;

use common::stage::BESIDE;
use common::{Host, Scratch, fixture, run, run_for};

/// All the libraries. A loader would share a file that another has opened, so each has its own.
fn stage() -> &'static Scratch {
    static STAGE: OnceLock<Scratch> = OnceLock::new();
    STAGE.get_or_init(|| {
        let scratch = Scratch::named("stage");
        let build = |name, source: &str, flags: &[&str]| {
            scratch.compile(name, fixture("copies").join(source), flags)
        };
        build("shared.so", "frames.cc", &[]);
        let private = [
            "-static-libgcc",
            "-static-libstdc++",
            "-Wl,--exclude-libs,ALL",
        ];
        build("private.so", "frames.cc", &private);
        let mut rustc = Command::new("rustc");
        rustc.args([
            "--edition=2024",
            "--crate-type=cdylib",
            "-Cstrip=debuginfo",
            "-o",
            "rust.so",
        ]);
        run(rustc
            .arg(fixture("copies/panics.rs"))
            .current_dir(scratch.path()))
        .success();
        for index in 0..3 {
            for kind in ["shared", "private", "rust"] {
                let copy = scratch.join(&format!("{kind}{index}.so"));
                fs::copy(scratch.join(&format!("{kind}.so")), copy).unwrap();
            }
        }
        for name in ["embed1.so", "embed2.so"] {
            fs::copy(embed::library(), scratch.join(name)).unwrap();
        }
        build("unwind.so", "unwind.c", &["-fexceptions"]);
        build("system_open.so", "system_open.c", &[]);
        build("libshared.so", "shared.c", &["-Wl,-soname,libshared.so"]);
        build(
            "guest.so",
            "guest.cc",
            &["-lshared", "-fno-gnu-unique", BESIDE],
        );
        build("nested.so", "nested.c", &[]);
        scratch
    })
}

fn unwind(host: Host, preload: &str) {
    let command = || {
        let mut command = host.run_command(&stage().join("unwind.so"));
        command.env("LD_PRELOAD", preload);
        // ld.so has loaded the test and a private libgcc then, which are not patched otherwise.
        if host == Host::System {
            command.env("SOGRAFT_SHOW_TO_HOST", "1");
        }
        command
    };
    run_for(&mut command(), 60).success();
    for _ in 0..3 {
        run_for(command().arg("at-once"), 60).success();
    }
}

/// Under the system loader the two plugins are siblings. Any other host has loaded them itself.
fn exceptions_and_panics_pass_the_libraries_of_every_copy(host: Host) {
    unwind(host, "");
}

#[test]
#[ignore = "needs g++, a build of a plugin and --features cli; run by scripts/test"]
fn they_pass_when_the_system_has_opened_the_plugins_of_a_program_that_uses_sograft() {
    unwind(Host::Dynamic, "./system_open.so");
}

#[test]
#[ignore = "needs g++, a build of a plugin and --features cli; run by scripts/test"]
fn they_pass_when_the_program_has_started_with_a_plugin() {
    unwind(Host::Dynamic, "./embed1.so");
}

fn a_plugins_copy_opens_ordinary_libraries(host: Host) {
    run_for(&mut host.run_command(&stage().join("nested.so")), 60).success();
}

on_each_host! {
    #[ignore = "needs g++ and a build of a plugin; run by scripts/test"]
    exceptions_and_panics_pass_the_libraries_of_every_copy,
    #[ignore = "needs g++, SQLite and a build of a plugin; run by scripts/test"]
    a_plugins_copy_opens_ordinary_libraries,
}

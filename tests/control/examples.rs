//! The programs in `examples/`, run as their comments say.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::common::{Scratch, is_emulated, repository, run_for, rust_target};

/// Builds an example, and gives the command that runs it.
fn example(name: &str, configure: impl Fn(&mut Command)) -> Command {
    let [mut build, mut run] = ["build", "run"].map(|verb| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .current_dir(repository(""))
            .args([verb, "--quiet", "--example", name]);
        configure(&mut cargo);
        cargo
    });
    run_for(&mut build, 1200).success();
    run.arg("--");
    run
}

#[test]
fn hot_reload_follows_rebuilds_and_survives_broken_ones() {
    let scratch = Scratch::new();
    let build = |text: &str, extra: &str| {
        let source = format!(
            "const char *reply(const char *line) {{ return *line ? \"{text}\" : line; }} {extra}"
        );
        // In place, as `cp` does it. That would damage a mapped library.
        let bytes = fs::read(scratch.c("built.so", &source, &[])).unwrap();
        scratch.write("plugin.so", bytes)
    };
    let mut command = example("hot_reload", |cargo| {
        // The same build as this test's, so that only the example is compiled.
        cargo.args(cfg!(feature = "cli").then_some("--all-features"));
        cargo.args(is_emulated().then(|| format!("--target={}", rust_target("gnu"))));
    });
    command
        .arg(build("first", ""))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    command.stderr(File::create(scratch.join("log")).unwrap());
    // SAFETY: one system call. The alarm outlasts `exec`, and ends a child that hangs.
    unsafe { command.pre_exec(|| Ok(_ = libc::alarm(600))) };
    let mut child = command.spawn().unwrap();
    let mut replies = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut ask = || {
        writeln!(child.stdin.as_mut().unwrap(), "hello").unwrap();
        replies.next().unwrap().unwrap()
    };

    assert_eq!(ask(), "first");
    build("pinned", "\n#include <linking/unique.c>");
    assert_eq!(ask(), "pinned");
    scratch.write(
        "plugin.so",
        &fs::read(scratch.join("built.so")).unwrap()[..1000],
    );
    assert_eq!(ask(), "pinned");
    build("unlinked", "extern int absent; int *need = &absent;");
    assert_eq!(ask(), "pinned");
    build("last", "");
    assert_eq!(ask(), "last");
    assert!(child.wait().unwrap().success());

    let log = fs::read_to_string(scratch.join("log")).unwrap();
    assert_eq!(log.matches("keeping the old build").count(), 2, "{log}");
    assert!(!log.contains("still held"), "{log}");
}

/// qemu-user refuses seccomp filters.
#[cfg(target_arch = "x86_64")]
fn confined_program_loads_from_memory(libc: &str) {
    let plugin = Scratch::new().compile(
        "plugin.so",
        crate::common::fixture("control/confined.c"),
        &[],
    );
    let mut command = example("seccomp", |cargo| {
        cargo.env("RUSTFLAGS", "-C target-feature=+crt-static");
        cargo.args([
            "--features=bridge",
            &format!("--target={}", rust_target(libc)),
        ]);
    });
    assert_eq!(
        run_for(command.arg(plugin), 600).success().stdout,
        "the host opens a file: Operation not permitted (os error 1)\n\
         the plugin says 42 and opens a file: Operation not permitted\n"
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs a static build; run by scripts/test"]
fn static_glibc_program_loads_from_memory_under_seccomp() {
    confined_program_loads_from_memory("gnu");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the musl target; run by scripts/test"]
fn static_musl_program_loads_from_memory_under_seccomp() {
    confined_program_loads_from_memory("musl");
}

//! In a static host, libc behaves for loaded code as the system's shared glibc does.

#[path = "../common/mod.rs"]
mod common;

use std::fs;
use std::path::{Path, PathBuf};

use common::{Host, Scratch, fixture, run};

macro_rules! on_static_hosts {
    ($($test:ident),* $(,)?) => {
        $crate::on_each_host!(@host static_glibc StaticGlibc
            [ignore = "needs a static build; run by scripts/test"] $($test),*);
        #[cfg(not(target_arch = "riscv64"))]
        $crate::on_each_host!(@host static_musl StaticMusl
            [ignore = "needs the musl target; run by scripts/test"] $($test),*);
    };
}

#[cfg(target_arch = "x86_64")]
mod binding;
#[cfg(target_arch = "x86_64")]
mod layouts;
#[cfg(target_arch = "x86_64")]
mod machine;
#[cfg(target_arch = "x86_64")]
mod names;

on_static_hosts!(
    fortified_functions_keep_their_checks,
    printf_and_the_error_reporters_are_glibcs,
    threads_and_contexts_are_glibcs,
    cxx_unwinds_through_libc_and_out_of_threads,
    file_functions_are_glibcs,
    text_functions_are_glibcs,
    number_functions_are_glibcs,
    databases_are_read_as_glibc_reads_them,
    what_glibc_tolerates_is_tolerated,
    streams_and_formats_are_glibcs,
    time_zones_are_glibcs,
    patterns_and_options_are_glibcs,
    memory_is_copied_searched_and_reused_as_by_glibc,
    records_and_messages_are_written_as_by_glibc,
);

fn source(name: &str) -> PathBuf {
    fixture("bridge").join(name)
}

/// Runs `library` in an empty directory on the system loader and on `host`, and compares output.
fn same_output(host: Host, scratch: &Scratch, library: &Path) -> String {
    let [expected, actual] = [Host::System, host].map(|host| {
        let directory = scratch.join(&format!("{host:?}"));
        fs::create_dir(&directory).unwrap();
        run(host.run_command(library).current_dir(directory))
            .success()
            .stdout
    });
    assert!(!expected.is_empty());
    for (expected, actual) in expected.lines().zip(actual.lines()) {
        assert_eq!(actual, expected);
    }
    assert_eq!(actual, expected);
    actual
}

fn behaves_as_on_glibc(host: Host, name: &str) -> String {
    let scratch = Scratch::new();
    // Without builtins, the compiler leaves every call to libc.
    let flags: &[&str] = match name {
        "fortify.c" => &["-O2", "-w", "-D_FORTIFY_SOURCE=2"],
        _ => &["-O2", "-w", "-fno-builtin", "-lm", "-lresolv"],
    };
    same_output(
        host,
        &scratch,
        &scratch.compile("main.so", source(name), flags),
    )
}

fn fortified_functions_keep_their_checks(host: Host) {
    let output = behaves_as_on_glibc(host, "fortify.c");
    assert!(output.matches("signal 6").count() > 55, "{output}");
}

fn printf_and_the_error_reporters_are_glibcs(host: Host) {
    behaves_as_on_glibc(host, "printing.c");
}

fn threads_and_contexts_are_glibcs(host: Host) {
    behaves_as_on_glibc(host, "threads.c");
}

fn cxx_unwinds_through_libc_and_out_of_threads(host: Host) {
    let output = behaves_as_on_glibc(host, "unwinding.cc");
    assert_eq!(output.matches("destroyed").count(), 3);
}

fn file_functions_are_glibcs(host: Host) {
    behaves_as_on_glibc(host, "files.c");
}

fn text_functions_are_glibcs(host: Host) {
    behaves_as_on_glibc(host, "text.c");
}

fn number_functions_are_glibcs(host: Host) {
    behaves_as_on_glibc(host, "numbers.c");
}

fn databases_are_read_as_glibc_reads_them(host: Host) {
    behaves_as_on_glibc(host, "databases.c");
}

fn what_glibc_tolerates_is_tolerated(host: Host) {
    behaves_as_on_glibc(host, "tolerated.c");
}

fn streams_and_formats_are_glibcs(host: Host) {
    behaves_as_on_glibc(host, "streams.c");
}

fn time_zones_are_glibcs(host: Host) {
    behaves_as_on_glibc(host, "calendar.c");
}

fn patterns_and_options_are_glibcs(host: Host) {
    behaves_as_on_glibc(host, "patterns.c");
}

fn memory_is_copied_searched_and_reused_as_by_glibc(host: Host) {
    let output = behaves_as_on_glibc(host, "memory.c");
    assert_eq!(output.matches("signal 6").count(), 2, "{output}");
}

#[cfg(target_arch = "x86_64")]
#[test]
#[ignore = "needs the musl target and qemu; run by scripts/test"]
fn musls_string_functions_suit_a_cpu_without_avx() {
    let scratch = Scratch::new();
    let library = scratch.compile(
        "main.so",
        source("memory.c"),
        &["-O2", "-w", "-fno-builtin"],
    );
    let mut emulated = std::process::Command::new("qemu-x86_64");
    emulated
        .args(["-cpu", "qemu64"])
        .arg(Host::StaticMusl.path());
    emulated
        .arg("run")
        .arg(&library)
        .current_dir(scratch.join(""));
    let expected = run(&mut Host::System.run_command(&library)).success();
    assert_eq!(run(&mut emulated).success().stdout, expected.stdout);
}

fn records_and_messages_are_written_as_by_glibc(host: Host) {
    behaves_as_on_glibc(host, "records.c");
}

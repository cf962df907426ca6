//! The cases under `fixtures/cases`, on the system loader and on each kind of host.

mod common;

use std::fs;
use std::process::Command;

use common::{Host, Scratch, fixture, run, tool_path};

fn check(case: &str, host: Host) {
    let source = fixture("cases").join(case.replace('_', "-"));
    // Cases rename and rewrite their files, so each host gets its own build.
    let scratch = Scratch::new();
    for entry in fs::read_dir(&source).unwrap() {
        let entry = entry.unwrap();
        fs::copy(entry.path(), scratch.path().join(entry.file_name())).unwrap();
    }
    let mut build = Command::new("sh");
    build.arg("build").env("CPATH", fixture(""));
    build.env("PATH", tool_path());
    run(build.current_dir(scratch.path())).success();

    let mut command = host.command();
    command.args(["run", "./main.so"]);
    let finished = run(command.current_dir(scratch.path()));
    if host == Host::System && source.join("beyond-glibc").exists() {
        // That glibc 2.36 fails these shows that they can fail. Later releases mend some.
        let version = run(Command::new("getconf").arg("GNU_LIBC_VERSION")).success();
        let mended = version.stdout.trim() != "glibc 2.36" && finished.status.success();
        finished.exited_with(if mended { 0 } else { 1 });
    } else {
        finished.success();
    }
}

macro_rules! cases {
    ($($(#[$only:meta])? $case:ident)*) => {
        $($(#[$only])? fn $case(host: Host) {
            check(stringify!($case), host);
        })*

        on_each_host! {
            $($(#[$only])? #[ignore = "needs g++, lld, mold and patchelf; run by scripts/test"] $case),*
        }

        const CASES: &[&str] = &[$(stringify!($case)),*];
    };
}

cases! {
    constructor_order
    constructor_waits_for_thread
    exception_across_libraries
    failed_open_leaves_nothing
    hot_reload
    ifunc_resolver_calls_import
    noload_promotes_to_global
    open_from_constructor
    // GNU ld 2.40 packs relocations only for x86.
    #[cfg(target_arch = "x86_64")]
    packed_relative_relocations
    patchelf_rewritten
    rpath_and_runpath
    rtld_next_chain
    segment_aligned_2mib
    static_tls_earlier_threads
    static_tls_large
    thread_local_destructor_after_close
    #[cfg(target_arch = "x86_64")]
    tlsdesc_keeps_registers
    version_default_and_hidden
}

#[test]
fn every_folder_has_a_test() {
    let mut folders: Vec<String> = fs::read_dir(fixture("cases"))
        .unwrap()
        .map(Result::unwrap)
        .filter(|entry| entry.path().is_dir())
        .map(|entry| entry.file_name().to_str().unwrap().replace('-', "_"))
        .collect();
    folders.sort();
    assert_eq!(folders, CASES);
}

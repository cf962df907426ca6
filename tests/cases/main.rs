//! The cases under `fixtures/cases`, on the system loader and on each kind of host.

#[path = "../common/mod.rs"]
mod common;

use std::fs;
use std::process::Command;

use common::{Host, Scratch, fixture, run, tool_path};

fn check(area: &str, case: &str, host: Host) {
    let source = fixture("cases").join(area).join(case.replace('_', "-"));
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

fn check_every_folder_has_a_test(area: &str, cases: &[&str]) {
    let mut folders: Vec<String> = fs::read_dir(fixture("cases").join(area))
        .unwrap()
        .map(|entry| {
            entry
                .unwrap()
                .file_name()
                .to_str()
                .unwrap()
                .replace('-', "_")
        })
        .collect();
    folders.sort();
    assert_eq!(folders, cases);
}

/// Defines the tests of one folder of `fixtures/cases`.
macro_rules! cases {
    ($area:literal: $($cases:tt)*) => {
        cases! { $area on_each_host: $($cases)* }
    };
    ($area:literal $hosts:ident: $($(#[$only:meta])? $case:ident)*) => {
        $($(#[$only])? fn $case(host: $crate::Host) {
            $crate::check($area, stringify!($case), host);
        })*

        $crate::$hosts! {
            $($(#[$only])? #[ignore = "needs g++, lld, mold and patchelf; run by scripts/test"] $case),*
        }

        #[test]
        fn every_folder_has_a_test() {
            $crate::check_every_folder_has_a_test($area, &[$(stringify!($case)),*]);
        }
    };
}

mod basics;
#[cfg(target_arch = "x86_64")]
mod concurrency;
mod libc;
#[cfg(target_arch = "x86_64")]
mod loader;
#[cfg(target_arch = "x86_64")]
mod tools;
#[cfg(target_arch = "x86_64")]
mod unloading;

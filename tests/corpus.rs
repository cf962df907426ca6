//! Every library of this machine that the system loader opens, opened by each kind of host.

mod common;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use common::{Host, Scratch, emulator, library_directory, repository, run_for};

/// A library that a host is known to refuse.
struct Exception {
    /// A path to its file, from the directory that is swept.
    library: &'static str,
    /// What the error must name, such as a missing symbol.
    error: &'static str,
    /// Why the host cannot load it.
    reason: &'static str,
}

// Every library that scripts/setup installs loads in every host.
const DYNAMIC: &[Exception] = &[];
const STATIC_GLIBC: &[Exception] = &[];
#[cfg(not(target_arch = "riscv64"))]
const STATIC_MUSL: &[Exception] = &[];

/// One file that starts `host`, under the emulator if there is one.
fn launcher(host: Host) -> PathBuf {
    if emulator().is_empty() {
        return host.path().into();
    }
    let (emulator, program) = (emulator().join(" "), host.path().display());
    let script = format!("#!/bin/sh\nexec {emulator} '{program}' \"$@\"\n");
    let path = Scratch::named(&format!("{host:?}")).write("host", script);
    fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
    path
}

/// What `scripts/corpus` found in one directory.
struct Sweep {
    directory: PathBuf,
    /// How many libraries the oracle loads.
    total: usize,
    /// How the host ended, for each of those that it does not load.
    failures: BTreeMap<PathBuf, String>,
}

impl Sweep {
    fn run(host: Host, directory: &Path) -> Sweep {
        let directory = directory.canonicalize().unwrap();
        let mut corpus = Command::new(repository("scripts/corpus"));
        corpus
            .args([Host::System, host].map(launcher))
            .arg(&directory);
        let finished = run_for(corpus.env_remove("LD_LIBRARY_PATH"), 900);
        println!("{}", finished.report());

        let score = finished.stdout.lines().last().unwrap_or_default();
        let [loaded, "of", total, "libraries"] = score.split(' ').collect::<Vec<_>>()[..] else {
            panic!("the sweep gave no score");
        };
        let [loaded, total] = [loaded, total].map(|count| count.parse::<usize>().unwrap());
        let failures: BTreeMap<_, _> = (finished.stdout.lines())
            .filter(|line| line.starts_with('/'))
            .map(|line| line.split_once(": ").unwrap())
            .map(|(path, ending)| (path.into(), ending.to_owned()))
            .collect();
        assert_eq!(failures.len(), total - loaded, "some failures have no line");
        Sweep {
            directory,
            total,
            failures,
        }
    }

    /// Each way in which the failures differ from `exceptions`.
    fn surprises(&self, exceptions: &[Exception]) -> Vec<String> {
        let mut unexplained = self.failures.clone();
        let mut surprises = Vec::new();
        for exception in exceptions {
            let (library, reason) = (exception.library, exception.reason);
            // Not every machine has every library.
            let Ok(path) = self.directory.join(library).canonicalize() else {
                continue;
            };
            let surprise = match unexplained.remove(&path) {
                Some(ending) if is_clean(&ending) && ending.contains(exception.error) => continue,
                Some(ending) => format!("fails otherwise: {ending}"),
                None => "no longer fails".to_owned(),
            };
            surprises.push(format!("{library} ({reason}) {surprise}"));
        }
        let unlisted = |(path, ending): (PathBuf, _)| format!("{}: {ending}", path.display());
        surprises.extend(unexplained.into_iter().map(unlisted));
        surprises
    }
}

/// Status 1 with the loader's message: no crash, panic or hang.
fn is_clean(ending: &str) -> bool {
    ending.starts_with("exit 1: ") && ending.contains("cannot open")
}

fn loads_all_but(host: Host, exceptions: &[Exception]) {
    let sweep = Sweep::run(host, Path::new(&library_directory()));
    assert!(sweep.total >= 100, "too few libraries to judge by");
    let surprises = sweep.surprises(exceptions);
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
}

#[test]
#[ignore = "needs --features cli and Debian's libraries; run by scripts/test"]
fn dynamic_host_loads_every_library() {
    loads_all_but(Host::Dynamic, DYNAMIC);
}

#[test]
#[ignore = "needs a static build and Debian's libraries; run by scripts/test"]
fn static_glibc_host_loads_every_library() {
    loads_all_but(Host::StaticGlibc, STATIC_GLIBC);
}

#[test]
#[ignore = "needs the musl target and Debian's libraries; run by scripts/test"]
#[cfg(not(target_arch = "riscv64"))]
fn static_musl_host_loads_every_library() {
    loads_all_but(Host::StaticMusl, STATIC_MUSL);
}

#[test]
#[ignore = "needs --features cli and Python; run by scripts/test"]
fn an_exception_excuses_only_its_own_library_and_error() {
    let scratch = Scratch::new();
    scratch.c("libgood.so", "int good;", &[]);
    // These load under the oracle, and end the process under the command.
    let source = "__attribute__((constructor)) void refuse(void) {
        extern char *program_invocation_short_name;
        if (!__builtin_strcmp(program_invocation_short_name, \"sograft\")) ENDING;
    }";
    let refusal = r#"-DENDING=dprintf(2, "cannot open: no frob"), _exit(1)"#;
    let headers = ["-include", "stdio.h", "-include", "unistd.h"];
    scratch.c(
        "librefused.so",
        source,
        &[&headers[..], &[refusal]].concat(),
    );
    scratch.c("libcrash.so", source, &["-DENDING=__builtin_trap()"]);
    let sweep = Sweep::run(Host::Dynamic, scratch.path());
    assert_eq!(sweep.total, 3);

    let surprises = |library, error| {
        let exception = Exception {
            library,
            error,
            reason: "a test",
        };
        sweep.surprises(&[exception]).len()
    };
    assert_eq!(surprises("librefused.so", "frob"), 1);
    assert_eq!(surprises("librefused.so", "another cause"), 2);
    assert_eq!(surprises("libcrash.so", "signal"), 2);
    assert_eq!(surprises("libabsent.so", "frob"), 2);
    assert_eq!(surprises("libgood.so", "frob"), 3);
}

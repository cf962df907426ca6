//! What is measured, and the targets.

use crate::fixtures;
use crate::libraries::LIBRARIES;
use crate::sample::{GLIBC, SOGRAFT, STATIC_GLIBC, STATIC_MUSL, Subject};

/// One kind of sample, and the rows that are read from it.
pub struct Job {
    /// Its name on the command line, and in [`crate::probe::main`].
    pub name: &'static str,
    pub subjects: fn() -> Vec<Subject>,
    /// Processes per loader and subject.
    pub rounds: usize,
    /// The contenders that cannot take part.
    pub without: &'static [&'static str],
    pub rows: &'static [Row],
}

pub struct Row {
    pub title: &'static str,
    pub key: &'static str,
    pub kind: Kind,
    /// What each of our hosts is to reach.
    pub targets: &'static [(&'static str, Target)],
}

/// What a value is, and which ratio is made of it.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Nanoseconds. The ratio is glibc's over ours: a speed-up.
    Time,
    /// The ratio is ours over glibc's.
    Bytes,
    /// A ratio between two figures of one loader.
    Factor,
    /// No ratio.
    Count,
    /// Bytes, shown per symbol in the library's scope. No ratio.
    BytesPerSymbol,
    /// No ratio.
    Text,
}

/// A bound on the geometric mean of a row's ratios.
#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// And a bound on each subject's ratio.
    AtLeastAndEach(f64, f64),
    /// Every subject is as fast as under glibc, to within [`NOISE`].
    NoneSlower,
}

/// Where both loaders run the same instructions, their figures still differ by this much.
pub const NOISE: f64 = 0.03;

/// Their samples repeat one loop, so the fastest counts. A neighbour on the same core can slow half
/// of them by 70%, and a median then falls on either side by chance.
pub const STEADY_JOBS: [&str; 6] = ["hit", "miss", "reopen", "locate", "code", "libc"];

const fn row(
    title: &'static str,
    key: &'static str,
    kind: Kind,
    targets: &'static [(&'static str, Target)],
) -> Row {
    Row {
        title,
        key,
        kind,
        targets,
    }
}

fn all_six() -> Vec<Subject> {
    LIBRARIES.iter().map(|one| one.subject.clone()).collect()
}

fn four_smallest() -> Vec<Subject> {
    all_six()[..4].to_vec()
}

fn with_large_tables() -> Vec<Subject> {
    let large = LIBRARIES.iter().filter(|one| one.functions > 4000);
    large.map(|one| one.subject.clone()).collect()
}

use {Kind::*, Target::*};

#[rustfmt::skip]
pub const JOBS: &[Job] = &[
    Job { name: "open", subjects: all_six, rounds: 61, without: &[], rows: &[
        row("First open in a new process", "time", Time,
            &[(SOGRAFT, AtLeastAndEach(1.6, 1.0)), (STATIC_MUSL, AtLeast(1.4))]),
    ] },
    Job { name: "first", subjects: all_six, rounds: 41, without: &[], rows: &[
        row("First 256 names, each once", "cold", Time, &[(SOGRAFT, AtLeastAndEach(3.0, 1.2))]),
        row("The same names again", "warm", Time, &[]),
        row("Miss before any index", "miss", Time, &[(SOGRAFT, AtLeast(10.0))]),
    ] },
    Job { name: "hit", subjects: all_six, rounds: 21, without: &[], rows: &[
        row("Lookup, hit", "time", Time, &[(SOGRAFT, AtLeast(10.0))]),
    ] },
    Job { name: "miss", subjects: all_six, rounds: 15, without: &[], rows: &[
        row("Lookup, miss", "time", Time, &[(SOGRAFT, AtLeast(30.0))]),
    ] },
    Job { name: "index", subjects: all_six, rounds: 9,
        without: &[GLIBC, STATIC_GLIBC, STATIC_MUSL, "elf_loader", "dlopen-rs"], rows: &[
        row("Index: time to build", "time", Time, &[]),
        row("Index: lookups before it is built", "after", Count, &[]),
        row("Index: bytes per symbol", "bytes", BytesPerSymbol, &[]),
    ] },
    Job { name: "reopen", subjects: four_smallest, rounds: 15, without: &[], rows: &[
        row("Open, 20 lookups, close", "time", Time, &[(SOGRAFT, AtLeast(2.0))]),
        row("Still mapped after the close", "kept", Text, &[]),
    ] },
    Job { name: "locate", subjects: with_large_tables, rounds: 7, without: &["elf_loader"], rows: &[
        row("Address to symbol", "time", Time, &[(SOGRAFT, AtLeast(100.0))]),
    ] },
    Job { name: "threads", subjects: all_six, rounds: 7, without: &[], rows: &[
        row("Lookup rate, 2 threads over 1", "gain", Factor, &[(SOGRAFT, AtLeast(1.8))]),
        row("Lookup, hit, on 2 threads", "time", Time, &[]),
    ] },
    Job { name: "many", subjects: fixtures::small_libraries, rounds: 7, without: &[], rows: &[
        row("2,000 opens, last 200 over first 200", "growth", Factor, &[(SOGRAFT, AtMost(1.2))]),
        row("2,000 opens, each of the first 200", "first", Time, &[]),
        row("2,000 opens, each of the last 200", "last", Time, &[]),
    ] },
    Job { name: "code", subjects: fixtures::loops, rounds: 21, without: &[], rows: &[
        row("Call, TLS access, C++ throw", "time", Time, &[(SOGRAFT, NoneSlower), (STATIC_MUSL, NoneSlower)]),
    ] },
    Job { name: "libc", subjects: fixtures::libc_loops, rounds: 21, without: &[SOGRAFT, "elf_loader", "dlopen-rs"], rows: &[
        row("malloc, memcpy, strlen", "time", Time, &[(STATIC_MUSL, NoneSlower)]),
    ] },
    Job { name: "memory", subjects: all_six, rounds: 5, without: &[], rows: &[
        row("Private memory added by an open", "added", Bytes, &[(SOGRAFT, AtMost(1.1))]),
        row("Private memory of the process after an open", "total", Bytes, &[(SOGRAFT, AtMost(1.1))]),
    ] },
    Job { name: "scale", subjects: fixtures::large_jobs, rounds: 7, without: &["elf_loader", "dlopen-rs"], rows: &[
        row("Large jobs", "time", Time,
            &[(SOGRAFT, NoneSlower), (STATIC_GLIBC, NoneSlower), (STATIC_MUSL, NoneSlower)]),
    ] },
    // Under elf_loader the jobs' own calls to `dlopen` would go to glibc.
    Job { name: "whole", subjects: fixtures::whole_jobs, rounds: 15, without: &["elf_loader"], rows: &[
        row("Whole job", "time", Time, &[(STATIC_MUSL, NoneSlower)]),
    ] },
];

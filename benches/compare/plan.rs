//! What is measured, and the targets.

use crate::fixtures;
use crate::libraries::LIBRARIES;
use crate::sample::Subject;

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
    pub target: Option<Target>,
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
    /// And no subject is slower than under glibc.
    AtLeastAndNoneSlower(f64),
    /// Every subject is as fast as under glibc, to within [`NOISE`].
    NoneSlower,
}

/// Where both loaders run the same instructions, their medians still differ by this much.
pub const NOISE: f64 = 0.03;

const fn row(title: &'static str, key: &'static str, kind: Kind, target: Option<Target>) -> Row {
    Row {
        title,
        key,
        kind,
        target,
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
    Job { name: "hit", subjects: all_six, rounds: 21, without: &[], rows: &[
        row("Lookup, hit", "time", Time, Some(AtLeast(10.0))),
    ] },
    Job { name: "miss", subjects: all_six, rounds: 15, without: &[], rows: &[
        row("Lookup, miss", "time", Time, Some(AtLeast(20.0))),
    ] },
    Job { name: "first", subjects: all_six, rounds: 15, without: &[], rows: &[
        row("First 64 hits after an open", "cold", Time, None),
        row("Hit before any index, cached", "warm", Time, None),
        row("Miss before any index, cached", "miss", Time, None),
    ] },
    Job { name: "index", subjects: all_six, rounds: 9,
        without: &["glibc", "static-musl", "elf_loader", "dlopen-rs"], rows: &[
        row("Index: time to build", "time", Time, None),
        row("Index: lookups before it is built", "after", Count, None),
        row("Index: bytes per symbol", "bytes", BytesPerSymbol, None),
    ] },
    Job { name: "open", subjects: all_six, rounds: 61, without: &[], rows: &[
        row("First open in a new process", "time", Time, Some(AtLeastAndNoneSlower(2.0))),
    ] },
    Job { name: "reopen", subjects: four_smallest, rounds: 15, without: &[], rows: &[
        row("Open, 20 lookups, close", "time", Time, Some(AtLeast(2.0))),
        row("Still mapped after the close", "kept", Text, None),
    ] },
    Job { name: "locate", subjects: with_large_tables, rounds: 7, without: &["elf_loader"], rows: &[
        row("Address to symbol", "time", Time, Some(AtLeast(100.0))),
    ] },
    Job { name: "threads", subjects: all_six, rounds: 7, without: &[], rows: &[
        row("Lookup rate, 2 threads over 1", "gain", Factor, Some(AtLeast(1.8))),
        row("Lookup, hit, on 2 threads", "time", Time, None),
    ] },
    Job { name: "many", subjects: fixtures::small_libraries, rounds: 7, without: &[], rows: &[
        row("2,000 opens, last 200 over first 200", "growth", Factor, Some(AtMost(1.2))),
        row("2,000 opens, each of the first 200", "first", Time, None),
        row("2,000 opens, each of the last 200", "last", Time, None),
    ] },
    Job { name: "code", subjects: fixtures::loops, rounds: 21, without: &[], rows: &[
        row("Call, TLS access, C++ throw", "time", Time, Some(NoneSlower)),
    ] },
    Job { name: "memory", subjects: all_six, rounds: 5, without: &[], rows: &[
        row("Private memory added by an open", "added", Bytes, Some(AtMost(1.1))),
        row("Private memory of the process after an open", "total", Bytes, Some(AtMost(1.1))),
    ] },
    // Under elf_loader the jobs' own calls to `dlopen` would go to glibc.
    Job { name: "whole", subjects: fixtures::whole_jobs, rounds: 15, without: &["elf_loader"], rows: &[
        row("Whole job", "time", Time, None),
    ] },
];

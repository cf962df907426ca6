//! Jobs that measure opening.

use super::lookup::{checksum, hits};
use super::names::{Input, Name};
use super::{Loader, open_trusted, private_bytes, report, steady, timed};
use std::collections::BTreeSet;
use std::mem::forget;

/// The names are read afterwards, so that the open finds the heap as a new process has it.
pub fn first<L: Loader>(name: Name, input: impl FnOnce() -> Input) {
    let (library, time) = timed(|| open_trusted::<L>(name));
    report("time", time);
    report("check", checksum(&library, &input().present[..20]));
    forget(library);
}

pub fn repeated<L: Loader>(name: Name, input: &Input) {
    let names = &input.present[..20];
    let before = mapped_libraries();
    report("check", checksum(&open_trusted::<L>(name), names));
    let time = steady(|| {
        for _ in 0..8 {
            hits(&open_trusted::<L>(name), names);
        }
        8
    });
    report("time", time);
    let kept: Vec<_> = mapped_libraries().difference(&before).cloned().collect();
    let kept = kept.join(", ");
    report("kept", if kept.is_empty() { "nothing" } else { &kept });
}

fn mapped_libraries() -> BTreeSet<String> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let code = maps.lines().filter(|line| line.contains(" r-xp "));
    let stems = code.filter_map(|line| line.rsplit_once('/')?.1.split_once(".so"));
    stems.map(|(stem, _)| stem.to_owned()).collect()
}

pub fn memory<L: Loader>(name: Name) {
    // The first reading itself touches the heap.
    private_bytes();
    let before = private_bytes();
    forget(open_trusted::<L>(name));
    let after = private_bytes();
    report("added", after - before);
    report("total", after);
}

pub fn files_in(directory: Name) -> Vec<Name> {
    let entries = std::fs::read_dir(directory.as_str()).unwrap();
    let paths: BTreeSet<_> = entries.map(|entry| entry.unwrap().path()).collect();
    let paths = paths.iter().map(|path| Name::new(path.to_str().unwrap()));
    paths.collect()
}

/// Opens every file of a directory and keeps them all open.
pub fn many<L: Loader>(directory: Name) {
    let paths = files_in(directory);
    let mut libraries: Vec<L> = Vec::with_capacity(paths.len());
    let tenths = paths.chunks(paths.len() / 10).map(|tenth| {
        let work = || libraries.extend(tenth.iter().map(|&path| open_trusted(path)));
        timed(work).1 / tenth.len() as f64
    });
    let times: Vec<f64> = tenths.collect();
    report("first", times[0]);
    report("last", times[9]);
    report("growth", times[9] / times[0]);
    let entry = Name::new("entry");
    let distinct: BTreeSet<usize> = libraries.iter().map(|library| library.hit(entry)).collect();
    assert_eq!(distinct.len(), paths.len(), "some libraries were shared");
    forget(libraries);
}

//! Jobs that are large in one direction, where a cost that outgrows the job would show.

use super::names::Name;
use super::open::files_in;
use super::run::load;
use super::{Loader, open_trusted, report, timed};
use std::mem::forget;

/// Runs `KIND PATH...`.
pub fn run<L: Loader>(arguments: &[String]) {
    let path = |index: usize| Name::new(&arguments[index]);
    let time = match arguments[0].as_str() {
        "throws" => throws::<L>(path(1), path(2)),
        "threads" => threads::<L>(path(1)),
        "handlers" => handlers::<L>(path(1)),
        "symbols" => timed(|| forget(open_trusted::<L>(path(1)))).1,
        kind => panic!("no job {kind}"),
    };
    report("time", time);
}

fn open_all<L: Loader>(directory: Name) -> Vec<L> {
    files_in(directory).into_iter().map(open_trusted).collect()
}

fn throws<L: Loader>(thrower: Name, crowd: Name) -> f64 {
    let work = load::<L>(thrower);
    forget(open_all::<L>(crowd));
    timed(|| work(200)).1
}

fn threads<L: Loader>(directory: Name) -> f64 {
    let works: Vec<_> = files_in(directory).into_iter().map(load::<L>).collect();
    let use_all = || works.iter().map(|work| work(1)).sum::<usize>();
    let start_all = || {
        for _ in 0..2000 {
            std::thread::scope(|scope| scope.spawn(use_all).join().unwrap());
        }
    };
    timed(start_all).1
}

fn handlers<L: Loader>(directory: Name) -> f64 {
    let libraries = open_all::<L>(directory);
    timed(|| drop(libraries)).1
}

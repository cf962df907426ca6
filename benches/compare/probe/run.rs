//! Jobs that time loaded code. Each fixture exports `long work(long count)`, and returns `count`
//! if it got the right answer that many times.

use super::names::Name;
use super::{Loader, open_trusted, report, steady, timed};

pub fn load<L: Loader>(name: Name) -> impl Fn(usize) -> usize {
    let library: L = open_trusted(name);
    let address = library.hit(Name::new("work"));
    assert!(address != 0, "work was not found");
    std::mem::forget(library);
    // SAFETY: every fixture's `work` has this type, and the library stays loaded.
    let work = unsafe { std::mem::transmute::<usize, extern "C" fn(usize) -> usize>(address) };
    move |count| {
        assert_eq!(work(count), count, "the loaded code got a wrong answer");
        count
    }
}

pub fn code<L: Loader>(name: Name) {
    let work = load::<L>(name);
    work(1);
    // Long enough that reading the clock does not count.
    let mut counts = (0..).map(|power| 1 << power);
    let count = counts.find(|&count| timed(|| work(count)).1 > 200e3);
    report("time", steady(|| work(count.unwrap())));
}

pub fn whole<L: Loader>(name: Name) {
    report("time", timed(|| load::<L>(name)(1)).1);
}

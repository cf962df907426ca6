//! One sample: a new process runs one job on one loader and prints `KEY VALUE` lines.
//!
//! The programs in `benches/rivals` compile this module too, so every loader runs the same loops.

mod lookup;
pub mod names;
mod open;
mod run;
mod scale;

use names::Name;
use std::fmt::Display;
use std::time::{Duration, Instant};

/// An open library. Dropping it closes it. Failures panic, which fails the sample.
pub trait Loader: Sync + Sized {
    /// Opens with every symbol bound, in a local scope.
    ///
    /// # Safety
    /// The library's constructors and destructors run.
    unsafe fn open(name: Name) -> Self;

    /// The address of a name that the caller expects to exist, or zero.
    fn hit(&self, name: Name) -> usize;

    /// The address of a name that the caller expects to be absent, or zero.
    fn miss(&self, name: Name) -> usize {
        self.hit(name)
    }

    /// The address of the name of the symbol that covers `address`, or zero.
    fn locate(_address: usize) -> usize {
        panic!("not offered")
    }
}

/// Runs `JOB LIBRARY [NAMES-FILE WARM-UP-LOOKUPS]`.
pub fn main<L: Loader>(arguments: &[String]) {
    let library = Name::new(&arguments[1]);
    let input = || names::Input::read(&arguments[2], arguments[3].parse().unwrap());
    match arguments[0].as_str() {
        "hit" => lookup::hit::<L>(library, &input()),
        "miss" => lookup::miss::<L>(library, &input()),
        "first" => lookup::first::<L>(library, &input()),
        "index" => lookup::index::<L>(library, &input()),
        "locate" => lookup::locate::<L>(library, &input()),
        "threads" => lookup::threads::<L>(library, &input()),
        "open" => open::first::<L>(library, input),
        "reopen" => open::repeated::<L>(library, &input()),
        "memory" => open::memory::<L>(library),
        "many" => open::many::<L>(library),
        "code" | "libc" => run::code::<L>(library),
        "whole" => run::whole::<L>(library),
        "scale" => scale::run::<L>(&arguments[1..]),
        job => panic!("no job {job}"),
    }
}

fn open_trusted<L: Loader>(name: Name) -> L {
    // SAFETY: the benchmark names only the system's libraries and its own fixtures.
    unsafe { L::open(name) }
}

/// Every loader must report the same value under the key `check`.
fn report(key: &str, value: impl Display) {
    println!("{key} {value}");
}

/// The result of `work`, and the nanoseconds that it took.
fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    // The first reading faults in the clock's pages.
    std::hint::black_box(Instant::now());
    let start = Instant::now();
    let result = work();
    (result, start.elapsed().as_nanos() as f64)
}

/// The thread's nanoseconds on a CPU, in the kernel too. Time given to other processes is left out.
fn cpu_time() -> i64 {
    // SAFETY: a `timespec` is plain numbers, which the call only writes.
    unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        assert_eq!(
            libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time),
            0
        );
        time.tv_sec * 1_000_000_000 + time.tv_nsec
    }
}

/// Runs `batch`, which says how many operations it did, until `period` is over. Gives their sum.
fn repeat_for(period: Duration, batch: &mut impl FnMut() -> usize) -> usize {
    let (start, mut operations) = (Instant::now(), batch());
    while start.elapsed() < period {
        operations += batch();
    }
    operations
}

/// CPU nanoseconds per operation once caches are warm: the median of three periods.
fn steady(mut batch: impl FnMut() -> usize) -> f64 {
    batch();
    median([(); 3].map(|()| {
        let start = cpu_time();
        let operations = repeat_for(Duration::from_millis(3), &mut batch);
        (cpu_time() - start) as f64 / operations as f64
    }))
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// The bytes that the process has written to privately, copies of file pages included.
/// `Private_Dirty` would also count a newly built file that has not reached the disk yet.
fn private_bytes() -> f64 {
    let rollup = std::fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    let mut words = rollup.split_whitespace();
    words.find(|&word| word == "Anonymous:");
    words.next().unwrap().parse::<f64>().unwrap() * 1024.0
}

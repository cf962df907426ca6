//! Jobs that time lookups.

use super::names::{Input, Name, long_sequence};
use super::{Loader, cpu_time, open_trusted, private_bytes, repeat_for, report, steady, timed};
use std::hint::black_box;
use std::sync::Barrier;
use std::time::Duration;

/// The sum of the addresses, less as many times the first: the same wherever the library lies.
pub fn checksum<L: Loader>(library: &L, names: &[Name]) -> isize {
    let addresses = names.iter().map(|&name| match library.hit(name) {
        0 => panic!("{} was not found", name.as_str()),
        address => address as isize,
    });
    let first = library.hit(names[0]) as isize;
    addresses.map(|address| address - first).sum()
}

#[inline(never)]
pub fn hits<L: Loader>(library: &L, names: &[Name]) -> usize {
    for &name in black_box(names) {
        assert!(black_box(library.hit(name)) != 0, "a name was not found");
    }
    names.len()
}

#[inline(never)]
fn misses<L: Loader>(library: &L, names: &[Name]) -> usize {
    for &name in black_box(names) {
        assert!(
            black_box(library.miss(name)) == 0,
            "an absent name was found"
        );
    }
    names.len()
}

fn open_and_warm_up<L: Loader>(name: Name, input: &Input) -> L {
    let library = open_trusted(name);
    for _ in 0..input.warm_up.div_ceil(input.present.len()) {
        hits(&library, &input.present);
    }
    report("check", checksum(&library, &input.present));
    library
}

pub fn hit<L: Loader>(name: Name, input: &Input) {
    let library: L = open_and_warm_up(name, input);
    let names = long_sequence(&input.present);
    report("time", steady(|| hits(&library, &names)));
}

pub fn miss<L: Loader>(name: Name, input: &Input) {
    let library: L = open_and_warm_up(name, input);
    let names = long_sequence(&input.absent);
    report("time", steady(|| misses(&library, &names)));
}

/// The first lookups on a handle, page faults included, and the same names again.
pub fn first<L: Loader>(name: Name, input: &Input) {
    let library: L = open_trusted(name);
    let count = input.present.len().min(256);
    let (present, absent) = (&input.present[..count], &input.absent[..count]);
    let each = |(count, time): (usize, f64)| time / count as f64;
    report("cold", each(timed(|| hits(&library, present))));
    report("warm", each(timed(|| hits(&library, present))));
    misses(&library, absent);
    report("miss", each(timed(|| misses(&library, absent))));
    report("check", checksum(&library, present));
}

/// The index is not in the public API. It shows as the slowest lookup, and as memory.
pub fn index<L: Loader>(name: Name, input: &Input) {
    let library: L = open_trusted(name);
    let before = private_bytes();
    let names = input.present.iter().cycle().take(input.warm_up);
    let times = names.map(|&name| {
        let start = cpu_time();
        hits(&library, &[name]);
        cpu_time() - start
    });
    let slowest = times.enumerate().max_by_key(|&(_, time)| time);
    let bytes = private_bytes() - before;
    let (earlier, time) = slowest.unwrap();
    report("time", time);
    report("after", earlier);
    report("bytes", bytes);
}

pub fn locate<L: Loader>(name: Name, input: &Input) {
    let library: L = open_trusted(name);
    let addresses: Vec<usize> = input.present.iter().map(|&n| library.hit(n)).collect();
    for &address in &addresses[..64] {
        let found = L::locate(address);
        assert!(found != 0, "an address has no symbol");
        // SAFETY: it is a name in the string table of the library, which is open.
        let found = unsafe { std::ffi::CStr::from_ptr(found as *const _) };
        // It may be an alias, or an old version, of the name that gave the address.
        let is_alias = library.hit(Name::new(found.to_str().unwrap())) != 0;
        assert!(is_alias, "{found:?} is not a name of the library");
    }
    // A slow loader gets through fewer of them, but in the same order.
    let sequence = long_sequence(&addresses);
    let mut batches = sequence.chunks(64).cycle();
    let time = steady(|| {
        let batch = batches.next().unwrap();
        for &address in batch {
            assert!(
                black_box(L::locate(address)) != 0,
                "an address has no symbol"
            );
        }
        batch.len()
    });
    report("time", time);
}

pub fn threads<L: Loader>(name: Name, input: &Input) {
    let library: L = open_and_warm_up(name, input);
    let names = long_sequence(&input.present);
    // Lookups per nanosecond. The single thread is a new one too, so libc locks alike in both.
    let rate = |count: usize| -> f64 {
        let barrier = Barrier::new(count);
        let work = |ordinal: usize| {
            pin_to_cpu(ordinal);
            hits(&library, &names);
            let mut batches = names.chunks(1024).cycle();
            let mut batch = || hits(&library, batches.next().unwrap());
            barrier.wait();
            // By the wall clock, since a thread that waits for a lock uses no CPU time.
            let (count, time) = timed(|| repeat_for(Duration::from_millis(20), &mut batch));
            count as f64 / time
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..count).map(|n| scope.spawn(move || work(n))).collect();
            threads.into_iter().map(|one| one.join().unwrap()).sum()
        })
    };
    let (one, two) = (rate(1), rate(2));
    report("gain", two / one);
    report("time", 1.0 / two);
}

/// The scheduler may leave two short-lived threads on one CPU.
fn pin_to_cpu(ordinal: usize) {
    // SAFETY: a CPU set is plain bits, and the calls get its size and indices within it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
        let allowed = (0..8 * size_of_val(&set)).filter(|&cpu| libc::CPU_ISSET(cpu, &set));
        let cpu = allowed.cycle().nth(ordinal).unwrap();
        libc::CPU_ZERO(&mut set);
        libc::CPU_SET(cpu, &mut set);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
    }
}

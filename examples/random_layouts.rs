//! Loads zlib at many random addresses, and reports how much its speed depends on the place.
//!
//! ```sh
//! cargo run --release --example random_layouts -- 1000
//! ```

use std::error::Error;
use std::ffi::{c_int, c_ulong};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use sograft::{Bindings, Options};

sograft::bindings! {
    struct Zlib {
        fn compress(to: *mut u8, size: &mut c_ulong, from: *const u8, length: c_ulong) -> c_int;
    }
}

/// A page between 64 GiB and 320 GiB, where Linux puts nothing unasked.
fn place(seed: usize) -> usize {
    let random = BuildHasherDefault::<DefaultHasher>::new().hash_one(seed) as usize;
    (64 << 30) + ((random % (256 << 30)) & !0xfff)
}

/// The best of a few runs, which leaves out most of what else the machine is doing.
fn time_at(base: usize, text: &[u8]) -> sograft::Result<Duration> {
    // SAFETY: zlib is sound to load, and that is the declaration of <zlib.h>.
    let zlib = unsafe { Zlib::bind(Options::new().base(base as _).open("libz.so.1")?) }?;
    let mut packed = vec![0; 2 * text.len()];
    let mut run = || {
        let (mut size, start) = (packed.len() as c_ulong, Instant::now());
        // SAFETY: the sizes are those of the buffers.
        let status = unsafe {
            zlib.compress(
                packed.as_mut_ptr(),
                &mut size,
                text.as_ptr(),
                text.len() as _,
            )
        };
        assert_eq!(status, 0);
        start.elapsed()
    };
    Ok((0..5).fold(Duration::MAX, |best, _| best.min(run())))
}

fn report(label: &str, mut times: Vec<Duration>) {
    times.sort();
    let [low, median, high] = [5, 50, 95].map(|percent| times[times.len() * percent / 100]);
    let spread = 100.0 * (high - low).as_secs_f64() / median.as_secs_f64();
    println!("{label}: median {median:.1?}, 5% {low:.1?}, 95% {high:.1?}, spread {spread:.1}%");
}

fn main() -> Result<(), Box<dyn Error>> {
    let count = std::env::args()
        .nth(1)
        .ok_or("usage: random_layouts COUNT")?;
    let count: std::num::NonZeroUsize = count.parse()?;
    let text = include_bytes!("random_layouts.rs").repeat(8);
    // One place again and again shows how much of the spread is noise.
    let (mut random, mut same) = (Vec::new(), Vec::new());
    for seed in 1..=count.get() {
        random.push(time_at(place(seed), &text)?);
        same.push(time_at(place(0), &text)?);
    }
    report(&format!("{count} places"), random);
    report("one place", same);
    Ok(())
}

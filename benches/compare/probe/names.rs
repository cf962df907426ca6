//! Names in a form that no loader has to convert, and the order of their lookups.

use std::ffi::c_char;

/// Text with a NUL after it, so that Rust and C read the same bytes.
#[derive(Clone, Copy)]
pub struct Name(&'static str);

impl Name {
    pub fn new(text: &str) -> Name {
        Name(&format!("{text}\0").leak()[..text.len()])
    }

    pub fn as_str(self) -> &'static str {
        self.0
    }

    #[allow(dead_code, reason = "only glibc takes C strings")]
    pub fn as_ptr(self) -> *const c_char {
        self.0.as_ptr().cast()
    }
}

/// What to look up in one library.
pub struct Input {
    pub present: Vec<Name>,
    pub absent: Vec<Name>,
    /// Lookups after which a loader has had reason to build any index.
    pub warm_up: usize,
}

impl Input {
    /// The file holds the present names and then as many absent ones, each with a NUL after it.
    pub fn read(path: &str, warm_up: usize) -> Input {
        let text: &str = std::fs::read_to_string(path).unwrap().leak();
        let mut present: Vec<Name> = text.split_terminator('\0').map(Name).collect();
        let absent = present.split_off(present.len() / 2);
        Input {
            present,
            absent,
            warm_up,
        }
    }
}

/// Whole passes over `items`, each in a new order: too long for a branch predictor to learn.
pub fn long_sequence<T: Copy>(items: &[T]) -> Vec<T> {
    let (mut sequence, mut pass) = (items.to_vec(), items.to_vec());
    while sequence.len() < 8192 {
        shuffle(&mut pass, sequence.len() as u64);
        sequence.extend(&pass);
    }
    sequence
}

/// The same seed gives the same order.
pub fn shuffle<T>(items: &mut [T], mut seed: u64) {
    for last in (1..items.len()).rev() {
        seed = seed.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        items.swap(last, (seed >> 33) as usize % (last + 1));
    }
}

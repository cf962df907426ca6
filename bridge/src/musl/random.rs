//! The random number generators, with glibc's sequences, so that a seed gives the same results.

use core::ffi::{c_int, c_long, c_uint};
use core::ptr::null_mut;
use std::sync::Mutex;

use super::lock;
use crate::errno::fail;

exports! {
    rand srand rand_r random srandom initstate setstate random_r srandom_r initstate_r setstate_r
    srand48_r drand48_r lrand48_r mrand48_r erand48_r nrand48_r jrand48_r seed48_r lcong48_r
    srand48 seed48
}

/// `struct random_data`: an additive feedback generator over `state`. The word before `state`
/// records the kind and position, so that `setstate_r` can resume from the array alone.
///
/// # Safety
/// The methods rely on `over`'s array being alive, and as large as its kind needs.
#[repr(C)]
struct Generator {
    front: *mut i32,
    rear: *mut i32,
    state: *mut i32,
    kind: c_int,
    degree: c_int,
    separation: c_int,
    end: *mut i32,
}

/// For each kind, the least bytes of state and the polynomial. Kind 0 is linear congruential.
const KINDS: [(usize, usize, usize); 5] = [
    (8, 0, 0),
    (32, 7, 3),
    (64, 15, 1),
    (128, 31, 3),
    (256, 63, 1),
];

fn congruential(value: u32) -> u32 {
    value.wrapping_mul(1103515245).wrapping_add(12345)
}

impl Generator {
    unsafe fn record_position(&self) {
        if !self.state.is_null() {
            let rear = if self.kind == 0 {
                0
            } else {
                self.rear.offset_from(self.state) as i32
            };
            self.state
                .sub(1)
                .write_unaligned(rear * KINDS.len() as i32 + self.kind);
        }
    }

    unsafe fn over(array: *mut i32, kind: usize, rear: usize) -> Generator {
        let (state, (_, degree, separation)) = (array.add(1), KINDS[kind]);
        Generator {
            front: state.add((rear + separation) % degree.max(1)),
            rear: state.add(rear),
            state,
            kind: kind as c_int,
            degree: degree as c_int,
            separation: separation as c_int,
            end: state.add(degree),
        }
    }

    unsafe fn next(&mut self) -> i32 {
        if self.kind == 0 {
            let value = congruential(self.state.read_unaligned() as u32) as i32;
            self.state.write_unaligned(value & i32::MAX);
            return value & i32::MAX;
        }
        let sum = self
            .front
            .read_unaligned()
            .wrapping_add(self.rear.read_unaligned());
        self.front.write_unaligned(sum);
        for cursor in [&mut self.front, &mut self.rear] {
            *cursor = if cursor.add(1) < self.end {
                cursor.add(1)
            } else {
                self.state
            };
        }
        (sum as u32 >> 1) as i32
    }
}

unsafe extern "C" fn random_r(
    generator: Option<&mut Generator>,
    result: Option<&mut i32>,
) -> c_int {
    let (Some(generator), Some(result)) = (generator, result) else {
        return fail(libc::EINVAL, -1);
    };
    *result = generator.next();
    0
}

unsafe extern "C" fn srandom_r(seed: c_uint, generator: Option<&mut Generator>) -> c_int {
    let Some(generator) = generator.filter(|it| (it.kind as usize) < KINDS.len()) else {
        return -1;
    };
    *generator = Generator::over(generator.state.sub(1), generator.kind as usize, 0);
    let mut word = seed.max(1) as i32;
    for index in 0..generator.degree.max(1) as usize {
        generator.state.add(index).write_unaligned(word);
        word = (i64::from(word) * 16807).rem_euclid(i32::MAX.into()) as i32;
    }
    for _ in 0..generator.degree * 10 {
        generator.next();
    }
    0
}

unsafe extern "C" fn initstate_r(
    seed: c_uint,
    array: *mut i32,
    size: usize,
    generator: Option<&mut Generator>,
) -> c_int {
    let kind = KINDS.iter().rposition(|&(least, ..)| size >= least);
    let (Some(generator), Some(kind)) = (generator, kind) else {
        return fail(libc::EINVAL, -1);
    };
    generator.record_position();
    *generator = Generator::over(array, kind, 0);
    srandom_r(seed, Some(generator));
    generator.record_position();
    0
}

unsafe extern "C" fn setstate_r(array: *mut i32, generator: Option<&mut Generator>) -> c_int {
    let Some(generator) = generator.filter(|_| !array.is_null()) else {
        return fail(libc::EINVAL, -1);
    };
    generator.record_position();
    let Ok(position) = usize::try_from(array.read_unaligned()) else {
        return fail(libc::EINVAL, -1);
    };
    *generator = Generator::over(array, position % KINDS.len(), position / KINDS.len());
    0
}

// SAFETY: the array that a generator points to belongs to no thread.
unsafe impl Send for Generator {}

/// Runs `action` on the process's generator, which starts as if seeded with 1.
unsafe fn with_shared<T>(action: impl FnOnce(&mut Generator) -> T) -> T {
    const KIND: usize = 3;
    static SHARED: Mutex<Option<Generator>> = Mutex::new(None);
    static mut ARRAY: [i32; KINDS[KIND].0 / 4] = [0; KINDS[KIND].0 / 4];
    action(lock(&SHARED).get_or_insert_with(|| {
        // SAFETY: the array has this kind's size, and is used only under the lock.
        let mut generator = Generator::over((&raw mut ARRAY).cast(), KIND, 0);
        srandom_r(1, Some(&mut generator));
        generator
    }))
}

unsafe extern "C" fn random() -> c_long {
    with_shared(|generator| generator.next()).into()
}

unsafe extern "C" fn srandom(seed: c_uint) {
    with_shared(|generator| srandom_r(seed, Some(generator)));
}

use {random as rand, srandom as srand};

/// Has `change` give the process's generator another array, and returns the one that it had.
unsafe fn exchange(change: impl FnOnce(Option<&mut Generator>) -> c_int) -> *mut i32 {
    with_shared(|generator| {
        let previous = generator.state.sub(1);
        if change(Some(generator)) == 0 {
            previous
        } else {
            null_mut()
        }
    })
}

unsafe extern "C" fn initstate(seed: c_uint, array: *mut i32, size: usize) -> *mut i32 {
    exchange(|generator| initstate_r(seed, array, size, generator))
}

unsafe extern "C" fn setstate(array: *mut i32) -> *mut i32 {
    exchange(|generator| setstate_r(array, generator))
}

/// Three steps of the C standard's sample generator give 11, 10 and 10 bits.
extern "C" fn rand_r(seed: &mut c_uint) -> c_uint {
    [11, 10, 10].into_iter().fold(0, |result, bits| {
        *seed = congruential(*seed);
        result << bits | *seed >> 16 & ((1 << bits) - 1)
    })
}

/// `struct drand48_data`.
#[repr(C)]
struct State48 {
    value: [u16; 3],
    previous: [u16; 3],
    addend: u16,
    /// Zero in a state that was only cleared, which has the standard addend and multiplier.
    is_set: u16,
    multiplier: u64,
}

fn join48(parts: [u16; 3]) -> u64 {
    parts
        .iter()
        .rev()
        .fold(0, |sum, &part| sum << 16 | u64::from(part))
}

extern "C" fn srand48_r(seed: c_long, state: &mut State48) -> c_int {
    seed48_r(&[0x330e, seed as u16, (seed >> 16) as u16], state)
}

extern "C" fn seed48_r(seed: &[u16; 3], state: &mut State48) -> c_int {
    (state.previous, state.value) = (state.value, *seed);
    (state.addend, state.multiplier, state.is_set) = (0xb, 0x5_deec_e66d, 1);
    0
}

extern "C" fn lcong48_r(parameters: &[u16; 7], state: &mut State48) -> c_int {
    let [x0, x1, x2, a0, a1, a2, addend] = *parameters;
    (state.value, state.multiplier) = ([x0, x1, x2], join48([a0, a1, a2]));
    (state.addend, state.is_set) = (addend, 1);
    0
}

/// Advances `value`, which may be the state's own, and returns its 48 bits.
unsafe fn advance48(value: *mut [u16; 3], state: *mut State48) -> u64 {
    if (*state).is_set == 0 {
        seed48_r(&{ (*state).value }, &mut *state);
    }
    let product = join48(*value).wrapping_mul((*state).multiplier);
    let next = product.wrapping_add((*state).addend.into());
    *value = [0, 16, 32].map(|shift| (next >> shift) as u16);
    join48(*value)
}

macro_rules! generator48 {
    ($($own:ident $given:ident($bits:ident) -> $result:ty $body:block)*) => {$(
        unsafe extern "C" fn $given(value: *mut [u16; 3], state: *mut State48, to: &mut $result) -> c_int {
            let $bits = advance48(value, state);
            *to = $body;
            0
        }

        unsafe extern "C" fn $own(state: *mut State48, result: &mut $result) -> c_int {
            $given(state.cast(), state, result)
        }
    )*};
}

generator48! {
    drand48_r erand48_r(bits) -> f64 { bits as f64 / (1u64 << 48) as f64 }
    lrand48_r nrand48_r(bits) -> c_long { (bits >> 17) as c_long }
    mrand48_r jrand48_r(bits) -> c_long { ((bits >> 16) as i32).into() }
}

/// Seeding also undoes `lcong48`, which musl's does not.
unsafe extern "C" fn seed48(seed: &[u16; 3]) -> *mut u16 {
    let [low, middle, high] = *seed;
    let previous = libc::seed48([low, middle, high].as_mut_ptr());
    libc::lcong48([low, middle, high, 0xe66d, 0xdeec, 5, 0xb].as_mut_ptr());
    previous
}

unsafe extern "C" fn srand48(seed: c_long) {
    seed48(&[0x330e, seed as u16, (seed >> 16) as u16]);
}

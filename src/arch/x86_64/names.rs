//! Hashing and comparing symbol names with AVX2.
//!
//! Lengths vary from one lookup to the next, so a loop over a name ends in a mispredicted branch.
//! Here a fixed number of masked loads takes a name's whole groups of four bytes, and one more
//! load takes its last four bytes. No byte outside the name is read, but AMD's manual lets a
//! lane that is masked off fault all the same, and under qemu it does.

use super::super::names::{self, NAME_REACH, NameIndex, NameReader};
use core::arch::x86_64::*;
use core::mem::transmute;

const LANES: usize = 8;
/// Three vectors hold 92% of libstdc++'s names, and six hold 98% of LLVM's.
const WIDEST: usize = NAME_REACH / (4 * LANES);
const SMALLEST_PAGE: usize = 4096;

/// A window into it masks any number of leading lanes.
static MASKS: [[i32; LANES * WIDEST]; 2] = [[-1; LANES * WIDEST], [0; LANES * WIDEST]];

/// An odd weight for each pair of bytes.
static WEIGHTS: [[i16; 2 * LANES]; WIDEST] = {
    let (mut weights, mut state, mut pair) = ([[0; 2 * LANES]; WIDEST], 1_u64, 0);
    while pair < 2 * LANES * WIDEST {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        weights[pair / (2 * LANES)][pair % (2 * LANES)] = (state >> 48) as i16 | 1;
        pair += 1;
    }
    weights
};

/// The reader that suits names of this mean length, if the CPU has the instructions.
pub fn vector_name_reader<T: NameIndex>(mean_length: usize) -> Option<NameReader<T>> {
    type Hash = unsafe fn(&[u8]) -> u64;
    type Get<T> = unsafe fn(&T, &[u8]) -> usize;
    let get: Get<T> = match mean_length {
        ..56 => get::<T, 3>,
        _ => get::<T, WIDEST>,
    };
    // SAFETY: the functions need only AVX2 and BMI, which are part of level 3.
    (super::cpuid::level() >= 3).then(|| unsafe {
        NameReader {
            hash: transmute::<Hash, fn(&[u8]) -> u64>(hash),
            get: transmute::<Get<T>, fn(&T, &[u8]) -> usize>(get),
        }
    })
}

/// Vectors of zeros add nothing, so this is the hash whatever number of them a lookup loads.
#[target_feature(enable = "avx2,bmi1,bmi2")]
fn hash(name: &[u8]) -> u64 {
    if !Loaded::<WIDEST>::holds(name) {
        return names::hash(name);
    }
    let mut buffer = [0; NAME_REACH + 4];
    let copy = &mut buffer[..name.len()];
    copy.copy_from_slice(name);
    // SAFETY: the buffer has room for every vector.
    unsafe { Loaded::<WIDEST>::new(copy) }.hash()
}

#[inline(never)]
#[target_feature(enable = "avx2,bmi1,bmi2")]
fn get<T: NameIndex, const N: usize>(index: &T, name: &[u8]) -> usize {
    let start = name.as_ptr() as usize;
    let ends = (start + name.len()).wrapping_sub(1) ^ (start + 32 * N - 1);
    if Loaded::<N>::holds(name) && ends & SMALLEST_PAGE == 0 {
        // SAFETY: the loads end on the page where the name does.
        unsafe { Loaded::<N>::new(name) }.find(index, name)
    } else if N < WIDEST {
        get::<T, WIDEST>(index, name)
    } else {
        get_unusual(index, name)
    }
}

#[inline(never)]
#[target_feature(enable = "avx2,bmi1,bmi2")]
fn get_unusual<T: NameIndex>(index: &T, name: &[u8]) -> usize {
    index.find(name, hash(name), |other| name == other)
}

/// A name in registers.
struct Loaded<const N: usize> {
    vectors: [__m256i; N],
    tail: u32,
    length: usize,
}

impl<const N: usize> Loaded<N> {
    #[inline(always)]
    fn holds(name: &[u8]) -> bool {
        name.len().wrapping_sub(4) < 32 * N
    }

    /// # Safety
    /// [`holds`](Self::holds) must accept the name, and `N` vectors from its start be mapped.
    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn new(name: &[u8]) -> Self {
        let (start, length) = (name.as_ptr(), name.len());
        let mut vectors = [_mm256_setzero_si256(); N];
        // SAFETY: the name has at least four bytes. The window stays in `MASKS`, and lets through
        // only lanes inside the name.
        let tail = unsafe {
            let masks = MASKS.as_ptr().add(1).cast::<i32>().byte_sub(length & !3);
            for (index, vector) in vectors.iter_mut().enumerate() {
                let mask = _mm256_loadu_si256(masks.add(LANES * index).cast());
                *vector = _mm256_maskload_epi32(start.wrapping_add(32 * index).cast(), mask);
            }
            start.add(length - 4).cast::<u32>().read_unaligned()
        };
        Self {
            vectors,
            tail,
            length,
        }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn hash(&self) -> u64 {
        let mut sums = _mm256_setzero_si256();
        for (&vector, &weights) in self.vectors.iter().zip(&WEIGHTS) {
            // SAFETY: any bits are a valid vector.
            let weights = unsafe { transmute::<[i16; 2 * LANES], __m256i>(weights) };
            sums = _mm256_add_epi32(sums, _mm256_madd_epi16(vector, weights));
        }
        let sums = _mm_add_epi32(
            _mm256_castsi256_si128(sums),
            _mm256_extracti128_si256::<1>(sums),
        );
        let sums = _mm_add_epi32(sums, _mm_unpackhi_epi64(sums, sums));
        let rest = u64::from(self.tail) * 0x4f1b_bcdd + self.length as u64;
        names::fold(
            (_mm_cvtsi128_si64(sums) as u64).wrapping_add(rest),
            0x9e37_79b9_7f4a_7c15,
        )
    }

    /// `name` is the one that it was loaded from.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn find(&self, index: &impl NameIndex, name: &[u8]) -> usize {
        index.find(name, self.hash(), |other| {
            // SAFETY: an index gives a name of the same length, with room after it.
            let other = unsafe { Self::new(other) };
            let mut differences = _mm256_setzero_si256();
            for (&own, other) in self.vectors.iter().zip(other.vectors) {
                differences = _mm256_or_si256(differences, _mm256_xor_si256(own, other));
            }
            _mm256_testz_si256(differences, differences) != 0 && self.tail == other.tail
        })
    }
}

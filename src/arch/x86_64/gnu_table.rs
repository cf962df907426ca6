//! The two inner steps of a lookup in a GNU hash table, with SSE2. Every x86-64 CPU has that, and
//! asking for more would cost a virtual machine more than a program's lookups do.

use super::names::{POWERS, SEED, hash_bytewise, words_from_end};
use core::arch::x86_64::*;
use core::mem::transmute;

/// A window into it keeps any number of a vector's last bytes.
static LAST_BYTES: [[u8; 16]; 2] = [[0; 16], [0xff; 16]];

/// `hash * 33 + byte` over the name, sixteen bytes a step.
#[inline(always)]
pub fn gnu_hash(name: &[u8]) -> u32 {
    // SAFETY: this file is chosen only where SSE2 is enabled.
    unsafe { hash(name) }
}

/// A bit for each entry that may be for `hash`, and one for each that ends its chain.
#[inline(always)]
pub fn scan_chain(entries: &[[u8; 4]; 8], hash: u32) -> (u32, u32) {
    // SAFETY: as above, and any bytes are a vector.
    unsafe {
        let [low, high] = transmute::<[[u8; 4]; 8], [__m128i; 2]>(*entries);
        let (wanted, one) = (_mm_set1_epi32(hash as i32 | 1), _mm_set1_epi32(1));
        let matches = |half| _mm_cmpeq_epi32(_mm_or_si128(half, one), wanted);
        let ends = |half| _mm_cmpeq_epi32(_mm_or_si128(half, one), half);
        let signs = _mm_packs_epi16(
            _mm_packs_epi32(matches(low), matches(high)),
            _mm_packs_epi32(ends(low), ends(high)),
        );
        let bits = _mm_movemask_epi8(signs) as u32;
        (bits & 0xff, bits >> 8)
    }
}

#[inline(always)]
fn vector(bytes: [u8; 16]) -> __m128i {
    // SAFETY: any bytes are a vector.
    unsafe { transmute(bytes) }
}

/// The hash is kept as the sum of the low words of two 64-bit lanes.
#[inline]
#[target_feature(enable = "sse2")]
fn hash(name: &[u8]) -> u32 {
    let sum = |lanes| _mm_cvtsi128_si32(_mm_add_epi32(lanes, _mm_unpackhi_epi64(lanes, lanes)));
    let append = |lanes, block, length: usize| {
        let earlier = _mm_mul_epu32(lanes, _mm_set1_epi32(POWERS[length] as i32));
        _mm_add_epi32(earlier, weigh(block, 0))
    };
    if let Some([a, b, c, d]) = words_from_end(name) {
        // Bytes that a later word has too are shifted out, and leading zeros weigh nothing.
        let fresh = |word: u64, end: usize| {
            let overlap = _mm_cvtsi32_si128(8 * end as i32);
            let overlap = _mm_subs_epu16(overlap, _mm_cvtsi32_si128(8 * name.len() as i32));
            _mm_sll_epi64(_mm_cvtsi64_si128(word as i64), overlap)
        };
        let front = _mm_unpacklo_epi64(fresh(a, 32), fresh(b, 24));
        let back = _mm_unpacklo_epi64(fresh(c, 16), _mm_cvtsi64_si128(d as i64));
        let bytes = sum(_mm_add_epi32(weigh(front, 16), weigh(back, 0))) as u32;
        return bytes.wrapping_add(SEED.wrapping_mul(POWERS[name.len()]));
    }
    let Some(&last) = name.last_chunk() else {
        return hash_bytewise(name);
    };
    let (blocks, tail) = name.as_chunks::<16>();
    let seed = _mm_cvtsi32_si128(SEED as i32);
    let lanes = (blocks.iter()).fold(seed, |lanes, &block| append(lanes, vector(block), 16));
    let fresh = LAST_BYTES.as_flattened()[tail.len()..].first_chunk();
    let fresh = _mm_and_si128(vector(last), vector(fresh.copied().unwrap_or_default()));
    sum(append(lanes, fresh, tail.len())) as u32
}

/// Bytes merge into pairs, pairs into quads, and quads into the two lanes. No step overflows.
/// `following` more bytes come after the block.
#[inline]
#[target_feature(enable = "sse2")]
fn weigh(block: __m128i, following: usize) -> __m128i {
    let firsts = _mm_mullo_epi16(
        _mm_and_si128(block, _mm_set1_epi16(0xff)),
        _mm_set1_epi16(33),
    );
    let pairs = _mm_add_epi16(firsts, _mm_srli_epi16::<8>(block));
    let quads = _mm_madd_epi16(pairs, _mm_set1_epi32((1 << 16) | (33 * 33)));
    let power = |exponent: usize| POWERS[exponent + following].into();
    let powers = |low, high| _mm_set_epi64x(power(high), power(low));
    _mm_add_epi32(
        _mm_mul_epu32(quads, powers(12, 4)),
        _mm_mul_epu32(_mm_srli_epi64::<32>(quads), powers(8, 0)),
    )
}

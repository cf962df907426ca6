//! The two inner steps of a lookup in a GNU hash table, on any CPU.

use super::names::{POWERS, SEED, hash_bytewise};

/// `hash * 33 + byte` over the name, eight bytes a step.
#[inline]
pub fn gnu_hash(name: &[u8]) -> u32 {
    /// Bytes merge into pairs, pairs into quads, quads into one sum. No lane overflows.
    #[inline]
    fn weigh(word: u64) -> u32 {
        const BYTES: u64 = 0x00ff_00ff_00ff_00ff;
        const PAIRS: u64 = 0x0000_ffff_0000_ffff;
        let pairs = (word & BYTES) * 33 + (word >> 8 & BYTES);
        let quads = (pairs & PAIRS) * (33 * 33) + (pairs >> 16 & PAIRS);
        (quads as u32)
            .wrapping_mul(POWERS[4])
            .wrapping_add((quads >> 32) as u32)
    }
    let Some(last) = name.last_chunk() else {
        return hash_bytewise(name);
    };
    let (words, tail) = name.as_chunks();
    let hash = words.iter().fold(SEED, |hash: u32, word| {
        hash.wrapping_mul(POWERS[8])
            .wrapping_add(weigh(u64::from_le_bytes(*word)))
    });
    // The last eight bytes overlap those already hashed, and leading zeros weigh nothing.
    let fresh = u64::from_le_bytes(*last) & !(u64::MAX >> (8 * tail.len()));
    hash.wrapping_mul(POWERS[tail.len()])
        .wrapping_add(weigh(fresh))
}

/// A bit for each entry that may be for `hash`, and one for each that ends its chain.
#[inline(always)]
pub fn scan_chain(entries: &[[u8; 4]; 8], hash: u32) -> (u32, u32) {
    let entries = entries.map(u32::from_le_bytes).into_iter().rev();
    entries.fold((0, 0), |(matches, ends), entry| {
        let is_match = entry | 1 == hash | 1;
        (matches << 1 | u32::from(is_match), ends << 1 | entry & 1)
    })
}

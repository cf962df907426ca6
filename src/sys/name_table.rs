//! A flat hash table from borrowed names to words, built once and tuned for lookup.
//!
//! Slots come in groups of eight, with one word of tag bytes per group. A miss usually reads that
//! word alone. Names of 8 to 32 bytes are hashed and compared as four overlapping words, so that
//! their length steers no branch.

use super::Scratch;
use alloc::sync::Arc;
use core::marker::PhantomData;

const GROUP: usize = 8;
const LOW_BITS: u64 = 0x0101_0101_0101_0101;
const HIGH_BITS: u64 = 0x8080_8080_8080_8080;
/// A key is a name's address below its length.
const ADDRESS_BITS: u32 = 48;
/// A longer run means names that collide on purpose, and ends the build.
const LONGEST_PROBE: usize = 64;

pub struct NameTable {
    /// Per group: a byte for each slot, zero if it is free, else seven hash bits and a one.
    tags: Scratch<u64>,
    /// Per slot: the key and the value.
    slots: Scratch<[u64; 2]>,
    _names: Arc<dyn Send + Sync>,
}

/// Adds names that live for `'a`.
pub struct Builder<'a> {
    table: NameTable,
    invariant: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl NameTable {
    /// A table for up to `count` names that `fill` borrows from `owner`.
    pub fn build<O: Send + Sync + 'static>(
        owner: &Arc<O>,
        count: usize,
        fill: impl for<'a> FnOnce(&'a O, &mut Builder<'a>) -> Option<()>,
    ) -> Option<Self> {
        // Half full: few groups overflow, so few misses need a second probe.
        let groups = count / (GROUP / 2) + 1;
        let table = Self {
            tags: Scratch::new(groups)?,
            slots: Scratch::new(groups * GROUP)?,
            _names: owner.clone(),
        };
        let mut builder = Builder {
            table,
            invariant: PhantomData,
        };
        fill(owner, &mut builder)?;
        Some(builder.table)
    }

    #[inline(always)]
    pub fn get(&self, name: &[u8]) -> Option<usize> {
        // SAFETY: `probe` gives a slot of this table.
        self.probe(name)
            .ok()
            .map(|slot| unsafe { self.slots.get_unchecked(slot) }[1] as usize)
    }

    /// The slot that holds `name`, or else the first group with room, its tag, and how far it was.
    #[inline(always)]
    fn probe(&self, name: &[u8]) -> Result<usize, (usize, u64, usize)> {
        let (hash, last) = hash(name);
        let tag = hash & 0x7f | 0x80;
        let mut group = ((u128::from(hash) * self.tags.len() as u128) >> 64) as usize;
        let mut distance = 0;
        loop {
            // SAFETY: `group` is below the number of groups.
            let tags = unsafe { *self.tags.get_unchecked(group) };
            let differences = tags ^ (tag * LOW_BITS);
            let mut matches = differences.wrapping_sub(LOW_BITS) & !differences & HIGH_BITS;
            while matches != 0 {
                let slot = group * GROUP + matches.trailing_zeros() as usize / 8;
                // SAFETY: each group has `GROUP` slots.
                let key = unsafe { self.slots.get_unchecked(slot) }[0];
                // SAFETY: a match is a used slot, whose key names bytes that `_names` keeps alive.
                if (key >> ADDRESS_BITS) as usize == name.len() && unsafe { equal(name, last, key) }
                {
                    return Ok(slot);
                }
                matches &= matches - 1;
            }
            // Slots fill in order, so the last one tells whether the group has overflowed.
            if tags >> 63 == 0 {
                return Err((group, tag, distance));
            }
            group = if group + 1 == self.tags.len() {
                0
            } else {
                group + 1
            };
            distance += 1;
            if distance > LONGEST_PROBE {
                return Err((group, tag, distance));
            }
        }
    }
}

impl<'a> Builder<'a> {
    /// Adds `name` unless it is there. Gives `None` if the table cannot hold it.
    pub fn insert(&mut self, name: &'a [u8], value: usize) -> Option<()> {
        let Err((group, tag, distance)) = self.table.probe(name) else {
            return Some(());
        };
        let (address, length) = (name.as_ptr() as u64, u16::try_from(name.len()).ok()?);
        if distance > LONGEST_PROBE || address >> ADDRESS_BITS != 0 {
            return None;
        }
        let used = GROUP - self.table.tags[group].leading_zeros() as usize / 8;
        self.table.tags[group] |= tag << (8 * used);
        self.table.slots[group * GROUP + used] =
            [u64::from(length) << ADDRESS_BITS | address, value as u64];
        Some(())
    }
}

/// Four words that cover the whole name, or its last 32 bytes.
#[inline(always)]
fn last_words(name: &[u8]) -> [u64; 4] {
    let length = name.len();
    if length >= 8 {
        [32, 24, 16, 8].map(|back| {
            // SAFETY: the word starts at least eight bytes before the end.
            unsafe {
                name.as_ptr()
                    .add(length.saturating_sub(back))
                    .cast::<u64>()
                    .read_unaligned()
            }
        })
    } else if let (Some(head), Some(tail)) = (name.first_chunk(), name.last_chunk()) {
        [
            u32::from_ne_bytes(*head).into(),
            u32::from_ne_bytes(*tail).into(),
            0,
            0,
        ]
    } else {
        [
            name.iter()
                .fold(0, |word, &byte| word << 8 | u64::from(byte)),
            0,
            0,
            0,
        ]
    }
}

/// The whole blocks of 32 bytes that `last_words` leaves uncovered, in part or altogether.
#[inline(always)]
fn leading_blocks(name: &[u8]) -> impl Iterator<Item = [u64; 4]> {
    let blocks = name[..name.len().saturating_sub(1)]
        .as_chunks::<32>()
        .0
        .iter();
    blocks.map(|block| core::array::from_fn(|index| u64::from_ne_bytes(block.as_chunks().0[index])))
}

#[inline(always)]
fn hash(name: &[u8]) -> (u64, [u64; 4]) {
    // Digits of pi. Every seed has bytes outside ASCII, so no real name cancels one.
    const SEEDS: [u64; 4] = [
        0x243f_6a88_85a3_08d3,
        0x1319_8a2e_0370_7344,
        0xa409_3822_299f_31d0,
        0x082e_fa98_ec4e_6c89,
    ];
    let fold = |left: u64, right: u64| {
        let product = u128::from(left) * u128::from(right);
        product as u64 ^ (product >> 64) as u64
    };
    let mix = |state: u64, [a, b, c, d]: [u64; 4]| {
        fold(a ^ SEEDS[0], b ^ SEEDS[1] ^ state) ^ fold(c ^ SEEDS[2], d ^ SEEDS[3])
    };
    let last = last_words(name);
    (
        mix(leading_blocks(name).fold(name.len() as u64, mix), last),
        last,
    )
}

/// # Safety
/// `key` must name live bytes, as many as `name` has.
#[inline(always)]
unsafe fn equal(name: &[u8], last: [u64; 4], key: u64) -> bool {
    // SAFETY: the caller's promise.
    let other = unsafe {
        core::slice::from_raw_parts((key & ((1 << ADDRESS_BITS) - 1)) as *const u8, name.len())
    };
    let differ = |bits: u64, (a, b): ([u64; 4], [u64; 4])| {
        bits | (a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3])
    };
    leading_blocks(name)
        .zip(leading_blocks(other))
        .fold(differ(0, (last, last_words(other))), differ)
        == 0
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::{vec, vec::Vec};

    #[test]
    fn names_that_differ_in_any_one_byte_are_told_apart() {
        let variant = |length: usize, position: usize, byte: u8| {
            let mut name = vec![b'a'; length];
            name[position] = byte;
            name
        };
        let places =
            || (1..100).flat_map(|length| (0..length).map(move |position| (length, position)));
        let names: Arc<Vec<_>> = Arc::new(
            places()
                .map(|(length, at)| variant(length, at, b'b'))
                .collect(),
        );
        let table = NameTable::build(&names, names.len(), |names, builder| {
            names
                .iter()
                .enumerate()
                .try_for_each(|(index, name)| builder.insert(name, index))
        });
        let table = table.unwrap();
        for (index, (length, position)) in places().enumerate() {
            assert_eq!(table.get(&variant(length, position, b'b')), Some(index));
            let absent = variant(length, position, b'c');
            assert_eq!(table.get(&absent), None);
            // The hash hides a faulty comparison, so that is checked by itself.
            // SAFETY: both names have the same length.
            assert!(!unsafe { equal(&absent, last_words(&absent), names[index].as_ptr() as u64) });
        }
        assert_eq!(table.get(b""), None);
    }
}

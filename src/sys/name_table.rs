//! A flat hash table from borrowed names to words, built once and tuned for lookup.
//!
//! Slots come in groups of eight, with one word of tag bytes per group. A miss usually reads that
//! word alone. A name of up to 32 bytes is hashed and compared as four overlapping words, so that
//! its length steers almost no branch.

use super::Scratch;
use alloc::sync::Arc;
use core::marker::PhantomData;

const GROUP: usize = 8;
const LOW_BITS: u64 = 0x0101_0101_0101_0101;
const HIGH_BITS: u64 = 0x8080_8080_8080_8080;
/// A slot's key is a name's address above its length.
const LENGTH_BITS: u32 = 16;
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

/// A bit for each slot of a group whose tag is that of `hash`, and rarely for a later used one.
#[inline(always)]
fn matches(tags: u64, hash: u64) -> u64 {
    let differences = tags ^ (u64::from(tag(hash)) * LOW_BITS);
    differences.wrapping_sub(LOW_BITS) & !differences & HIGH_BITS
}

#[inline(always)]
fn tag(hash: u64) -> u8 {
    hash as u8 | 0x80
}

/// Slots fill in order, so the last one tells whether a group may have overflowed.
#[inline(always)]
fn has_room(tags: u64) -> bool {
    tags >> 63 == 0
}

impl NameTable {
    /// A table for up to `count` names that `fill` borrows from `owner`.
    pub fn build<O: Send + Sync + 'static>(
        owner: &Arc<O>,
        count: usize,
        fill: impl for<'a> FnOnce(&'a O, &mut Builder<'a>) -> Option<()>,
    ) -> Option<Self> {
        // Half full: few groups overflow, so few lookups need a second probe.
        let groups = u32::try_from(count / (GROUP / 2) + 1).ok()? as usize;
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
        if (8..=32).contains(&name.len()) {
            self.get_hashed(
                name,
                Words::of_medium(name).hash(name.len() as u64),
                |other| Words::of_medium(other).equal(Words::of_medium(name)),
            )
        } else {
            self.get_short_or_long(name)
        }
    }

    #[inline(never)]
    fn get_short_or_long(&self, name: &[u8]) -> Option<usize> {
        if name.len() < 8 {
            let word = short_word(name);
            self.get_hashed(name, hash(name), |other| short_word(other) == word)
        } else {
            self.get_hashed(name, hash(name), |other| long_equal(name, other))
        }
    }

    /// Settles the usual cases: the first slot with the tag is right, or there is none.
    #[inline(always)]
    fn get_hashed(
        &self,
        name: &[u8],
        hash: u64,
        equal: impl FnOnce(&[u8]) -> bool,
    ) -> Option<usize> {
        let group = self.home(hash);
        // SAFETY: `home` gives a group of this table.
        let tags = unsafe { *self.tags.get_unchecked(group) };
        let matches = matches(tags, hash);
        if matches != 0 {
            // SAFETY: each group has `GROUP` slots, and one that matches is used.
            if let Some(value) = unsafe {
                self.value_if(
                    group * GROUP + matches.trailing_zeros() as usize / 8,
                    name,
                    equal,
                )
            } {
                return Some(value);
            }
        } else if has_room(tags) {
            return None;
        }
        self.probe(name, hash).ok()
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        (((hash >> 32) * self.tags.len() as u64) >> 32) as usize
    }

    /// The slot's value, if its name is as long as `name` and `equal` accepts it.
    ///
    /// # Safety
    /// `slot` must be a used slot.
    #[inline(always)]
    unsafe fn value_if(
        &self,
        slot: usize,
        name: &[u8],
        equal: impl FnOnce(&[u8]) -> bool,
    ) -> Option<usize> {
        // SAFETY: a used slot's key names bytes that `_names` keeps alive.
        unsafe {
            let [key, value] = *self.slots.get_unchecked(slot);
            let is_same = usize::from(key as u16) == name.len()
                && equal(core::slice::from_raw_parts(
                    (key >> LENGTH_BITS) as *const u8,
                    name.len(),
                ));
            is_same.then_some(value as usize)
        }
    }

    /// The value of `name`, or else the first group with room for it.
    #[inline(never)]
    fn probe(&self, name: &[u8], hash: u64) -> Result<usize, Option<usize>> {
        let mut group = self.home(hash);
        for _ in 0..LONGEST_PROBE {
            let tags = self.tags[group];
            let mut matches = matches(tags, hash);
            while matches != 0 {
                let slot = group * GROUP + matches.trailing_zeros() as usize / 8;
                // SAFETY: a slot that matches is used.
                if let Some(value) = unsafe { self.value_if(slot, name, |other| other == name) } {
                    return Ok(value);
                }
                matches &= matches - 1;
            }
            if has_room(tags) {
                return Err(Some(group));
            }
            group = if group + 1 == self.tags.len() {
                0
            } else {
                group + 1
            };
        }
        Err(None)
    }
}

impl<'a> Builder<'a> {
    /// Adds `name` unless it is there. Gives `None` if the table cannot hold it.
    pub fn insert(&mut self, name: &'a [u8], value: usize) -> Option<()> {
        let hash = hash(name);
        let Err(group) = self.table.probe(name, hash) else {
            return Some(());
        };
        let (group, length) = (group?, u16::try_from(name.len()).ok()?);
        let key = (name.as_ptr() as u64).checked_mul(1 << LENGTH_BITS)? | u64::from(length);
        let used = GROUP - self.table.tags[group].leading_zeros() as usize / 8;
        self.table.tags[group] |= u64::from(tag(hash)) << (8 * used);
        self.table.slots[group * GROUP + used] = [key, value as u64];
        Some(())
    }
}

/// Up to 32 bytes of a name.
#[derive(Clone, Copy)]
struct Words([u64; 4]);

impl Words {
    /// Covers a name of 8 to 32 bytes.
    #[inline(always)]
    fn of_medium(name: &[u8]) -> Self {
        let last = name
            .len()
            .checked_sub(8)
            .expect("the name has a whole word");
        let second = last.min(8);
        // SAFETY: no word starts after `last`.
        let word =
            |start: usize| unsafe { name.as_ptr().add(start).cast::<u64>().read_unaligned() };
        Self([word(0), word(second), word(last - second), word(last)])
    }

    #[inline(always)]
    fn equal(self, other: Self) -> bool {
        let ([a, b, c, d], [e, f, g, h]) = (self.0, other.0);
        a == e && d == h && b == f && c == g
    }

    #[inline(always)]
    fn hash(self, state: u64) -> u64 {
        // Digits of pi. Each has bytes outside ASCII, so no real name cancels one.
        const SEEDS: [u64; 2] = [0x243f_6a88_85a3_08d3, 0x1319_8a2e_0370_7344];
        let [a, b, c, d] = self.0;
        let left = (a ^ SEEDS[0]).wrapping_add(b.rotate_left(29));
        let right = (d ^ SEEDS[1]).wrapping_add(c.rotate_left(35)) ^ state;
        let product = u128::from(left) * u128::from(right);
        product as u64 ^ (product >> 64) as u64
    }
}

/// Covers a name of under 8 bytes.
#[inline(always)]
fn short_word(name: &[u8]) -> u64 {
    match (name.first_chunk(), name.last_chunk()) {
        (Some(head), Some(tail)) => {
            u64::from(u32::from_ne_bytes(*head)) << 32 | u64::from(u32::from_ne_bytes(*tail))
        }
        _ => name
            .iter()
            .fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// Blocks that cover a name of over 32 bytes: the last, then the whole ones that leave some over.
#[inline(always)]
fn blocks(name: &[u8]) -> (&[u8; 32], &[[u8; 32]]) {
    (
        name.last_chunk().expect("the name has a whole block"),
        name[..name.len() - 1].as_chunks().0,
    )
}

#[inline(always)]
fn hash(name: &[u8]) -> u64 {
    let length = name.len() as u64;
    match length {
        0..8 => Words([short_word(name); 4]).hash(length),
        8..=32 => Words::of_medium(name).hash(length),
        _ => {
            let (last, leading) = blocks(name);
            leading
                .iter()
                .fold(Words::of_medium(last).hash(length), |state, block| {
                    Words::of_medium(block).hash(state)
                })
        }
    }
}

#[inline(always)]
fn long_equal(name: &[u8], other: &[u8]) -> bool {
    let ((last, leading), (other_last, other_leading)) = (blocks(name), blocks(other));
    last == other_last
        && leading
            .iter()
            .zip(other_leading)
            .all(|(block, other)| block == other)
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
            let (present, absent) = (
                variant(length, position, b'b'),
                variant(length, position, b'c'),
            );
            assert_eq!(table.get(&present), Some(index));
            assert_eq!(table.get(&absent), None);
            // The hash would hide a faulty comparison, so that is checked by itself.
            assert!(!match length {
                0..8 => short_word(&present) == short_word(&absent),
                8..=32 => Words::of_medium(&present).equal(Words::of_medium(&absent)),
                _ => long_equal(&present, &absent),
            });
        }
        assert_eq!(table.get(b""), None);
    }
}

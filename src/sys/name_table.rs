//! A flat hash table from names to words, built once and tuned for lookup.
//!
//! Slots come in groups of eight, with one word of tag bytes per group. A miss usually reads that
//! word alone. A name of up to 32 bytes is hashed and compared as four overlapping words, so that
//! its length steers almost no branch. A copy of each name lies beside its value, so that a hit in
//! a large table waits for memory only once.

use super::Scratch;

const GROUP: usize = 8;
const LOW_BITS: u64 = 0x0101_0101_0101_0101;
const HIGH_BITS: u64 = 0x8080_8080_8080_8080;
/// A record is the value in eight bytes, the name's length in two, then its [`stored`] form.
const HEADER: usize = 10;
/// A longer run means names that collide on purpose, and ends the build.
const LONGEST_PROBE: usize = 64;

pub struct NameTable {
    /// Per group: a byte for each slot, zero if it is free, else seven hash bits and a one.
    tags: Scratch<u64>,
    /// Per slot: where its record starts.
    slots: Scratch<u32>,
    records: Scratch<u8>,
    used: usize,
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
    /// The room that `name` takes.
    pub fn size_of(name: &[u8]) -> usize {
        HEADER + stored_length(name)
    }

    /// A table for `count` names that take `size` bytes in all.
    pub fn new(count: usize, size: usize) -> Option<Self> {
        u32::try_from(size).ok()?;
        // Half full: few groups overflow, so few lookups need a second probe.
        let groups = count / (GROUP / 2) + 1;
        Some(Self {
            tags: Scratch::new(groups)?,
            slots: Scratch::new(groups * GROUP)?,
            records: Scratch::new(size)?,
            used: 0,
        })
    }

    /// Adds `name` unless it is there. Gives `None` if the table cannot hold it.
    pub fn insert(&mut self, name: &[u8], value: usize) -> Option<()> {
        let hash = hash(name);
        let Err(group) = self.probe(name, hash) else {
            return Some(());
        };
        let (group, length) = (group?, u16::try_from(name.len()).ok()?);
        let record = self
            .records
            .get_mut(self.used..self.used + Self::size_of(name))?;
        record[..8].copy_from_slice(&value.to_ne_bytes());
        record[8..HEADER].copy_from_slice(&length.to_ne_bytes());
        stored(name, |form| record[HEADER..].copy_from_slice(form));
        let taken = GROUP - self.tags[group].leading_zeros() as usize / 8;
        self.tags[group] |= u64::from(tag(hash)) << (8 * taken);
        self.slots[group * GROUP + taken] = self.used as u32;
        self.used += Self::size_of(name);
        Some(())
    }

    /// The value of `name`, or 0.
    #[inline(always)]
    pub fn get(&self, name: &[u8]) -> usize {
        if (8..=32).contains(&name.len()) {
            let words = Words::of_medium(name);
            self.get_hashed(name, words.hash(name.len() as u64), |form| {
                Words::of_medium(form).equal(words)
            })
        } else if name.len() < 8 {
            self.get_short(name)
        } else {
            self.get_long(name)
        }
    }

    #[inline(never)]
    fn get_short(&self, name: &[u8]) -> usize {
        assert!(name.len() < 8);
        self.get_hashed(name, hash(name), |form| {
            *form == short_word(name).to_ne_bytes()
        })
    }

    #[inline(never)]
    fn get_long(&self, name: &[u8]) -> usize {
        assert!(name.len() > 32);
        self.get_hashed(name, hash(name), |form| long_equal(name, form))
    }

    #[cold]
    #[inline(never)]
    fn get_displaced(&self, name: &[u8]) -> usize {
        self.probe(name, hash(name)).unwrap_or(0)
    }

    /// Settles the usual cases: the first slot with the tag is right, or there is none.
    #[inline(always)]
    fn get_hashed(&self, name: &[u8], hash: u64, equal: impl FnOnce(&[u8]) -> bool) -> usize {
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
                return value;
            }
        } else if has_room(tags) {
            return 0;
        }
        self.get_displaced(name)
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        (((hash >> 32) * self.tags.len() as u64) >> 32) as usize
    }

    /// The slot's value, if its name is as long as `name` and `equal` accepts its stored form.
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
        // SAFETY: a used slot leads to a whole record.
        unsafe {
            let record = self
                .records
                .as_ptr()
                .add(*self.slots.get_unchecked(slot) as usize);
            let is_same = usize::from(record.add(8).cast::<u16>().read_unaligned()) == name.len()
                && equal(core::slice::from_raw_parts(
                    record.add(HEADER),
                    stored_length(name),
                ));
            is_same.then(|| record.cast::<usize>().read_unaligned())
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
                let equal = |form: &[u8]| stored(name, |own| own == form);
                // SAFETY: a slot that matches is used.
                if let Some(value) = unsafe { self.value_if(slot, name, equal) } {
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

/// Gives `visit` the name as the words that a lookup already has in hand, or if it is long as it is.
#[inline(always)]
fn stored<R>(name: &[u8], visit: impl FnOnce(&[u8]) -> R) -> R {
    match name.len() {
        0..8 => visit(&short_word(name).to_ne_bytes()),
        8..=32 => visit(
            Words::of_medium(name)
                .0
                .map(u64::to_ne_bytes)
                .as_flattened(),
        ),
        _ => visit(name),
    }
}

#[inline(always)]
fn stored_length(name: &[u8]) -> usize {
    if name.len() < 8 {
        8
    } else {
        name.len().max(32)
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
    use alloc::vec;

    #[test]
    fn names_that_differ_in_any_one_byte_are_told_apart() {
        let variant = |length: usize, position: usize, byte: u8| {
            let mut name = vec![b'a'; length];
            name[position] = byte;
            name
        };
        let places =
            || (1..100).flat_map(|length| (0..length).map(move |position| (length, position)));
        let size = places()
            .map(|(length, _)| NameTable::size_of(&vec![0; length]))
            .sum();
        let mut table = NameTable::new(places().count(), size).unwrap();
        for (index, (length, position)) in places().enumerate() {
            table
                .insert(&variant(length, position, b'b'), index + 1)
                .unwrap();
        }
        for (index, (length, position)) in places().enumerate() {
            let (present, absent) = (
                variant(length, position, b'b'),
                variant(length, position, b'c'),
            );
            assert_eq!(table.get(&present), index + 1);
            assert_eq!(table.get(&absent), 0);
            // The hash would hide a faulty comparison, so that is checked by itself.
            assert!(!match length {
                0..8 => short_word(&present) == short_word(&absent),
                8..=32 => Words::of_medium(&present).equal(Words::of_medium(&absent)),
                _ => long_equal(&present, &absent),
            });
        }
        assert_eq!(table.get(b""), 0);
    }
}

//! A perfect hash table: a key's hash leads to one cell, with no probing and so no branch.
//!
//! The low bits of a hash choose a bucket of about three keys. Each bucket has a multiplier, found
//! by trial, that takes the high bits of its keys to cells that no other key has.

use crate::memory::Scratch;
use object::pod::Pod;

/// Only keys that collide on purpose fill a bucket or use up the trials.
const LARGEST_BUCKET: usize = 32;
const TRIALS_PER_KEY: usize = 256;

pub struct Perfect<C> {
    /// One less than the number of multipliers, which is a power of two.
    mask: usize,
    multipliers: Scratch<u16>,
    cells: Scratch<C>,
}

#[inline(always)]
fn position(high: u32, multiplier: u16, cells: usize) -> usize {
    ((u64::from(high.wrapping_mul(multiplier.into())) * cells as u64) >> 32) as usize
}

impl<C: Pod> Perfect<C> {
    /// The cell of the key with this hash. For any other hash it is zeros, or another key's cell.
    #[inline(always)]
    pub fn get(&self, hash: u64) -> &C {
        let (multipliers, cells) = (&*self.multipliers, &*self.cells);
        // SAFETY: neither is empty, and both indices are below their lengths.
        unsafe {
            let multiplier = *multipliers.get_unchecked(hash as usize & self.mask);
            cells.get_unchecked(position((hash >> 32) as u32, multiplier, cells.len()))
        }
    }
}

/// Gathers keys. They are numbered from 1, so that 0 can end a bucket's list.
pub struct Builder<C> {
    /// Per bucket: its last key, and how many it has.
    buckets: Scratch<[u32; 2]>,
    /// Per key: the high half of its hash, and the key before it in its bucket.
    links: Scratch<[u32; 2]>,
    cells: Scratch<C>,
    count: usize,
    is_complete: bool,
}

impl<C: Pod> Builder<C> {
    pub fn new(capacity: usize) -> Option<Self> {
        u32::try_from(2 * capacity).ok()?;
        Some(Self {
            buckets: Scratch::new((capacity / 4).next_power_of_two())?,
            links: Scratch::new(capacity + 1)?,
            cells: Scratch::new(capacity + 1)?,
            count: 0,
            is_complete: true,
        })
    }

    /// The number and the high half of each key of the list that starts with `key`.
    fn list(&self, mut key: u32) -> impl Iterator<Item = (usize, u32)> {
        core::iter::from_fn(move || {
            let current = Some(key as usize).filter(|&key| key != 0)?;
            let [high, next] = self.links[current];
            key = next;
            Some((current, high))
        })
    }

    /// Adds a key, unless `is_same` accepts the cell of an earlier one. Says whether it did.
    #[inline]
    pub fn add(&mut self, hash: u64, cell: C, is_same: impl FnOnce(&C) -> bool) -> bool {
        let (bucket, high) = (
            hash as usize & (self.buckets.len() - 1),
            (hash >> 32) as u32,
        );
        let [last, size] = self.buckets[bucket];
        let twin = self.list(last).find(|&(_, other)| other == high);
        if twin.is_some() || size as usize == LARGEST_BUCKET || self.count + 1 == self.cells.len() {
            self.is_complete &= twin.is_some_and(|(key, _)| is_same(&self.cells[key]));
            return false;
        }
        self.count += 1;
        (self.links[self.count], self.cells[self.count]) = ([high, last], cell);
        self.buckets[bucket] = [self.count as u32, size + 1];
        true
    }

    /// The table, and whether every key found a cell.
    pub fn finish(self) -> Option<(Perfect<C>, bool)> {
        let length = self.count + self.count / 8 + 8;
        let mut table = Perfect {
            mask: self.buckets.len() - 1,
            multipliers: Scratch::new(self.buckets.len())?,
            cells: Scratch::new(length)?,
        };
        let mut taken = Scratch::new(length)?;
        let (mut trials, mut is_complete) = (TRIALS_PER_KEY * length, self.is_complete);
        // Large buckets are the hardest to place, so they go while there is most room.
        let largest = self.buckets.iter().map(|&[_, size]| size).max()?;
        for size in (1..=largest).rev() {
            let buckets = self.buckets.iter().zip(table.multipliers.iter_mut());
            for (&[last, _], multiplier) in buckets.filter(|(bucket, _)| bucket[1] == size) {
                let mut highs = [0; LARGEST_BUCKET];
                (highs.iter_mut().zip(self.list(last))).for_each(|(high, key)| *high = key.1);
                let mut candidates = (1..=u16::MAX).step_by(2).take_while(|_| {
                    trials = trials.saturating_sub(size as usize);
                    trials > 0
                });
                let highs = &highs[..size as usize];
                let Some(found) = candidates.find(|&next| claim(&mut taken, highs, next)) else {
                    is_complete = false;
                    continue;
                };
                *multiplier = found;
                for (key, high) in self.list(last) {
                    table.cells[position(high, found, length)] = self.cells[key];
                }
            }
        }
        Some((table, is_complete))
    }
}

/// Takes the cells that `multiplier` gives these keys: all of them, or none.
fn claim(taken: &mut [u8], highs: &[u32], multiplier: u16) -> bool {
    let length = taken.len();
    let positions = || highs.iter().map(|&high| position(high, multiplier, length));
    // Most trials fail here, on one branch.
    if positions().fold(0, |any, position| any | taken[position]) != 0 {
        return false;
    }
    let clash = positions().position(|position| core::mem::replace(&mut taken[position], 1) != 0);
    (positions().take(clash.unwrap_or(0))).for_each(|position| taken[position] = 0);
    clash.is_none()
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::vec::Vec;

    /// How many of the keys have their own cell, and whether the table says that all do.
    fn placed(hashes: &[u64]) -> (usize, bool) {
        let mut builder = Builder::new(hashes.len()).unwrap();
        for (&hash, cell) in hashes.iter().zip(1_u32..) {
            builder.add(hash, cell, |_| false);
        }
        let (table, is_complete) = builder.finish().unwrap();
        let keys = hashes.iter().zip(1..);
        let found = keys.filter(|&(&hash, cell)| *table.get(hash) == cell);
        (found.count(), is_complete)
    }

    fn random(count: usize) -> Vec<u64> {
        let hash = |index| {
            (crate::arch::NameReader::<super::super::NameTable>::PORTABLE.hash)(
                alloc::format!("{index} of {count}").as_bytes(),
            )
        };
        (0..count).map(hash).collect()
    }

    #[test]
    fn random_keys_all_get_a_cell() {
        for count in (0..200).chain([1019, 4096, 20_000]) {
            assert_eq!(placed(&random(count)), (count, true));
        }
    }

    #[test]
    fn keys_that_collide_are_left_out_and_the_table_says_so() {
        assert_eq!(placed(&[5, 5]), (1, false));
        let one_bucket: Vec<_> = random(1000).iter().map(|hash| hash << 32).collect();
        assert!(!placed(&one_bucket).1);
        // No multiplier moves these from the first cell.
        assert!(!placed(&(0..1000).collect::<Vec<_>>()).1);
    }
}

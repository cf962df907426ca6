//! One filter over the start of a scope, which says where a search may begin.
//!
//! Most of a library's symbolic relocations name its own symbols, only so that others could
//! interpose. The filter and those symbols' hashes both come from the GNU hash chains, so such a
//! relocation is usually bound without a single name being read.

use super::{Kind, Object};
use crate::elf::gnu_hash;
use crate::host;
use crate::memory::Scratch;
use alloc::sync::Arc;

/// A lookup costs about as much as adding thirty symbols, and a bucket stands for three.
const BUCKETS_PER_LOOKUP: usize = 10;
/// What the filter's pages cost, in buckets.
const FIXED_COST: usize = 1000;

pub struct Sieve {
    /// Each holds `length` minus the first position that maps to it, so that 0 means none does.
    cells: Scratch<u8>,
    /// How many objects it covers.
    length: usize,
}

/// A hash has two cells. Its low bit is unknown, because the chains use that as an end mark.
#[inline(always)]
fn cells(hash: u32, count: usize) -> [usize; 2] {
    let mixed = u64::from(hash >> 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let scale = |part: u64| ((u64::from(part as u32) * count as u64) >> 32) as usize;
    [scale(mixed >> 32), scale(mixed >> 8)]
}

impl Sieve {
    /// The filter that is likely to save most, if any saves more than it costs. `lookups` says how
    /// many an object will make. They gain if all the objects before it are covered.
    pub fn new(scope: &[&Arc<Object>], lookups: impl Fn(&Object) -> usize) -> Option<Self> {
        let (mut saved, mut cost) = (0, FIXED_COST);
        let (mut best, mut length, mut size) = (0, 0, 0);
        for (position, object) in scope.iter().enumerate().take(u8::MAX.into()) {
            saved += BUCKETS_PER_LOOKUP * lookups(object);
            if saved > cost + best {
                // Each false positive costs a lookup, so more lookups earn more cells.
                (best, length, size) = (saved - cost, position, (8 * cost).max(saved / 2));
            }
            cost += object.symbols.hash.bucket_count();
        }
        if best == 0 {
            return None;
        }
        let mut table = Scratch::new(size.min(1 << 22))?;
        let marks = &mut table[..];
        // Backwards, so that the earliest object's mark is the one that stays.
        for (object, mark) in scope[..length].iter().rev().zip(1..) {
            let add = |hash| {
                let [first, second] = cells(hash, marks.len());
                (marks[first], marks[second]) = (mark, mark);
            };
            match object.kind {
                Kind::Bridge => host::bridge::names().map(gnu_hash).for_each(add),
                _ if object.is_present() => object.symbols.for_each_hash(add)?,
                _ => {}
            }
        }
        Some(Self {
            cells: table,
            length,
        })
    }

    /// Gives the first position at which an object may define a name with a given hash.
    #[inline(always)]
    pub fn first_candidate(&self) -> impl Fn(u32) -> usize + Copy {
        let (marks, length) = (&self.cells[..], self.length);
        move |hash| {
            let [first, second] = cells(hash, marks.len());
            length - usize::from(marks[first].min(marks[second]))
        }
    }
}

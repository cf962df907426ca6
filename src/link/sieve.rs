//! One filter over the start of a scope, which says where a search may begin.
//!
//! Most of a library's symbolic relocations name its own symbols, only so that others could
//! interpose. The filter and those symbols' hashes both come from the GNU hash chains, so such a
//! relocation is usually bound without a single name being read.

use super::Object;
use crate::host;
use crate::memory::Scratch;
use alloc::sync::Arc;

// Costs are counted in buckets of a hash table, each of which stands for about three symbols.
/// A lookup costs about as much as adding thirty symbols to the filter.
const LOOKUP_COST: usize = 10;
/// What the filter's pages cost.
const FIXED_COST: usize = 1000;
const MOST_CELLS: usize = 1 << 22;

pub struct Sieve {
    /// A cell holds the mark of the earliest object that has a name for it, or 0 if none has. The
    /// last covered object's mark is 1, the one before it has 2, and so on.
    cells: Scratch<u8>,
    /// How many objects it covers.
    covered: usize,
}

/// The filter that is worth making.
struct Plan {
    covered: usize,
    cells: usize,
}

/// A hash has two cells. Its low bit is unknown, because the chains use that as an end mark.
#[inline(always)]
fn cells_of(hash: u32, count: usize) -> [usize; 2] {
    let mixed = u64::from(hash >> 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let scale = |part: u64| ((u64::from(part as u32) * count as u64) >> 32) as usize;
    [scale(mixed >> 32), scale(mixed >> 8)]
}

impl Plan {
    /// An object's lookups are saved if all the objects before it are covered. This picks the
    /// object for which those savings exceed the cost by most, if they do for any.
    fn best(scope: &[&Arc<Object>], lookups: impl Fn(&Object) -> usize) -> Option<Self> {
        let (mut saved, mut cost) = (0, FIXED_COST);
        let (mut best, mut best_gain) = (None, 0);
        for (covered, object) in scope.iter().enumerate().take(u8::MAX.into()) {
            saved += LOOKUP_COST * lookups(object);
            if saved > cost + best_gain {
                // Each false positive costs a lookup, so more lookups earn more cells.
                let cells = (8 * cost).max(saved / 2).min(MOST_CELLS);
                (best, best_gain) = (Some(Self { covered, cells }), saved - cost);
            }
            cost += object.symbols.hash.bucket_count();
        }
        best
    }
}

impl Sieve {
    /// A filter for `scope`, if one is likely to save more than it costs. `lookups` says how many
    /// an object will make.
    pub fn new(scope: &[&Arc<Object>], lookups: impl Fn(&Object) -> usize) -> Option<Self> {
        let Plan { covered, cells } = Plan::best(scope, lookups)?;
        let mut sieve = Self {
            cells: Scratch::new(cells)?,
            covered,
        };
        // Backwards, so that the earliest object's mark is the one that stays.
        for (object, mark) in scope[..covered].iter().rev().zip(1..) {
            sieve.mark_names(object, mark)?;
        }
        Some(sieve)
    }

    /// `None` if some of the object's names cannot be read.
    fn mark_names(&mut self, object: &Object, mark: u8) -> Option<()> {
        let cells = &mut self.cells[..];
        let mut mark_hash = |hash| {
            let [first, second] = cells_of(hash, cells.len());
            (cells[first], cells[second]) = (mark, mark);
        };
        if object.is_bridged() {
            host::bridge::hashes().for_each(&mut mark_hash);
        }
        object.symbols.for_each_hash(mark_hash)
    }

    /// Gives the first position at which an object may define a name with a given hash. An object
    /// that defines it has marked both cells, so the later of the two marks is a bound too.
    #[inline(always)]
    pub fn first_candidate(&self) -> impl Fn(u32) -> usize + Copy {
        let (cells, covered) = (&self.cells[..], self.covered);
        move |hash| {
            let [first, second] = cells_of(hash, cells.len());
            covered - usize::from(cells[first].min(cells[second]))
        }
    }
}

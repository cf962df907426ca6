//! One filter over a whole scope, which says where a search may start.
//!
//! Most of a library's symbolic relocations name its own symbols, only so that others could
//! interpose. The filter and those symbols' hashes both come from the GNU hash chains, so such a
//! relocation is usually bound without a single name being read.

use super::{Kind, Object};
use crate::elf::gnu_hash;
use crate::host;
use crate::sys::Scratch;
use alloc::sync::Arc;

/// A cell holds `LAST` minus the first position that maps to it, so that 0 means none does.
/// Positions beyond what a byte can tell apart all count as the last that it can.
const LAST: usize = 255;

pub struct Sieve(Scratch<u8>);

/// A hash has two cells. Its low bit is unknown, because the chains use that as an end mark.
#[inline]
fn cells(hash: u32, count: usize) -> [usize; 2] {
    let mixed = u64::from(hash >> 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    [mixed >> 32, mixed >> 8 & 0xffff_ffff].map(|part| ((part * count as u64) >> 32) as usize)
}

impl Sieve {
    /// A filter for `scope`, if it is likely to save more than it costs on `relocations` lookups.
    pub fn new(scope: &[&Arc<Object>], relocations: usize) -> Option<Self> {
        // A lookup costs about as much as adding thirty symbols, and a bucket stands for three.
        let buckets: usize = scope
            .iter()
            .map(|object| object.symbols.hash.bucket_count())
            .sum();
        if relocations * 10 < buckets.max(2000) {
            return None;
        }
        let mut table = Scratch::new((buckets * 8).clamp(4096, 1 << 22))?;
        let cells_of = &mut table[..];
        // Backwards, so that the earliest object's mark is the one that stays.
        for (position, object) in scope
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, object)| object.is_present())
        {
            let mark = LAST.saturating_sub(position).max(1) as u8;
            let add = |hash| {
                cells(hash, cells_of.len())
                    .into_iter()
                    .for_each(|cell| cells_of[cell] = mark)
            };
            match object.kind {
                Kind::Bridge => host::bridge::names().map(gnu_hash).for_each(add),
                _ => object.symbols.for_each_hash(add)?,
            }
        }
        Some(Self(table))
    }

    /// No object before this position defines a name with this hash. `None` if none does at all.
    #[inline]
    pub fn first_candidate(&self, hash: u32) -> Option<usize> {
        let [a, b] = cells(hash, self.0.len()).map(|cell| self.0[cell]);
        Some(a.min(b))
            .filter(|&mark| mark != 0)
            .map(|mark| LAST - usize::from(mark))
    }
}

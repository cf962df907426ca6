//! The GNU and SysV hash tables: from a name to candidate symbol indices.

use super::{Places, Tables, word32};
use crate::error::{Error, Result};
use crate::limits;
use crate::memory::{Bytes, WordRing};
use core::num::NonZeroU32;
use core::ops::Range;

pub use crate::arch::gnu_hash;

fn sysv_hash(name: &[u8]) -> u32 {
    name.iter().fold(0, |hash: u32, &byte| {
        let hash = (hash << 4).wrapping_add(byte.into());
        (hash ^ (hash >> 24 & 0xf0)) & 0x0fff_ffff
    })
}

#[derive(Default)]
pub struct HashTable {
    filter: Filter,
    pub(super) kind: Kind,
}

#[derive(Default)]
pub(super) enum Kind {
    #[default]
    Empty,
    Gnu(Gnu),
    Sysv(Sysv),
}

/// A GNU table's Bloom filter. The other kinds have one that passes all or nothing, so that the test
/// of each library in a scope need not ask for its kind.
struct Filter {
    words: WordRing,
    shift: u32,
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            words: WordRing::of(&[0; 8]),
            shift: 0,
        }
    }
}

pub(super) struct Gnu {
    bucket_count: NonZeroU32,
    /// 2^64 over `bucket_count`, rounded up, which turns a division into two products.
    reciprocal: u64,
    buckets: Bytes,
    /// The index of the symbol that `chains` starts with.
    first: u32,
    chains: Bytes,
}

impl Gnu {
    #[inline(always)]
    fn bucket(&self, hash: u32) -> usize {
        let fraction = self.reciprocal.wrapping_mul(hash.into());
        ((u128::from(fraction) * u128::from(self.bucket_count.get())) >> 64) as usize
    }

    #[inline(always)]
    pub(super) fn prefetch_bucket(&self, hash: u32) {
        crate::arch::prefetch(self.buckets.as_ptr() as usize + 4 * self.bucket(hash));
    }

    /// The first symbol of the bucket for `hash`, and the chains from its entry on.
    #[inline(always)]
    pub(super) fn chain(&self, hash: u32) -> Option<(u32, &[[u8; 4]])> {
        let start = word32(&self.buckets, self.bucket(hash)).filter(|&start| start != 0)?;
        // A start before the first symbol wraps around, and so lies past the end.
        let entry = (start as usize).wrapping_sub(self.first as usize);
        Some((start, self.chains.as_chunks().0.get(entry..)?))
    }
}

pub(super) struct Sysv {
    bucket_count: NonZeroU32,
    buckets: Bytes,
    chains: Bytes,
}

impl HashTable {
    pub fn parse(places: &Places, tables: &impl Tables) -> Result<Self> {
        if let Some(address) = places.gnu_hash {
            Self::gnu(&tables.open_ended(address, "DT_GNU_HASH")?).ok_or_else(|| {
                Error::invalid("DT_GNU_HASH has a bad filter size or runs past its segment")
            })
        } else if let Some(address) = places.sysv_hash {
            Self::sysv(&tables.open_ended(address, "DT_HASH")?)
                .ok_or_else(|| Error::invalid("DT_HASH runs past its segment"))
        } else {
            Ok(Self::default())
        }
    }

    fn gnu(bytes: &Bytes) -> Option<Self> {
        let Some(bucket_count) = NonZeroU32::new(word32(bytes, 0)?) else {
            return Some(Self::default());
        };
        let bloom_words = word32(bytes, 2)? as usize;
        let buckets = 16 + bloom_words * 8;
        let bucket_bytes = bucket_count.get() as usize * 4;
        let filter = Filter {
            words: WordRing::new(bytes.skip(16)?.take(bloom_words * 8)?)?,
            shift: word32(bytes, 3)?,
        };
        let kind = Kind::Gnu(Gnu {
            bucket_count,
            reciprocal: (u64::MAX / u64::from(bucket_count.get())).wrapping_add(1),
            buckets: bytes.skip(buckets)?.take(bucket_bytes)?,
            first: word32(bytes, 1)?,
            chains: bytes.skip(buckets + bucket_bytes)?,
        });
        Some(Self { filter, kind })
    }

    fn sysv(bytes: &Bytes) -> Option<Self> {
        let Some(bucket_count) = NonZeroU32::new(word32(bytes, 0)?) else {
            return Some(Self::default());
        };
        let bucket_bytes = bucket_count.get() as usize * 4;
        let filter = Filter {
            words: WordRing::of(&[0xff; 8]),
            shift: 0,
        };
        let kind = Kind::Sysv(Sysv {
            bucket_count,
            buckets: bytes.skip(8)?.take(bucket_bytes)?,
            chains: bytes
                .skip(8 + bucket_bytes)?
                .take(word32(bytes, 1)? as usize * 4)?,
        });
        Some(Self { filter, kind })
    }

    /// A copy that needs the module's memory no more.
    pub(super) fn detach(&self) -> Self {
        let filter = Filter {
            words: self.filter.words.copy(),
            ..self.filter
        };
        let kind = match &self.kind {
            Kind::Gnu(table) => Kind::Gnu(Gnu {
                buckets: table.buckets.copy(usize::MAX),
                chains: table.chains.copy(4 * self.indices().len()),
                ..*table
            }),
            Kind::Sysv(table) => Kind::Sysv(Sysv {
                buckets: table.buckets.copy(usize::MAX),
                chains: table.chains.copy(usize::MAX),
                ..*table
            }),
            Kind::Empty => Kind::Empty,
        };
        Self { filter, kind }
    }

    /// A quick test that most absent names fail.
    #[inline(always)]
    pub fn may_hold(&self, hash: u32) -> bool {
        let Filter { words, shift } = &self.filter;
        let word = words.get(hash as usize / 64);
        word.wrapping_shr(hash) & word.wrapping_shr(hash.wrapping_shr(*shift)) & 1 != 0
    }

    /// Offers `accept` each symbol that may have this name, until it takes one.
    #[inline]
    pub fn search<T>(
        &self,
        name: &[u8],
        hash: u32,
        mut accept: impl FnMut(u32) -> Option<T>,
    ) -> Option<T> {
        match &self.kind {
            Kind::Gnu(table) => {
                let (start, chain) = table.chain(hash)?;
                for (step, entry) in chain.iter().take(limits::HASH_CHAIN).enumerate() {
                    let entry = u32::from_le_bytes(*entry);
                    if (entry ^ hash) >> 1 == 0
                        && let Some(found) = accept(start.wrapping_add(step as u32))
                    {
                        return Some(found);
                    }
                    if entry & 1 != 0 {
                        break;
                    }
                }
                None
            }
            // No full hash is compared here, so a NUL could join two strings of the table.
            Kind::Sysv(table) if !name.contains(&0) => {
                let start = word32(
                    &table.buckets,
                    (sysv_hash(name) % table.bucket_count) as usize,
                );
                core::iter::successors(start, |&index| word32(&table.chains, index as usize))
                    .take_while(|&index| index != 0)
                    // More steps than symbols would be going in a circle.
                    .take(limits::HASH_CHAIN.min(table.chains.len() / 4))
                    .find_map(accept)
            }
            _ => None,
        }
    }

    /// The indices of the symbols that a search can reach.
    pub fn indices(&self) -> Range<u32> {
        match &self.kind {
            Kind::Gnu(table) => {
                let starts = table
                    .buckets
                    .as_chunks()
                    .0
                    .iter()
                    .copied()
                    .map(u32::from_le_bytes);
                let length = starts.max().filter(|&last| last != 0).and_then(|last| {
                    let last = last.checked_sub(table.first)? as usize;
                    let chain = table.chains.as_chunks::<4>().0.get(last..)?;
                    let end = chain
                        .iter()
                        .position(|entry| entry[0] & 1 != 0)
                        .map_or(chain.len(), |end| end + 1);
                    u32::try_from(last + end).ok()
                });
                table.first..table.first.saturating_add(length.unwrap_or(0))
            }
            Kind::Sysv(table) => 0..(table.chains.len() / 4) as u32,
            Kind::Empty => 0..0,
        }
    }

    /// The first symbol that a GNU table keeps a hash for, and the hashes from there on.
    #[inline]
    pub fn stored_hashes(&self) -> Option<(u32, &[[u8; 4]])> {
        let Kind::Gnu(table) = &self.kind else {
            return None;
        };
        Some((table.first, table.chains.as_chunks().0))
    }

    pub(super) fn buckets(&self) -> &[u8] {
        match &self.kind {
            Kind::Gnu(Gnu { buckets, .. }) | Kind::Sysv(Sysv { buckets, .. }) => buckets,
            Kind::Empty => &[],
        }
    }

    /// A figure that grows with the number of symbols and costs nothing to get.
    pub fn bucket_count(&self) -> usize {
        self.buckets().len() / 4
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn word_at_a_time_hash_equals_the_definition() {
        let mut state = 0x5eed_u64;
        for length in (0..200).cycle().take(4000) {
            let name: alloc::vec::Vec<u8> = (0..length)
                .map(|_| {
                    state = state
                        .wrapping_mul(6364136223846793005)
                        .wrapping_add(1442695040888963407);
                    // Half the bytes are 0xff, where a lane would overflow first.
                    if state >> 63 == 0 {
                        0xff
                    } else {
                        (state >> 40) as u8
                    }
                })
                .collect();
            let plain = name.iter().fold(5381_u32, |hash, &byte| {
                hash.wrapping_mul(33).wrapping_add(byte.into())
            });
            assert_eq!(gnu_hash(&name), plain, "{name:?}");
        }
    }
}

//! The GNU and SysV hash tables: from a name to candidate symbol indices.

use super::{Places, Tables, word32};
use crate::error::{Error, Result};
use crate::limits;
use crate::memory::Bytes;
use core::num::NonZeroU32;
use core::ops::Range;

/// `hash * 33 + byte` over the name, eight bytes a step.
#[inline]
pub fn gnu_hash(name: &[u8]) -> u32 {
    const POWERS: [u32; 9] = {
        let mut powers = [1_u32; 9];
        let mut index = 1;
        while index < 9 {
            powers[index] = powers[index - 1].wrapping_mul(33);
            index += 1;
        }
        powers
    };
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
        return name.iter().fold(5381, |hash: u32, &byte| {
            hash.wrapping_mul(33).wrapping_add(byte.into())
        });
    };
    let (words, tail) = name.as_chunks();
    let hash = words.iter().fold(5381, |hash: u32, word| {
        hash.wrapping_mul(POWERS[8])
            .wrapping_add(weigh(u64::from_le_bytes(*word)))
    });
    // The last eight bytes overlap those already hashed, and leading zeros weigh nothing.
    let fresh = u64::from_le_bytes(*last) & !(u64::MAX >> (8 * tail.len()));
    hash.wrapping_mul(POWERS[tail.len()])
        .wrapping_add(weigh(fresh))
}

fn sysv_hash(name: &[u8]) -> u32 {
    name.iter().fold(0, |hash: u32, &byte| {
        let hash = (hash << 4).wrapping_add(byte.into());
        (hash ^ (hash >> 24 & 0xf0)) & 0x0fff_ffff
    })
}

#[derive(Default)]
pub enum HashTable {
    #[default]
    Empty,
    Gnu(Gnu),
    Sysv(Sysv),
}

pub struct Gnu {
    bloom: Bytes,
    bloom_mask: usize,
    bloom_shift: u32,
    bucket_count: NonZeroU32,
    buckets: Bytes,
    /// The index of the symbol that `chains` starts with.
    first: u32,
    chains: Bytes,
}

pub struct Sysv {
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
            Ok(Self::Empty)
        }
    }

    fn gnu(bytes: &Bytes) -> Option<Self> {
        let Some(bucket_count) = NonZeroU32::new(word32(bytes, 0)?) else {
            return Some(Self::Empty);
        };
        let bloom_words = word32(bytes, 2).filter(|words| words.is_power_of_two())? as usize;
        let buckets = 16 + bloom_words * 8;
        let bucket_bytes = bucket_count.get() as usize * 4;
        Some(Self::Gnu(Gnu {
            bloom: bytes.skip(16)?.take(bloom_words * 8)?,
            bloom_mask: bloom_words - 1,
            bloom_shift: word32(bytes, 3)?,
            bucket_count,
            buckets: bytes.skip(buckets)?.take(bucket_bytes)?,
            first: word32(bytes, 1)?,
            chains: bytes.skip(buckets + bucket_bytes)?,
        }))
    }

    fn sysv(bytes: &Bytes) -> Option<Self> {
        let Some(bucket_count) = NonZeroU32::new(word32(bytes, 0)?) else {
            return Some(Self::Empty);
        };
        let bucket_bytes = bucket_count.get() as usize * 4;
        Some(Self::Sysv(Sysv {
            bucket_count,
            buckets: bytes.skip(8)?.take(bucket_bytes)?,
            chains: bytes
                .skip(8 + bucket_bytes)?
                .take(word32(bytes, 1)? as usize * 4)?,
        }))
    }

    /// A copy that needs the module's memory no more.
    pub(super) fn detach(&self) -> Self {
        match self {
            Self::Gnu(table) => Self::Gnu(Gnu {
                bloom: table.bloom.copy(usize::MAX),
                buckets: table.buckets.copy(usize::MAX),
                chains: table.chains.copy(4 * self.indices().len()),
                ..*table
            }),
            Self::Sysv(table) => Self::Sysv(Sysv {
                buckets: table.buckets.copy(usize::MAX),
                chains: table.chains.copy(usize::MAX),
                ..*table
            }),
            Self::Empty => Self::Empty,
        }
    }

    /// A quick test that most absent names fail.
    #[inline(always)]
    pub fn may_hold(&self, hash: u32) -> bool {
        match self {
            Self::Gnu(table) => {
                let word = table
                    .bloom
                    .as_chunks()
                    .0
                    .get((hash / 64) as usize & table.bloom_mask);
                let word = word.copied().map_or(0, u64::from_le_bytes);
                word >> (hash % 64) & word >> (hash.wrapping_shr(table.bloom_shift) % 64) & 1 != 0
            }
            Self::Sysv(_) => true,
            Self::Empty => false,
        }
    }

    /// Offers `accept` each symbol that may have this name, until it takes one.
    #[inline]
    pub fn search<T>(
        &self,
        name: &[u8],
        hash: u32,
        mut accept: impl FnMut(u32) -> Option<T>,
    ) -> Option<T> {
        match self {
            Self::Gnu(table) => {
                let start = word32(&table.buckets, (hash % table.bucket_count) as usize)
                    .filter(|&start| start != 0)?;
                let chain = table
                    .chains
                    .as_chunks()
                    .0
                    .get(start.checked_sub(table.first)? as usize..)?;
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
            Self::Sysv(table) if !name.contains(&0) => {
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
        match self {
            Self::Gnu(table) => {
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
            Self::Sysv(table) => 0..(table.chains.len() / 4) as u32,
            Self::Empty => 0..0,
        }
    }

    /// The first symbol that a GNU table keeps a hash for, and the hashes from there on.
    #[inline]
    pub fn stored_hashes(&self) -> Option<(u32, &[[u8; 4]])> {
        let Self::Gnu(table) = self else { return None };
        Some((table.first, table.chains.as_chunks().0))
    }

    /// A figure that grows with the number of symbols and costs nothing to get.
    pub fn bucket_count(&self) -> usize {
        match self {
            Self::Gnu(Gnu { bucket_count, .. }) | Self::Sysv(Sysv { bucket_count, .. }) => {
                bucket_count.get() as usize
            }
            Self::Empty => 0,
        }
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

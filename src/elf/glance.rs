//! The usual lookup, of a plain symbol's default version in a GNU table.
//!
//! A program's first lookups find the tables cold. No branch here depends on where in a chain the
//! name lies, so the CPU can go on to the next lookup while this one waits for memory.

use super::hash::{Kind, gnu_hash};
use super::{Symbols, Vaddr};
use crate::arch;

/// What a glance at a table says of a name.
pub enum Glance {
    Absent,
    At(Vaddr),
    /// Only [`Symbols::find`] can tell.
    Unsure,
}

impl Symbols {
    /// `hash` is the GNU hash of `name`.
    #[inline(always)]
    pub fn glance(&self, name: &[u8], hash: u32) -> Glance {
        let Kind::Gnu(table) = &self.hash.kind else {
            return Glance::Unsure;
        };
        let Some((start, chain)) = table.chain(hash) else {
            return Glance::Absent;
        };
        // Few chains are longer than this window.
        let Some(window) = chain.first_chunk() else {
            return Glance::Unsure;
        };
        self.prefetcher()(start);
        let (matches, ends) = arch::scan_chain(window, hash);
        // The window may reach into the chains that follow.
        let matches = matches & (ends ^ ends.wrapping_sub(1));
        if matches == 0 {
            return if ends == 0 {
                Glance::Unsure
            } else {
                Glance::Absent
            };
        }
        let index = start.wrapping_add(matches.trailing_zeros());
        // With several of one name, such as versions, the rules of `find` choose.
        if matches & (matches - 1) != 0 || ends == 0 || self.is_hidden_version(index) {
            return Glance::Unsure;
        }
        match self.entry(index) {
            Some(symbol) if symbol.is_usual_export() && self.is_named(symbol, name) => {
                Glance::At(symbol.value())
            }
            _ => Glance::Unsure,
        }
    }

    /// Brings in what lookups of all these names will read. Each step is taken for many names before
    /// the next, so that their waits for memory overlap.
    pub fn prefetch_for(&self, names: &[&str]) {
        /// A table with fewer buckets is in the cache after linking, or after a few lookups.
        const LARGE: usize = 2000;
        const BATCH: usize = 32;
        let (Kind::Gnu(table), LARGE..) = (&self.hash.kind, self.hash.bucket_count()) else {
            return;
        };
        for batch in names.chunks(BATCH) {
            let mut hashes = [0; BATCH];
            let hashes = &mut hashes[..batch.len()];
            for (hash, name) in hashes.iter_mut().zip(batch) {
                *hash = gnu_hash(name.as_bytes());
                table.prefetch_bucket(*hash);
            }
            for (start, chain) in hashes.iter().filter_map(|&hash| table.chain(hash)) {
                arch::prefetch(chain.as_ptr() as usize);
                self.prefetcher()(start);
            }
            for (&hash, name) in hashes.iter().zip(batch) {
                let first = |index| {
                    self.prefetch_name(index);
                    Some(())
                };
                self.hash.search(name.as_bytes(), hash, first);
            }
        }
    }
}

/// `left == right` for names of one length, with no call: some libcs compare byte by byte.
#[inline(always)]
pub(super) fn is_same_name(left: &[u8], right: &[u8]) -> bool {
    if let Some((left, right)) = arch::words_from_end(left).zip(arch::words_from_end(right)) {
        return (0..4).fold(0, |differences, at| differences | (left[at] ^ right[at])) == 0;
    }
    let Some(last) = left.len().checked_sub(16) else {
        return left.iter().zip(right).all(|(one, other)| one == other);
    };
    let mut blocks = left.as_chunks::<16>().0.iter().zip(right.as_chunks().0);
    left[last..][..16] == right[last..][..16] && blocks.all(|(one, other)| one == other)
}

#[cfg(test)]
mod tests {
    use super::is_same_name;

    #[test]
    fn a_difference_in_any_byte_of_any_length_shows() {
        for length in 0..70 {
            let name = alloc::vec![b'a'; length];
            assert!(is_same_name(&name, &name.clone()));
            for at in 0..length {
                let mut other = name.clone();
                other[at] = b'b';
                assert!(!is_same_name(&name, &other), "byte {at} of {length}");
            }
        }
    }
}

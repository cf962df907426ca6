//! The usual lookup, of a plain symbol's default version in a GNU table.
//!
//! A program's first lookups find the tables cold. No branch here depends on where in a chain the
//! name lies, so the CPU can go on to the next lookup while this one waits for memory.

use super::hash::Kind;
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
    /// `hash` is the GNU hash of `name`. Inlined, it would take the registers of a caller's loop.
    #[inline(never)]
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
}

/// `left == right` for names of one length, with no call: some libcs compare byte by byte.
#[inline(always)]
pub(super) fn is_same_name(left: &[u8], right: &[u8]) -> bool {
    let Some(is_same) = have_same_ends::<16>(left, right) else {
        let is_same = have_same_ends::<8>(left, right).or_else(|| have_same_ends::<4>(left, right));
        return is_same.unwrap_or_else(|| left.iter().eq(right));
    };
    let blocks = left[..left.len() - 1].as_chunks::<16>().0.iter();
    let mut middles = blocks.zip(right.as_chunks().0).skip(1);
    is_same && middles.all(|(one, other)| one == other)
}

/// Compares the first and the last `N` bytes. `None` if there are fewer.
#[inline(always)]
fn have_same_ends<const N: usize>(left: &[u8], right: &[u8]) -> Option<bool> {
    let starts = left.first_chunk::<N>()? == right.first_chunk()?;
    Some(starts & (left.last_chunk::<N>()? == right.last_chunk()?))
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

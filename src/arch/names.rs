//! Hashing and comparing symbol names on any CPU. It is the twin of each CPU's vector code.

use core::ops::Range;

/// The most that a vector load may span from the start of a name.
pub const NAME_REACH: usize = 192;

/// What the GNU hash of a name starts from.
pub(super) const SEED: u32 = 5381;

/// The powers of 33, which are the weights of a name's bytes in that hash.
pub(super) const POWERS: [u32; 33] = {
    let (mut powers, mut index) = ([1_u32; 33], 1);
    while index < powers.len() {
        powers[index] = powers[index - 1].wrapping_mul(33);
        index += 1;
    }
    powers
};

#[inline(always)]
pub(super) fn hash_bytewise(name: &[u8]) -> u32 {
    let step = |hash: u32, &byte: &u8| hash.wrapping_mul(33).wrapping_add(byte.into());
    name.iter().fold(SEED, step)
}

/// The words that end 24, 16, 8 and 0 bytes before the end of a name of 8 to 32 bytes, or else its
/// first. Most C names are that long, and with these their length steers no branch.
#[inline(always)]
pub fn words_from_end(name: &[u8]) -> Option<[u64; 4]> {
    // SAFETY: the name has at least eight bytes, and each word starts that far from its end or more.
    let word = |distance| unsafe {
        let start = name.as_ptr().add(name.len().saturating_sub(distance));
        u64::from_le(start.cast::<u64>().read_unaligned())
    };
    (8..=32)
        .contains(&name.len())
        .then(|| [word(32), word(24), word(16), word(8)])
}

/// A hash table of names, which leaves the reading of their bytes to a [`NameReader`].
///
/// # Safety
/// Each name that it gives to `equal` must be as long as the one sought, and [`NAME_REACH`] bytes
/// must be readable from its start.
pub unsafe trait NameIndex {
    /// The value of `name`, or 0.
    fn find(&self, name: &[u8], hash: u64, equal: impl FnOnce(&[u8]) -> bool) -> usize;
}

/// One way to read names. `get` has the whole lookup inlined, so a table pays for one call.
pub struct NameReader<T> {
    pub hash: fn(&[u8]) -> u64,
    pub get: fn(&T, &[u8]) -> usize,
}

impl<T: NameIndex> NameReader<T> {
    pub const PORTABLE: Self = Self { hash, get };
}

/// A name as four overlapping words, so that its length steers almost no branch.
#[derive(Clone, Copy)]
pub struct ShortName {
    pub words: [u64; 4],
    pub length: u64,
}

impl ShortName {
    pub const LENGTHS: Range<usize> = 4..33;

    /// `None` if the name has under 4 bytes. It must not be too long.
    #[inline(always)]
    pub fn new(name: &[u8]) -> Option<Self> {
        let words = if let Some(last) = name.len().checked_sub(8) {
            let second = last.min(8);
            // SAFETY: no word starts after `last`.
            let word = |start| unsafe { name.as_ptr().add(start).cast::<u64>().read_unaligned() };
            [word(0), word(second), word(last - second), word(last)]
        } else {
            rarely();
            let half = |bytes: &[u8; 4]| u64::from(u32::from_ne_bytes(*bytes));
            [half(name.first_chunk()?) << 32 | half(name.last_chunk()?); 4]
        };
        let length = name.len() as u64;
        Some(Self { words, length })
    }

    #[inline(always)]
    pub fn hash(self) -> u64 {
        self.mix(self.length.wrapping_mul(0x4f1b_bcdd))
    }

    #[inline(always)]
    fn mix(self, state: u64) -> u64 {
        let [a, b, c, d] = self.words;
        spread(
            a.wrapping_add(b.rotate_left(29)),
            d.wrapping_add(c.rotate_left(35)) ^ state,
        )
    }
}

/// Keeps the branch that calls it out of the straight path.
#[cold]
#[inline(always)]
pub fn rarely() {}

fn get<T: NameIndex>(index: &T, name: &[u8]) -> usize {
    index.find(name, hash(name), |other| name == other)
}

/// Covers a name with blocks of 32 bytes: the last, then the whole ones that leave some over.
#[inline(always)]
pub(super) fn hash(name: &[u8]) -> u64 {
    let Some(last) = ShortName::new(&name[name.len().saturating_sub(32)..]) else {
        let word = (name.iter()).fold(1, |word, &byte| word << 8 | u64::from(byte));
        return spread(word, 0);
    };
    let leading = name[..name.len() - 1].as_chunks::<32>().0.iter();
    let blocks = leading.filter_map(|block| ShortName::new(block));
    blocks.fold(
        ShortName {
            length: name.len() as u64,
            ..last
        }
        .hash(),
        |state, block| block.mix(state),
    )
}

/// Spreads two words over one.
#[inline(always)]
fn spread(left: u64, right: u64) -> u64 {
    // Digits of pi. Each has bytes outside ASCII, so no real name cancels one.
    fold(left ^ 0x243f_6a88_85a3_08d3, right ^ 0x1319_8a2e_0370_7344)
}

/// Both halves of the product.
#[inline(always)]
pub(super) fn fold(left: u64, right: u64) -> u64 {
    let product = u128::from(left) * u128::from(right);
    product as u64 ^ (product >> 64) as u64
}

//! A table from names to words, built once and tuned for lookup.
//!
//! A lookup's time is its chain of dependent loads and its mispredicted branches, so both kinds of
//! name have a perfect hash table. A short name lies in its cell, as the words that a lookup has in
//! hand. A long one lies in a record of its own length, which keeps a large table in the cache.

use super::perfect::{Builder, Perfect};
use crate::arch::{self, NAME_REACH, NameIndex, NameReader, ShortName};
use crate::memory::Scratch;

/// A short name's words, its length and its value.
type ShortCell = [u64; 6];

/// A long name's [`tag`], and above that where its record starts, in units of `ALIGN`.
type LongCell = u32;

/// A record is the value in eight bytes, the name's length in two, then the name.
const HEADER: usize = 10;
const ALIGN: usize = 8;

pub struct NameTable {
    /// Names of this length and over do not go to `short`.
    short_limit: usize,
    short: Perfect<ShortCell>,
    reader: NameReader<Self>,
    long: Perfect<LongCell>,
    records: Scratch<u8>,
    /// The answer for a name that has no cell.
    otherwise: usize,
}

/// How many names a table is to hold.
#[derive(Default)]
pub struct Census {
    /// For short names, then long ones: their number, and the size of their records.
    kinds: [(usize, usize); 2],
}

impl Census {
    pub fn add(&mut self, name: &[u8]) {
        let is_long = !ShortName::LENGTHS.contains(&name.len());
        let (count, size) = &mut self.kinds[usize::from(is_long)];
        (*count, *size) = (*count + 1, *size + record_size(name));
    }
}

fn record_size(name: &[u8]) -> usize {
    (HEADER + name.len()).next_multiple_of(ALIGN)
}

/// It spares most misses the reading of a record. An empty cell has none.
#[inline(always)]
fn tag(hash: u64) -> u8 {
    hash as u8 | 0x80
}

#[inline(always)]
fn record_start(cell: LongCell) -> usize {
    (cell >> 8) as usize * ALIGN
}

#[inline(always)]
fn short_name(name: &[u8], limit: usize) -> Option<ShortName> {
    (name.len() < limit).then(|| ShortName::new(name))?
}

impl NameTable {
    /// The answer for a name that may have been left out, because its hash collides with another's.
    pub const UNKNOWN: usize = 1;

    /// The value of `name`, or 0, or [`UNKNOWN`](Self::UNKNOWN).
    #[inline(always)]
    pub fn get(&self, name: &[u8]) -> usize {
        let Some(own) = short_name(name, self.short_limit) else {
            return (self.reader.get)(self, name);
        };
        let [a, b, c, d, length, value] = self.short.get(own.hash());
        let [e, f, g, h] = own.words;
        if *d == h && *length == own.length && *a == e && *b == f && *c == g {
            *value as usize
        } else {
            arch::rarely();
            self.otherwise
        }
    }

    /// A call, so that a hit's value does not wait for the comparison, as a conditional move would.
    #[cold]
    #[inline(never)]
    fn despite_the_tag(&self) -> usize {
        core::hint::black_box(self.otherwise)
    }
}

// SAFETY: it compares the lengths first, and the records end with spare room.
unsafe impl NameIndex for NameTable {
    #[inline(always)]
    fn find(&self, name: &[u8], hash: u64, equal: impl FnOnce(&[u8]) -> bool) -> usize {
        let cell = *self.long.get(hash);
        // SAFETY: a cell with a tag leads to a whole record.
        unsafe {
            let record = self.records.as_ptr().add(record_start(cell));
            if cell as u8 != tag(hash) {
                return self.otherwise;
            }
            if usize::from(record.add(8).cast::<u16>().read()) == name.len()
                && equal(core::slice::from_raw_parts(record.add(HEADER), name.len()))
            {
                return record.cast::<usize>().read();
            }
        }
        self.despite_the_tag()
    }
}

/// A table that is being filled.
pub struct NameTableBuilder {
    short_limit: usize,
    short: Builder<ShortCell>,
    reader: NameReader<NameTable>,
    long: Builder<LongCell>,
    records: Scratch<u8>,
    used: usize,
}

impl NameTableBuilder {
    pub fn new(census: &Census) -> Option<Self> {
        let [(mut shorts, short_size), (mut longs, mut size)] = census.kinds;
        // Where the kinds are mixed, as in C++, the branch between them costs more than it saves.
        if shorts < 3 * longs {
            (shorts, longs, size) = (0, shorts + longs, short_size + size);
        }
        // Every record's start must fit in a cell.
        LongCell::try_from((size / ALIGN) << 8).ok()?;
        let mean_length = (size / longs.max(1)).saturating_sub(HEADER);
        Some(Self {
            short_limit: if shorts > 0 {
                ShortName::LENGTHS.end
            } else {
                0
            },
            short: Builder::new(shorts)?,
            reader: arch::vector_name_reader(mean_length).unwrap_or(NameReader::PORTABLE),
            long: Builder::new(longs)?,
            records: Scratch::new(size + NAME_REACH)?,
            used: 0,
        })
    }

    /// Adds `name` unless it is there. Gives `None` if the table cannot hold it.
    pub fn insert(&mut self, name: &[u8], value: usize) -> Option<()> {
        if let Some(own) = short_name(name, self.short_limit) {
            let [a, b, c, d] = own.words;
            let cell = [a, b, c, d, own.length, value as u64];
            (self.short).add(own.hash(), cell, |other| other[..5] == cell[..5]);
            return Some(());
        }
        let (earlier, free) = self.records.split_at_mut(self.used);
        let record = free.get_mut(..HEADER + name.len())?;
        record[..8].copy_from_slice(&value.to_ne_bytes());
        record[8..HEADER].copy_from_slice(&u16::try_from(name.len()).ok()?.to_ne_bytes());
        record[HEADER..].copy_from_slice(name);
        let hash = (self.reader.hash)(name);
        let cell = ((self.used / ALIGN) << 8) as LongCell | LongCell::from(tag(hash));
        let is_same =
            |&other: &LongCell| earlier[record_start(other) + 8..].starts_with(&record[8..]);
        if self.long.add(hash, cell, is_same) {
            self.used += record_size(name);
        }
        Some(())
    }

    pub fn finish(self) -> Option<NameTable> {
        let ((short, has_shorts), (long, has_longs)) = (self.short.finish()?, self.long.finish()?);
        Some(NameTable {
            short_limit: self.short_limit,
            short,
            reader: self.reader,
            long,
            records: self.records,
            otherwise: if has_shorts && has_longs {
                0
            } else {
                NameTable::UNKNOWN
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::{collections::BTreeMap, vec, vec::Vec};

    /// The portable reader, and the vector ones that this CPU can run.
    fn readers<T: NameIndex>() -> impl Iterator<Item = NameReader<T>> {
        let vectors = [0, 100].into_iter().filter_map(arch::vector_name_reader);
        vectors.chain([NameReader::PORTABLE])
    }

    #[test]
    fn every_reader_gives_the_answers_of_a_plain_map() {
        let mut state = 0x5eed_u64;
        let mut random = |bound: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            (state >> 33) as usize % bound
        };
        // Few kinds of byte and few changes make names that are equal, or nearly.
        let mut name = |longest: usize| {
            let mut name = vec![b'a'; random(longest)];
            for _ in 0..random(4).min(name.len()) {
                let position = random(name.len());
                name[position] = [0, b'b', 0x80, 0xff][random(4)];
            }
            name
        };
        for (longest, reader) in [36, 250]
            .into_iter()
            .flat_map(|n| readers().map(move |r| (n, r)))
        {
            let names: Vec<_> = (0..6000).map(|_| name(longest)).collect();
            let (present, mut census) = (&names[..3000], Census::default());
            present.iter().for_each(|name| census.add(name));
            let mut builder = NameTableBuilder {
                reader,
                ..NameTableBuilder::new(&census).unwrap()
            };
            assert_eq!(builder.short_limit > 0, longest == 36);
            let mut map = BTreeMap::new();
            for (name, value) in present.iter().zip(2..) {
                builder.insert(name, value).unwrap();
                map.entry(name).or_insert(value);
            }
            let table = builder.finish().unwrap();
            for name in &names {
                assert_eq!(table.get(name), *map.get(name).unwrap_or(&0), "{name:?}");
            }
        }
    }

    #[test]
    fn a_name_that_is_left_out_is_not_called_absent() {
        let (names, mut census) = ([[b'a'; 50], [b'b'; 50]], Census::default());
        names.iter().for_each(|name| census.add(name));
        let mut builder = NameTableBuilder::new(&census).unwrap();
        builder.reader = NameReader {
            hash: |_| 0,
            get: |table, name| table.find(name, 0, |other| name == other),
        };
        names
            .iter()
            .for_each(|name| builder.insert(name, 7).unwrap());
        let table = builder.finish().unwrap();
        assert_eq!(names.map(|name| table.get(&name)), [7, NameTable::UNKNOWN]);
    }

    /// Takes any hash, which would otherwise hide a faulty comparison.
    struct OneName(Vec<u8>);

    // SAFETY: the copy has that length and that room.
    unsafe impl NameIndex for OneName {
        fn find(&self, name: &[u8], _: u64, equal: impl FnOnce(&[u8]) -> bool) -> usize {
            equal(&[&self.0[..], &[1; NAME_REACH]].concat()[..name.len()]).into()
        }
    }

    #[test]
    fn every_byte_of_a_name_counts_in_its_hash_and_its_comparison() {
        for NameReader { hash, get } in readers() {
            for length in 1..250 {
                let index = OneName(vec![b'a'; length]);
                assert_eq!(get(&index, &index.0.clone()), 1);
                for position in 0..length {
                    let mut name = index.0.clone();
                    name[position] = b'b';
                    assert_eq!(get(&index, &name), 0, "{position} of {length}");
                    assert_ne!(hash(&name), hash(&index.0), "{position} of {length}");
                }
            }
        }
    }

    #[test]
    fn a_name_may_end_where_readable_memory_does() {
        use crate::memory::Mapping;
        use crate::os::{self, Access};
        let pages = Mapping::anonymous(2 * os::pages::size(), 1, Access::WRITE).unwrap();
        let end = pages.start() + os::pages::size();
        // SAFETY: nothing uses the second page.
        unsafe { pages.protect(end, os::pages::size(), Access::NONE) }.unwrap();
        for (reader, length) in (0..250).flat_map(|length| readers().map(move |r| (r, length))) {
            // SAFETY: the bytes are zeros in the first page.
            let name = unsafe { core::slice::from_raw_parts((end - length) as *const u8, length) };
            assert_eq!((reader.get)(&OneName(vec![0; length]), name), 1);
        }
    }

    /// The CPUs at hand do not fault on a lane that is masked off, and this emulator does.
    #[test]
    #[cfg(target_arch = "x86_64")]
    #[ignore = "needs qemu-user; run by scripts/test"]
    fn a_name_may_end_where_readable_memory_does_under_qemu() {
        let output = std::process::Command::new("qemu-x86_64")
            .args(["-cpu", "max"])
            .arg(std::env::current_exe().unwrap())
            .arg("a_name_may_end_where_readable_memory_does")
            .output()
            .unwrap();
        let text = alloc::string::String::from_utf8_lossy(&output.stdout);
        assert!(text.contains("ok. 1 passed"), "{output:?}");
    }
}

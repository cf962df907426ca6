//! Relocation tables in each encoding: RELA, REL, RELR and Android's packed form.

use super::{LE, Layout, Places, Tables, Vaddr, entries, packed};
use crate::error::{Error, Result};
use crate::memory::Bytes;
use crate::{arch, limits};
use alloc::format;
use object::{LittleEndian, elf};

type Rela = elf::Rela64<LittleEndian>;
type Rel = elf::Rel64<LittleEndian>;

#[derive(Clone, Copy)]
pub struct Relocation {
    pub place: Vaddr,
    pub kind: elf::RelocationType,
    pub symbol: u32,
    /// `None` if the addend is stored at the place.
    pub addend: Option<usize>,
}

impl Relocation {
    #[inline]
    pub(super) fn new(place: u64, info: u64, addend: Option<i64>) -> Self {
        let kind = elf::RelocationType(info as u32);
        Self {
            place: Vaddr(place as usize),
            kind,
            symbol: (info >> 32) as u32,
            addend: match arch::uses_addend(kind) {
                true => addend.map(|addend| addend as usize),
                false => Some(0),
            },
        }
    }
}

/// Takes relocations as they are decoded.
pub trait Sink {
    /// A place that holds its own addend. It is kept apart so that its loop stays tight.
    fn relative(&mut self, place: Vaddr) -> Result<()>;
    /// A whole table, so that the sink can look ahead.
    fn table(&mut self, table: RelaTable<'_>) -> Result<()>;
    fn other(&mut self, relocation: Relocation) -> Result<()>;
}

/// Relocations with addends, which nearly every file uses for nearly all.
#[derive(Clone, Copy)]
pub struct RelaTable<'a>(&'a [Rela]);

impl RelaTable<'_> {
    #[inline(always)]
    pub fn get(self, index: usize) -> Option<Relocation> {
        self.0.get(index).map(from_rela)
    }

    /// Hints that an entry is about to be read.
    #[inline(always)]
    pub fn prefetch(self, index: usize) {
        arch::prefetch(self.0.as_ptr().wrapping_add(index) as usize);
    }
}

#[derive(Default)]
pub struct Relocations {
    relr: Bytes,
    packed_rela: Bytes,
    packed_rel: Bytes,
    packed_limit: usize,
    rela: Bytes,
    rel: Bytes,
    plt: Bytes,
    plt_is_rel: bool,
}

impl Relocations {
    pub fn parse(places: &Places, layout: &Layout, tables: &impl Tables) -> Result<Self> {
        let table = |table: super::Table, field, entry_size| match table.address {
            None if table.size > 0 => Err(Error::invalid(format!(
                "{field} is missing, though its size is given"
            ))),
            _ if !table.size.is_multiple_of(entry_size) => Err(Error::invalid(format!(
                "the size of {field} is not a whole number of entries"
            ))),
            _ => tables.table(table, field),
        };
        // Some linkers count the PLT's relocations as the tail of the main table too.
        let without_plt = |mut main: super::Table| {
            let end = |table: super::Table| table.address.map(|start| start.plus(table.size));
            if end(main) == end(places.plt) {
                main.size = main.size.saturating_sub(places.plt.size);
            }
            main
        };
        let plt_entry = if places.plt_is_rel {
            size_of::<Rel>()
        } else {
            size_of::<Rela>()
        };
        let contents: usize = layout
            .segments
            .iter()
            .map(|segment| segment.file_size)
            .sum();
        Ok(Self {
            packed_limit: contents / limits::BYTES_PER_PACKED_RELOCATION,
            relr: table(places.relr, "DT_RELR", 8)?,
            packed_rela: table(places.packed_rela, "DT_ANDROID_RELA", 1)?,
            packed_rel: table(places.packed_rel, "DT_ANDROID_REL", 1)?,
            rela: table(without_plt(places.rela), "DT_RELA", size_of::<Rela>())?,
            rel: table(without_plt(places.rel), "DT_REL", size_of::<Rel>())?,
            plt: table(places.plt, "DT_JMPREL", plt_entry)?,
            plt_is_rel: places.plt_is_rel,
        })
    }

    /// The table that holds nearly all of them, where they are many.
    pub fn main_table(&self) -> &[u8] {
        &self.rela
    }

    /// Feeds `sink` everything, or all but the PLT's table, and says how many there are in all.
    #[inline]
    pub fn feed(&self, sink: &mut impl Sink, with_plt: bool) -> Result<usize> {
        let plt = if with_plt { &self.plt[..] } else { &[] };
        let (rela_plt, rel_plt) = if self.plt_is_rel {
            (&[][..], plt)
        } else {
            (plt, &[][..])
        };
        let mut count = self.feed_relr(sink)? + self.plt_count();
        count += self.rela.len() / size_of::<Rela>() + self.rel.len() / size_of::<Rel>();
        let mut take = |relocation| {
            count += 1;
            sink.other(relocation)
        };
        packed::decode(&self.packed_rela, true, self.packed_limit, &mut take)?;
        packed::decode(&self.packed_rel, false, self.packed_limit, &mut take)?;
        for (rela, rel) in [(&self.rela[..], &self.rel[..]), (rela_plt, rel_plt)] {
            sink.table(RelaTable(entries(rela)))?;
            (entries(rel).iter()).try_for_each(|entry| sink.other(from_rel(entry)))?;
        }
        Ok(count)
    }

    /// An even word is a place. An odd one is a bitmap of the 63 words that follow.
    fn feed_relr(&self, sink: &mut impl Sink) -> Result<usize> {
        let (mut next, mut count) = (Vaddr(0), 0);
        for word in self
            .relr
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(usize::from_le_bytes)
        {
            let (start, mut bitmap, words) = if word & 1 == 0 {
                (Vaddr(word), 1, 1)
            } else {
                (next, word >> 1, 63)
            };
            while bitmap != 0 {
                sink.relative(start.plus(8 * bitmap.trailing_zeros() as usize))?;
                bitmap &= bitmap - 1;
                count += 1;
            }
            next = start.plus(8 * words);
        }
        Ok(count)
    }

    /// Roughly how many name a symbol. Linkers put those after the relative ones.
    pub fn symbolic_count(&self) -> usize {
        let rela = entries::<Rela>(&self.rela);
        rela.len() - rela.partition_point(|entry| from_rela(entry).kind == arch::RELATIVE)
            + self.rel.len() / size_of::<Rel>()
    }

    pub fn plt_count(&self) -> usize {
        self.plt.len()
            / if self.plt_is_rel {
                size_of::<Rel>()
            } else {
                size_of::<Rela>()
            }
    }

    #[inline]
    pub fn plt_entry(&self, index: usize) -> Option<Relocation> {
        match self.plt_is_rel {
            true => entries(&self.plt).get(index).map(from_rel),
            false => entries(&self.plt).get(index).map(from_rela),
        }
    }

    pub fn plt(&self) -> impl Iterator<Item = Relocation> {
        (0..).map_while(|index| self.plt_entry(index))
    }

    /// A copy of the tables that [`imports`](Self::imports) reads.
    pub fn detach_imports(&self) -> Self {
        Self {
            rela: self.rela.copy(usize::MAX),
            plt: self.plt.copy(usize::MAX),
            plt_is_rel: self.plt_is_rel,
            ..Self::default()
        }
    }

    /// The entries that follow the relative ones in `DT_RELA`, where linkers sort them, and the
    /// PLT's. It finds a module's imports without reading most of its table.
    #[cfg(feature = "std")]
    pub fn imports(&self) -> impl Iterator<Item = Relocation> {
        let sorted_last = entries(&self.rela).iter().rev().map(from_rela);
        sorted_last
            .take_while(|relocation| relocation.kind != arch::RELATIVE)
            .chain(self.plt())
    }
}

#[inline]
fn from_rela(entry: &Rela) -> Relocation {
    Relocation::new(
        entry.r_offset.get(LE),
        entry.r_info.get(LE),
        Some(entry.r_addend.get(LE)),
    )
}

#[inline]
fn from_rel(entry: &Rel) -> Relocation {
    Relocation::new(entry.r_offset.get(LE), entry.r_info.get(LE), None)
}

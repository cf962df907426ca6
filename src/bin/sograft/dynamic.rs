//! An ELF file's dynamic tables, found as a loader finds them.
//!
//! `Elf::parse` will not do: it refuses a file for one name that is not UTF-8, or for damage to
//! section headers, and takes versions from those headers, which a library need not have.

use goblin::container::Ctx;
use goblin::elf::dynamic::*;
use goblin::elf::program_header::{PT_LOAD, ProgramHeader};
use goblin::elf::section_header::*;
use goblin::elf::symver::{VerdefSection, VerneedSection, VersymSection};
use goblin::elf::{Elf, Reloc, RelocSection, Symtab};
use object::Endianness;
use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, GnuHashTable, HashTable};

use crate::file::Parsed;
use crate::text::Text;

/// Entries can share one long name, so a small file could ask for a report of any size.
const NAME_BYTES: usize = 256 << 20;
/// What a name counts for beside its length.
const NAME_OVERHEAD: usize = 32;

pub struct Tables<'a> {
    /// Without section headers and without strings.
    pub elf: Elf<'a>,
    strings: &'a [u8],
}

impl<'a> Tables<'a> {
    pub fn parse(bytes: &'a [u8]) -> Parsed<Tables<'a>> {
        let header = Elf::parse_header(bytes)?;
        let context = Ctx::new(header.container()?, header.endianness()?);
        let mut elf = Elf::lazy_parse(header)?;
        let (offset, count) = (header.e_phoff as usize, header.e_phnum.into());
        elf.program_headers = ProgramHeader::parse(bytes, offset, count, context)?;
        let dynamic = Dynamic::parse(bytes, &elf.program_headers, context)?;
        let mut tables = Tables { elf, strings: &[] };
        let Some(dynamic) = dynamic else {
            return Ok(tables);
        };

        let (info, elf) = (&dynamic.info, &mut tables.elf);
        let strings = bytes.get(info.strtab..).and_then(|it| it.get(..info.strsz));
        let strings = strings.ok_or("DT_STRTAB lies outside the file")?;
        // What follows the last NUL is no name, and each entry that leads there would scan it all.
        let end = strings.iter().rposition(|&byte| byte == 0);
        tables.strings = &strings[..end.map_or(0, |last| last + 1)];
        let relocations = |at, size, rela| RelocSection::parse(bytes, at, size, rela, context);
        elf.dynrelas = relocations(info.rela, info.relasz, true)?;
        elf.dynrels = relocations(info.rel, info.relsz, false)?;
        elf.pltrelocs = relocations(info.jmprel, info.pltrelsz, info.pltrel == DT_RELA)?;

        let hashed = match elf.is_64 {
            true => hashed_symbols::<FileHeader64<Endianness>>(bytes, info, elf.little_endian)?,
            false => hashed_symbols::<FileHeader32<Endianness>>(bytes, info, elf.little_endian)?,
        };
        let used = tables.relocations().map(|it| it.r_sym + 1);
        let count = hashed.or_else(|| used.max()).unwrap_or(0);
        tables.elf.dynsyms = Symtab::parse(bytes, info.symtab, count, context)?;
        tables.elf.dynamic = Some(dynamic);

        let sections = [
            tables.section(SHT_GNU_VERSYM, DT_VERSYM, DT_NULL),
            tables.section(SHT_GNU_VERDEF, DT_VERDEF, DT_VERDEFNUM),
            tables.section(SHT_GNU_VERNEED, DT_VERNEED, DT_VERNEEDNUM),
        ];
        let sections: Vec<_> = sections.into_iter().flatten().collect();
        tables.elf.versym = VersymSection::parse(bytes, &sections, context)?;
        tables.elf.verdef = VerdefSection::parse(bytes, &sections, context)?;
        tables.elf.verneed = VerneedSection::parse(bytes, &sections, context)?;
        (tables.room_for_names())
            .ok_or_else(|| format!("its names, with repeats, exceed {NAME_BYTES} bytes"))?;
        Ok(tables)
    }

    /// What is left of the limit after every name that a report may hold.
    fn room_for_names(&self) -> Option<usize> {
        let elf = &self.elf;
        let mut room = NAME_BYTES;
        let mut charge = |offset: usize, extra: usize| {
            let length = self.string(offset).len();
            room = room.checked_sub(length + NAME_OVERHEAD + extra)?;
            Some(length)
        };
        for tag in [DT_SONAME, DT_NEEDED, DT_RPATH, DT_RUNPATH] {
            self.values(tag)
                .try_for_each(|at| charge(at as usize, 0).map(drop))?;
        }
        for file in elf.verneed.iter().flatten() {
            charge(file.vn_file, 0)?;
            file.iter()
                .try_for_each(|it| charge(it.vna_name, 0).map(drop))?;
        }
        let mut longest_version = 0;
        for version in elf.verdef.iter().flatten() {
            let name = version.iter().next().map_or(0, |it| it.vda_name);
            longest_version = charge(name, 0)?.max(longest_version);
        }
        for symbol in &elf.dynsyms {
            charge(symbol.st_name, longest_version)?;
        }
        Some(room)
    }

    /// The value of the first dynamic entry with this tag.
    pub fn value(&self, tag: u64) -> Option<u64> {
        self.values(tag).next()
    }

    /// The names that the dynamic entries with this tag give.
    pub fn names(&self, tag: u64) -> impl Iterator<Item = Text> {
        self.values(tag).map(|at| self.string(at as usize).into())
    }

    pub fn symbol_names(&self) -> impl Iterator<Item = &'a [u8]> {
        self.elf.dynsyms.iter().map(|it| self.string(it.st_name))
    }

    pub fn relocations(&self) -> impl Iterator<Item = Reloc> {
        let elf = &self.elf;
        let tables = [&elf.dynrelas, &elf.dynrels, &elf.pltrelocs];
        tables.into_iter().flatten()
    }

    /// Empty if `offset` does not lead to a string.
    pub fn string(&self, offset: usize) -> &'a [u8] {
        let rest = self.strings.get(offset..).unwrap_or_default();
        std::ffi::CStr::from_bytes_until_nul(rest).map_or(&[], |it| it.to_bytes())
    }

    fn values(&self, tag: u64) -> impl Iterator<Item = u64> {
        let entries = self.elf.dynamic.iter().flat_map(|it| &it.dyns);
        entries.filter_map(move |it| (it.d_tag == tag).then_some(it.d_val))
    }

    /// A header for a version table, which goblin wants.
    fn section(&self, sh_type: u32, address_tag: u64, count_tag: u64) -> Option<SectionHeader> {
        let address = self.value(address_tag)?;
        let headers = self.elf.program_headers.iter();
        headers.filter(|it| it.p_type == PT_LOAD).find_map(|load| {
            let skipped = address.checked_sub(load.p_vaddr)?;
            Some(SectionHeader {
                sh_type,
                sh_offset: load.p_offset.checked_add(skipped)?,
                sh_size: load.p_filesz.checked_sub(skipped).filter(|&it| it > 0)?,
                sh_info: self.value(count_tag).unwrap_or(0) as u32,
                ..SectionHeader::default()
            })
        })
    }
}

/// The length of the symbol table, which only a hash table that is not empty tells.
fn hashed_symbols<H: FileHeader<Endian = Endianness>>(
    bytes: &[u8],
    info: &DynamicInfo,
    is_little_endian: bool,
) -> Parsed<Option<usize>> {
    let order = match is_little_endian {
        true => Endianness::Little,
        false => Endianness::Big,
    };
    let from = |offset: u64| bytes.get(offset as usize..).unwrap_or_default();
    let length = match (info.gnu_hash, info.hash) {
        (Some(at), _) => GnuHashTable::<H>::parse(order, from(at))?.symbol_table_length(order),
        (_, Some(at)) => Some(HashTable::<H>::parse(order, from(at))?.symbol_table_length()),
        _ => None,
    };
    Ok(length.map(|length| length as usize))
}

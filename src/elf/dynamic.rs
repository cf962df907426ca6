//! The dynamic section.

use super::{LE, Vaddr, bad_string, entries, string};
use crate::error::{Error, Result};
use crate::limits;
use crate::memory::Bytes;
use alloc::{format, vec::Vec};
use object::{LittleEndian, elf};

pub type Entry = elf::Dyn64<LittleEndian>;

/// Our own tag, for a library made of an object file. Its imports have never met their providers,
/// so one without a version means the default version, and not the oldest.
pub const DT_DEFAULT_VERSIONS: elf::DynamicTag = elf::DynamicTag(0x6073_6772);

/// A pair of entries that give a table's address and its size in bytes.
#[derive(Clone, Copy, Default)]
pub struct Table {
    pub address: Option<Vaddr>,
    pub size: usize,
}

/// A library that this one names.
pub struct Dependency {
    pub name: Bytes,
    /// From `DT_FILTER` or `DT_AUXILIARY`: its definitions come before this library's.
    pub is_filtee: bool,
    /// From `DT_AUXILIARY`: it may be absent.
    pub is_optional: bool,
}

/// Where the tables are. It is needed only until they have been parsed.
#[derive(Default)]
pub struct Places {
    pub strings: Table,
    pub symbols: Option<Vaddr>,
    pub gnu_hash: Option<Vaddr>,
    pub sysv_hash: Option<Vaddr>,
    pub version_symbols: Option<Vaddr>,
    pub version_definitions: Option<Vaddr>,
    /// `DT_VERDEFNUM`, which is only a hint.
    pub version_count: usize,
    pub version_needs: Option<Vaddr>,
    pub wants_default_versions: bool,
    pub rela: Table,
    pub rel: Table,
    pub relr: Table,
    pub packed_rela: Table,
    pub packed_rel: Table,
    pub plt: Table,
    pub plt_is_rel: bool,
}

#[derive(Default)]
pub struct Dynamic {
    pub soname: Option<Vec<u8>>,
    pub dependencies: Vec<Dependency>,
    pub rpath: Option<Bytes>,
    pub runpath: Option<Bytes>,
    pub plt_got: Option<Vaddr>,
    pub init: Option<Vaddr>,
    pub fini: Option<Vaddr>,
    pub init_array: Table,
    pub fini_array: Table,
    /// The run-time address that the system loader left in `DT_DEBUG`.
    pub debug: usize,
    pub flags: elf::DynamicFlags,
    pub flags_1: elf::DynamicFlags1,
}

fn values(section: &[u8]) -> impl Iterator<Item = (elf::DynamicTag, usize)> {
    let all = entries::<Entry>(section).iter();
    all.map(|entry| (entry.d_tag.get(LE), entry.d_val.get(LE) as usize))
        .take_while(|&(tag, _)| tag != elf::DT_NULL)
}

impl Dynamic {
    /// The most bytes of a section that [`parse`](Self::parse) needs to see.
    pub const MAX_SIZE: usize = (limits::DYNAMIC_ENTRIES + 1) * size_of::<Entry>();

    /// Reads the entries that are numbers. `address` turns a value into a link-time address.
    pub fn parse(section: &[u8], address: impl Fn(usize) -> Vaddr) -> Result<(Self, Places)> {
        let (mut this, mut places, mut needed) = (Self::default(), Places::default(), 0);
        for (index, (tag, value)) in values(section).enumerate() {
            if index == limits::DYNAMIC_ENTRIES {
                return Err(Error::limit(
                    "the number of PT_DYNAMIC entries",
                    limits::DYNAMIC_ENTRIES,
                ));
            }
            let place = Some(address(value));
            match tag {
                elf::DT_NEEDED => needed += 1,
                elf::DT_STRTAB => places.strings.address = place,
                elf::DT_STRSZ => places.strings.size = value,
                elf::DT_SYMTAB => places.symbols = place,
                elf::DT_GNU_HASH => places.gnu_hash = place,
                elf::DT_HASH => places.sysv_hash = place,
                elf::DT_VERSYM => places.version_symbols = place,
                elf::DT_VERDEF => places.version_definitions = place,
                elf::DT_VERDEFNUM => places.version_count = value,
                elf::DT_VERNEED => places.version_needs = place,
                DT_DEFAULT_VERSIONS => places.wants_default_versions = true,
                elf::DT_RELA => places.rela.address = place,
                elf::DT_RELASZ => places.rela.size = value,
                elf::DT_REL => places.rel.address = place,
                elf::DT_RELSZ => places.rel.size = value,
                elf::DT_RELR | elf::DT_ANDROID_RELR => places.relr.address = place,
                elf::DT_RELRSZ | elf::DT_ANDROID_RELRSZ => places.relr.size = value,
                elf::DT_ANDROID_RELA => places.packed_rela.address = place,
                elf::DT_ANDROID_RELASZ => places.packed_rela.size = value,
                elf::DT_ANDROID_REL => places.packed_rel.address = place,
                elf::DT_ANDROID_RELSZ => places.packed_rel.size = value,
                elf::DT_JMPREL => places.plt.address = place,
                elf::DT_PLTRELSZ => places.plt.size = value,
                elf::DT_PLTREL => places.plt_is_rel = value == elf::DT_REL.0 as usize,
                elf::DT_PLTGOT => this.plt_got = place,
                elf::DT_INIT => this.init = place,
                elf::DT_FINI => this.fini = place,
                elf::DT_INIT_ARRAY => this.init_array.address = place,
                elf::DT_INIT_ARRAYSZ => this.init_array.size = value,
                elf::DT_FINI_ARRAY => this.fini_array.address = place,
                elf::DT_FINI_ARRAYSZ => this.fini_array.size = value,
                elf::DT_DEBUG => this.debug = value,
                elf::DT_FLAGS => this.flags.0 |= value as u64,
                elf::DT_FLAGS_1 => this.flags_1.0 |= value as u64,
                elf::DT_TEXTREL => this.flags.0 |= elf::DF_TEXTREL.0,
                elf::DT_SYMBOLIC => this.flags.0 |= elf::DF_SYMBOLIC.0,
                elf::DT_BIND_NOW => this.flags.0 |= elf::DF_BIND_NOW.0,
                elf::DT_SYMENT => entry_size("DT_SYMENT", value, 24)?,
                elf::DT_RELAENT => entry_size("DT_RELAENT", value, 24)?,
                elf::DT_RELENT => entry_size("DT_RELENT", value, 16)?,
                elf::DT_RELRENT => entry_size("DT_RELRENT", value, 8)?,
                _ => {}
            }
        }
        this.dependencies.reserve_exact(needed);
        Ok((this, places))
    }

    /// Reads the entries that are strings. It is a step of its own because `DT_TEXTREL` decides
    /// how tables may be viewed.
    pub fn read_names(&mut self, section: &[u8], strings: &Bytes) -> Result<()> {
        for (tag, offset) in values(section) {
            let name = |field, limit| {
                let length = string(strings, offset, limit).map(<[u8]>::len);
                length
                    .and_then(|length| strings.skip(offset)?.take(length))
                    .ok_or_else(|| bad_string(field, limit))
            };
            match tag {
                elf::DT_SONAME => {
                    self.soname = Some(name("DT_SONAME", limits::PATH_LENGTH)?.to_vec())
                }
                elf::DT_RPATH => self.rpath = Some(name("DT_RPATH", limits::NAME_LENGTH)?),
                elf::DT_RUNPATH => self.runpath = Some(name("DT_RUNPATH", limits::NAME_LENGTH)?),
                elf::DT_NEEDED | elf::DT_FILTER | elf::DT_AUXILIARY => {
                    self.dependencies.push(Dependency {
                        name: name("DT_NEEDED", limits::PATH_LENGTH)?,
                        is_filtee: tag != elf::DT_NEEDED,
                        is_optional: tag == elf::DT_AUXILIARY,
                    })
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Copies its names, so that it needs the module's memory no more.
    pub fn detach(&mut self) {
        let names = self.dependencies.iter_mut().map(|it| &mut it.name);
        for name in names.chain(&mut self.rpath).chain(&mut self.runpath) {
            *name = name.copy(usize::MAX);
        }
    }

    /// The start of every table that linking may read.
    pub fn table_starts(section: &[u8]) -> impl Iterator<Item = Vaddr> {
        use elf::{DT_FINI_ARRAY, DT_GNU_HASH, DT_HASH, DT_INIT_ARRAY, DT_VERDEF, DT_VERNEED};
        let places = Self::parse(section, Vaddr)
            .map(|(_, places)| places)
            .unwrap_or_default();
        let Places {
            strings,
            rela,
            rel,
            relr,
            packed_rela,
            packed_rel,
            plt,
            ..
        } = places;
        let sized = [strings, rela, rel, relr, packed_rela, packed_rel, plt].map(|it| it.address);
        let others = values(section).filter_map(|(tag, value)| {
            let tags = [
                DT_GNU_HASH,
                DT_HASH,
                DT_VERDEF,
                DT_VERNEED,
                DT_INIT_ARRAY,
                DT_FINI_ARRAY,
            ];
            tags.contains(&tag).then_some(Vaddr(value))
        });
        let symbols = [places.symbols, places.version_symbols];
        sized.into_iter().chain(symbols).flatten().chain(others)
    }

    /// The offset of each value that glibc turns into a run-time address. Code that reads a
    /// `link_map`'s `l_ld` expects that.
    pub fn rebased_values(section: &[u8]) -> impl Iterator<Item = usize> {
        use elf::{
            DT_GNU_HASH, DT_HASH, DT_JMPREL, DT_PLTGOT, DT_RELA, DT_RELR, DT_STRTAB, DT_SYMTAB,
            DT_VERSYM,
        };
        values(section).enumerate().filter_map(|(index, (tag, _))| {
            matches!(
                tag,
                DT_HASH
                    | DT_GNU_HASH
                    | DT_PLTGOT
                    | DT_STRTAB
                    | DT_SYMTAB
                    | DT_RELA
                    | DT_RELR
                    | DT_JMPREL
                    | DT_VERSYM
            )
            .then_some(index * size_of::<Entry>() + 8)
        })
    }

    pub fn has_text_relocations(&self) -> bool {
        self.flags.contains(elf::DF_TEXTREL)
    }

    pub fn binds_now(&self) -> bool {
        self.flags.contains(elf::DF_BIND_NOW) || self.flags_1.contains(elf::DF_1_NOW)
    }
}

fn entry_size(field: &str, value: usize, expected: usize) -> Result<()> {
    if value == expected {
        Ok(())
    } else {
        Err(Error::invalid(format!(
            "{field} is {value}, not {expected}"
        )))
    }
}

//! What a shared library offers to a program that is linked against it.

use std::collections::BTreeMap;

use goblin::elf::dynamic::{DF_1_PIE, DT_FLAGS_1, DT_SONAME};
use goblin::elf::header::{ET_DYN, machine_to_str};
use goblin::elf::program_header::PT_LOAD;
use goblin::elf::section_header::SHN_ABS;
use goblin::elf::sym::*;

use super::cpu::{CPUS, Cpu};
use super::plain_word;
use crate::dynamic::Tables;
use crate::file::Parsed;
use crate::inspect::elf::definitions;
use crate::text::Text;

/// A first call needs these, so a stub for one would call itself without end.
const NEEDED_TO_OPEN: &str =
    "malloc calloc realloc free dlopen dlsym dlvsym dlerror dprintf _exit __errno_location";

/// Many members repeat the library's name. No longer path can be opened.
const LONGEST_NAME: usize = 4095;

/// Every program has its own, and older linkers let a library export them too.
const MADE_BY_LINKERS: &str = "_init _fini etext _etext __etext";

pub struct Interface {
    pub cpu: &'static Cpu,
    /// What a linker would record as `DT_NEEDED`: the SONAME, or else the name that it was given.
    pub needed_as: Text,
    pub symbols: BTreeMap<Text, Offer>,
}

pub enum Offer {
    /// With the version that a linker would bind it to.
    Function(Option<Text>),
    /// A function that relies on more registers than a stub keeps.
    SpecialFunction,
    Variable,
    ThreadLocal,
}

impl Interface {
    pub fn read(bytes: &[u8], given_name: &[u8]) -> Parsed<Interface> {
        let tables = Tables::parse(bytes)?;
        let cpu = cpu_of(&tables)?;
        let is_program = tables.value(DT_FLAGS_1).unwrap_or(0) & DF_1_PIE != 0;
        if tables.elf.header.e_type != ET_DYN || is_program {
            return Err("it is not a shared library".into());
        }
        let needed_as = (tables.names(DT_SONAME).next()).unwrap_or_else(|| given_name.into());
        if needed_as.as_bytes().len() > LONGEST_NAME {
            return Err(format!("its SONAME exceeds the limit of {LONGEST_NAME} bytes").into());
        }

        let is_one_of =
            |names: &str, name: &Text| names.split(' ').any(|it| it.as_bytes() == name.as_bytes());
        let mut symbols = BTreeMap::new();
        for (symbol, export) in definitions(&tables) {
            if export.hidden || is_one_of(MADE_BY_LINKERS, &export.name) {
                continue;
            }
            if is_one_of(NEEDED_TO_OPEN, &export.name) {
                let name = export.name;
                return Err(format!("it defines {name}, which is needed to open it").into());
            }
            let offer = match symbol.st_type() {
                STT_OBJECT | STT_COMMON => Offer::Variable,
                STT_TLS => Offer::ThreadLocal,
                // Assembly may leave a function without a type. So are markers such as `_end`.
                STT_NOTYPE if !is_in_code(&tables, &symbol) => continue,
                _ if symbol.st_other & cpu.special_convention != 0 => Offer::SpecialFunction,
                _ => Offer::Function(export.version),
            };
            symbols.insert(export.name, offer);
        }
        Ok(Interface {
            cpu,
            needed_as,
            symbols,
        })
    }

    /// For `libz.so.1`, these are `z` and `1`.
    pub fn name_and_version(&self) -> Parsed<(&str, &str)> {
        let file_name = self.needed_as.as_path().file_name().unwrap_or_default();
        let file_name = file_name.to_str().unwrap_or_default();
        let rest = file_name.strip_prefix("lib").unwrap_or(file_name);
        let (name, version) = (rest.split_once(".so."))
            .unwrap_or_else(|| (rest.strip_suffix(".so").unwrap_or(rest), "0"));
        for word in [name, version] {
            plain_word(word).map_err(|rule| format!("its name is {}; {rule}", self.needed_as))?;
        }
        Ok((name, version))
    }
}

fn cpu_of(tables: &Tables<'_>) -> Parsed<&'static Cpu> {
    let elf = &tables.elf;
    if !elf.is_64 || !elf.little_endian {
        return Err("it is not 64-bit little-endian ELF".into());
    }
    let machine = elf.header.e_machine;
    let cpu = CPUS.iter().find(|cpu| cpu.machine == machine);
    cpu.ok_or_else(|| format!("there are no stubs for {}", machine_to_str(machine)).into())
}

fn is_in_code(tables: &Tables<'_>, symbol: &Sym) -> bool {
    let mut segments = tables.elf.program_headers.iter();
    symbol.st_shndx != SHN_ABS as usize
        && segments.any(|segment| {
            let offset = symbol.st_value.wrapping_sub(segment.p_vaddr);
            segment.p_type == PT_LOAD && segment.is_executable() && offset < segment.p_memsz
        })
}

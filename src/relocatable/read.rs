//! From an object file's bytes to its sections, symbols and relocations, all checked.
//!
//! Groups need no reading: with one file there is only one copy of each, and it is kept.

use super::model::{Class, NO_PRIORITY, Object, Place, Section, Symbol};
use super::rule::Cpu;
use crate::error::{Error, ErrorKind, Result, Text};
use crate::limits;
use alloc::{format, vec, vec::Vec};
use core::{cell::Cell, ffi::CStr};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, Rela64, SectionHeader64, Sym64};
use object::pod::{self, Pod};

type Header = SectionHeader64<LE>;

struct Reader<'a> {
    file: &'a [u8],
    headers: &'a [Header],
    /// Sections and names may overlap, so what is taken of each is counted.
    contents_left: Cell<usize>,
    names_left: Cell<usize>,
}

pub fn object<'a>(file: &'a [u8], cpu: &'static Cpu) -> Result<Object<'a>> {
    let (reader, names) = Reader::new(file)?;
    let mut object = Object {
        cpu,
        sections: vec![Section::zeros(Class::Sealed, 0, 16)],
        symbols: Vec::new(),
        got: 0,
        executable_stack: false,
    };
    // The index in `object` of each section of the file.
    let mut loaded = Vec::new();
    for header in reader.headers {
        let name = reader.name(names, header.sh_name.get(LE), "sh_name")?;
        let flags = header.sh_flags.get(LE);
        object.executable_stack |= name == b".note.GNU-stack" && flags.contains(elf::SHF_EXECINSTR);
        loaded.push(match flags.contains(elf::SHF_ALLOC) {
            true => Some(object.add_section(reader.section(header, name)?)),
            false => None,
        });
    }
    reader.symbols(&mut object, &loaded)?;
    for header in reader.headers {
        let target = || *loaded.get(header.sh_info.get(LE) as usize)?;
        if let Some(target) = target() {
            reader.relocations(header, &mut object, target)?;
        }
    }
    object.sections.iter_mut().try_for_each(convert_old_list)?;
    Ok(object)
}

fn unsupported(cause: impl Into<alloc::string::String>) -> Error {
    Error::new(ErrorKind::Unsupported, cause).note("link it with -shared")
}

fn bad_section(name: &[u8], fault: &str) -> Error {
    Error::invalid(format!("section {}: {fault}", Text(name)))
}

fn alignment(align: u64, field: &str) -> Result<usize> {
    match align.max(1) as usize {
        align if align > limits::ALIGNMENT => Err(Error::limit(field, limits::ALIGNMENT)),
        align if align.is_power_of_two() => Ok(align),
        _ => Err(Error::invalid(format!("{field} is not a power of two"))),
    }
}

/// What follows `stem` in the name of a section, if that is `stem` or `stem.SUFFIX`.
fn suffix<'a>(name: &'a [u8], stem: &str) -> Option<&'a [u8]> {
    let rest = name.strip_prefix(stem.as_bytes())?;
    rest.strip_prefix(b".").or(rest.is_empty().then_some(rest))
}

/// `.ctors` and `.dtors` run in the opposite order to the arrays that have replaced them.
fn is_old_list(name: &[u8]) -> bool {
    suffix(name, ".ctors").or(suffix(name, ".dtors")).is_some()
}

fn convert_old_list(section: &mut Section<'_>) -> Result<()> {
    if !is_old_list(section.name) {
        return Ok(());
    }
    for relocation in &mut section.relocations {
        relocation.offset = (section.size.checked_sub(relocation.offset + 8))
            .ok_or_else(|| bad_section(section.name, "it is not a list of addresses"))?;
    }
    Ok(())
}

fn priority(name: &[u8]) -> u32 {
    let digits = name.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
    let number = str::from_utf8(digits).ok().and_then(|it| it.parse().ok());
    number.map_or(NO_PRIORITY, |number: u16| {
        u32::from(if is_old_list(name) { !number } else { number })
    })
}

fn class(header: &Header, name: &[u8]) -> Result<Class> {
    let (kind, has) = (header.sh_type.get(LE), |flag| {
        header.sh_flags.get(LE).contains(flag)
    });
    let is = |stem| suffix(name, stem).is_some();
    if kind == elf::SHT_PREINIT_ARRAY || name == b".init" || name == b".fini" {
        let cause = format!("section {} needs a program's start files", Text(name));
        return Err(Error::new(ErrorKind::Unsupported, cause));
    }
    if has(elf::SHF_COMPRESSED) || has(elf::SHF_WRITE) && has(elf::SHF_EXECINSTR) {
        let what = "is compressed, or is both writable and executable";
        return Err(unsupported(format!("section {} {what}", Text(name))));
    }
    Ok(match kind {
        elf::SHT_NOBITS if has(elf::SHF_TLS) => Class::ThreadZeros,
        elf::SHT_NOBITS => Class::Zeros,
        _ if has(elf::SHF_TLS) => Class::ThreadData,
        _ if kind == elf::SHT_INIT_ARRAY || is(".init_array") || is(".ctors") => {
            Class::Constructors
        }
        _ if kind == elf::SHT_FINI_ARRAY || is(".fini_array") || is(".dtors") => Class::Destructors,
        _ if has(elf::SHF_EXECINSTR) => Class::Code,
        _ if !has(elf::SHF_WRITE) => Class::Constants,
        _ if is(".data.rel.ro") => Class::Sealed,
        _ => Class::Data,
    })
}

impl<'a> Reader<'a> {
    /// Also gives the table of the sections' names.
    fn new(file: &'a [u8]) -> Result<(Self, &'a [u8])> {
        let truncated = || {
            Error::invalid(format!(
                "the file is truncated: it has {} bytes, and e_shoff puts the section headers \
                 past them",
                file.len()
            ))
        };
        let (header, _) = pod::from_bytes::<FileHeader64<LE>>(file).map_err(|()| truncated())?;
        if usize::from(header.e_shentsize.get(LE)) != size_of::<Header>() {
            let cause = "e_shentsize is not the size of a section header";
            return Err(Error::invalid(cause));
        }
        let table = (file.get(header.e_shoff.get(LE) as usize..)).ok_or_else(truncated)?;
        // Numbers that the file's header has no room for are in the first section's.
        let (first, _) = pod::from_bytes::<Header>(table).map_err(|()| truncated())?;
        let count = match header.e_shnum.get(LE) {
            0 => first.sh_size.get(LE) as usize,
            count => count.into(),
        };
        let names = match header.e_shstrndx.get(LE) {
            elf::SHN_XINDEX => first.sh_link.get(LE),
            index => index.0.into(),
        };
        let (headers, _) = pod::slice_from_bytes(table, count).map_err(|()| truncated())?;
        let reader = Self {
            file,
            headers,
            // The names of sections and of symbols may share one table.
            contents_left: Cell::new(2 * file.len()),
            names_left: Cell::new(limits::STRING_TABLE_REPEATS * file.len()),
        };
        let names = reader.strings(names, "e_shstrndx")?;
        Ok((reader, names))
    }

    fn contents(&self, header: &Header) -> Result<&'a [u8]> {
        let rest = self.file.get(header.sh_offset.get(LE) as usize..);
        let contents = rest.and_then(|rest| rest.get(..header.sh_size.get(LE) as usize));
        let contents = contents
            .ok_or_else(|| Error::invalid("sh_offset + sh_size of a section is past the file"))?;
        let left = self.contents_left.get().checked_sub(contents.len());
        let repeats = || Error::invalid("its sections repeat the file's contents more than twice");
        self.contents_left.set(left.ok_or_else(repeats)?);
        Ok(contents)
    }

    fn entries<T: Pod>(&self, header: &Header) -> Result<&'a [T]> {
        pod::slice_from_all_bytes(self.contents(header)?)
            .map_err(|()| Error::invalid("sh_size of a table is not a whole number of entries"))
    }

    fn strings(&self, index: u32, field: &str) -> Result<&'a [u8]> {
        match self.headers.get(index as usize) {
            Some(header) if header.sh_type.get(LE) == elf::SHT_STRTAB => self.contents(header),
            _ => Err(Error::invalid(format!("{field} names no string table"))),
        }
    }

    fn name(&self, strings: &'a [u8], offset: u32, field: &str) -> Result<&'a [u8]> {
        let rest = strings.get(offset as usize..).unwrap_or_default();
        let rest = &rest[..rest.len().min(limits::NAME_LENGTH + 1)];
        let name = CStr::from_bytes_until_nul(rest).map_err(|_| {
            Error::invalid(format!(
                "{field} is outside its string table, unterminated or longer than the limit of \
                 {} bytes",
                limits::NAME_LENGTH
            ))
        })?;
        let left = self.names_left.get().checked_sub(name.count_bytes());
        self.names_left.set(left.ok_or_else(|| {
            let what = "the size of its names, in multiples of the file's,";
            Error::limit(what, limits::STRING_TABLE_REPEATS)
        })?);
        Ok(name.to_bytes())
    }

    fn section(&self, header: &Header, name: &'a [u8]) -> Result<Section<'a>> {
        let (class, size) = (class(header, name)?, header.sh_size.get(LE) as usize);
        let align = alignment(header.sh_addralign.get(LE), "sh_addralign")?;
        let mut section = Section::zeros(class, size, align);
        section.name = name;
        if !matches!(class, Class::Zeros | Class::ThreadZeros) {
            section.contents = self.contents(header)?.into();
        }
        if matches!(class, Class::Constructors | Class::Destructors) {
            if size % 8 != 0 {
                return Err(bad_section(name, "it is not a list of addresses"));
            }
            (section.priority, section.align) = (priority(name), 8);
        }
        Ok(section)
    }

    fn symbols(&self, object: &mut Object<'a>, loaded: &[Option<usize>]) -> Result<()> {
        let find = |kind| self.headers.iter().find(|it| it.sh_type.get(LE) == kind);
        let Some(header) = find(elf::SHT_SYMTAB) else {
            return Ok(());
        };
        let strings = self.strings(header.sh_link.get(LE), "sh_link of SHT_SYMTAB")?;
        let wide = find(elf::SHT_SYMTAB_SHNDX).map(|header| self.contents(header));
        let wide = wide.transpose()?.unwrap_or_default().as_chunks().0;
        for (index, entry) in self.entries::<Sym64<LE>>(header)?.iter().enumerate() {
            let (value, size) = (entry.st_value.get(LE), entry.st_size.get(LE));
            let in_section = |section: Option<u32>| match loaded.get(section? as usize)? {
                Some(section) => Some(Place::In(*section, value as usize)),
                None => Some(Place::Dropped),
            };
            let place = match entry.st_shndx.get(LE) {
                elf::SHN_UNDEF if entry.st_bind() == elf::STB_LOCAL => Some(Place::Absolute(0)),
                elf::SHN_UNDEF => Some(Place::Undefined),
                elf::SHN_ABS => Some(Place::Absolute(value as usize)),
                elf::SHN_XINDEX => in_section(wide.get(index).copied().map(u32::from_le_bytes)),
                kind if kind == elf::SHN_COMMON || Some(kind) == object.cpu.large_common => {
                    let class = match entry.st_type() {
                        elf::STT_TLS => Class::ThreadZeros,
                        _ => Class::Zeros,
                    };
                    let align = alignment(value, "st_value of a common symbol")?;
                    let section = Section::zeros(class, size as usize, align);
                    Some(Place::In(object.add_section(section), 0))
                }
                section => in_section(Some(section.0.into())),
            };
            let place = place.ok_or_else(|| {
                Error::invalid(format!("st_shndx of symbol {index} names no section"))
            })?;
            let name = self.name(strings, entry.st_name.get(LE), "st_name")?;
            if name == b"__gnu_lto_slim" {
                let cause = "it holds no machine code, since it was built with -flto";
                return Err(unsupported(cause));
            }
            object.add_symbol(symbol(entry, name, place));
        }
        Ok(())
    }

    /// Reads a section, if it holds relocations for the one at `target`.
    fn relocations(&self, header: &Header, object: &mut Object<'a>, target: usize) -> Result<()> {
        let section = &mut object.sections[target];
        match header.sh_type.get(LE) {
            elf::SHT_RELA => {}
            elf::SHT_REL | elf::SHT_CREL => {
                return Err(unsupported("its relocations are not in SHT_RELA form"));
            }
            _ => return Ok(()),
        }
        for entry in self.entries::<Rela64<LE>>(header)? {
            let (kind, symbol) = (entry.r_type(LE, false), entry.r_sym(LE, false) as usize);
            let offset = entry.r_offset.get(LE) as usize;
            let rule = (object.cpu.rule)(kind).ok_or_else(|| {
                let name = Text(section.name);
                let cause = format!("section {name}: relocation type {} is not known", kind.0);
                Error::new(ErrorKind::Unsupported, cause)
                    .note("rebuild it with -fPIC and the default code model, or link it")
            })?;
            let Some(rule) = rule else { continue };
            if offset.saturating_add(rule.2.size()) > section.contents.len() {
                let fault = "r_offset of a relocation is outside it";
                return Err(bad_section(section.name, fault));
            }
            if symbol >= object.symbols.len() {
                let fault = "r_info of a relocation names no symbol";
                return Err(bad_section(section.name, fault));
            }
            let addend = entry.r_addend.get(LE);
            section.relocations.push(rule.at(offset, symbol, addend));
        }
        Ok(())
    }
}

/// `.symver` leaves `NAME@VERSION`, or `NAME@@VERSION` for a default definition.
fn symbol<'a>(entry: &Sym64<LE>, name: &'a [u8], place: Place) -> Symbol<'a> {
    let mut parts = name.splitn(2, |&byte| byte == b'@');
    let (name, version) = (parts.next().unwrap_or_default(), parts.next());
    let is_exported = entry.st_bind() != elf::STB_LOCAL
        && matches!(entry.st_visibility(), elf::STV_DEFAULT | elf::STV_PROTECTED)
        && place != Place::Dropped
        && version.is_none_or(|version| version.starts_with(b"@"));
    Symbol {
        name,
        version: version.filter(|_| place == Place::Undefined),
        place,
        size: entry.st_size.get(LE),
        info: entry.st_info,
        other: entry.st_other,
        is_dynamic: is_exported || place == Place::Undefined,
        dynamic_index: 0,
    }
}

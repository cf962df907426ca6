//! An object file as the linker's steps see and extend it. Every index in it is valid.

use super::rule::{Code, Cpu, Relocation};
use alloc::{borrow::Cow, vec::Vec};
use object::elf::{self, SymbolInfo, SymbolOther};

pub struct Object<'a> {
    pub cpu: &'static Cpu,
    /// Only those that take up memory.
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
    /// The GOT's index among the sections.
    pub got: usize,
    pub executable_stack: bool,
}

/// In the order that they have in memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Constants,
    Code,
    ThreadData,
    ThreadZeros,
    Constructors,
    Destructors,
    /// Read-only once it is relocated.
    Sealed,
    Data,
    Zeros,
}

impl Class {
    pub fn is_thread_local(self) -> bool {
        matches!(self, Self::ThreadData | Self::ThreadZeros)
    }

    pub fn is_writable(self) -> bool {
        self > Self::Code
    }
}

/// Of constructors and destructors that state none. It is after all that do.
pub const NO_PRIORITY: u32 = 1 << 17;

pub struct Section<'a> {
    pub name: &'a [u8],
    pub class: Class,
    pub priority: u32,
    /// Zeros follow, up to the size.
    pub contents: Cow<'a, [u8]>,
    pub size: usize,
    pub align: usize,
    pub relocations: Vec<Relocation>,
    /// Set by the layout.
    pub address: usize,
}

impl Section<'_> {
    pub fn zeros(class: Class, size: usize, align: usize) -> Self {
        Self {
            name: b"",
            class,
            priority: NO_PRIORITY,
            contents: Cow::default(),
            size,
            align,
            relocations: Vec::new(),
            address: 0,
        }
    }

    /// Whether its name is an identifier of C, for which `__start_` and `__stop_` symbols exist.
    pub fn is_a_set(&self) -> bool {
        let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        !self.name.is_empty() && self.name.iter().all(is_allowed)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Undefined,
    Absolute(usize),
    /// A section and an offset.
    In(usize, usize),
    /// The start of the TLS block.
    TlsBlock,
    /// In a section that is not loaded.
    Dropped,
}

pub struct Symbol<'a> {
    pub name: &'a [u8],
    /// The version that an import asks for.
    pub version: Option<&'a [u8]>,
    pub place: Place,
    pub size: u64,
    pub info: SymbolInfo,
    pub other: SymbolOther,
    /// Whether it is imported or exported.
    pub is_dynamic: bool,
    /// Its index among the dynamic symbols, once there is a table of them.
    pub dynamic_index: u32,
}

impl Symbol<'_> {
    pub fn local(place: Place) -> Self {
        Self {
            name: b"",
            version: None,
            place,
            size: 0,
            info: SymbolInfo::new(elf::STB_LOCAL, elf::STT_NOTYPE),
            other: SymbolOther(0),
            is_dynamic: false,
            dynamic_index: 0,
        }
    }

    pub fn is_import(&self) -> bool {
        self.place == Place::Undefined
    }

    pub fn has_default_visibility(&self) -> bool {
        self.other.0 & 3 == 0
    }

    /// Whether the loader chooses its definition, as it would in a shared object.
    pub fn is_preemptible(&self) -> bool {
        self.is_import() || self.is_dynamic && self.has_default_visibility()
    }

    pub fn is_ifunc(&self) -> bool {
        self.info.st_type() == elf::STT_GNU_IFUNC && !self.is_import()
    }
}

impl<'a> Object<'a> {
    pub fn add_section(&mut self, section: Section<'a>) -> usize {
        self.sections.push(section);
        self.sections.len() - 1
    }

    pub fn add_symbol(&mut self, symbol: Symbol<'a>) -> usize {
        self.symbols.push(symbol);
        self.symbols.len() - 1
    }

    pub fn add_code(&mut self, code: Code) -> Place {
        let empty = Section::zeros(Class::Code, code.bytes.len(), 16);
        let section = self.add_section(Section {
            contents: code.bytes.into(),
            relocations: code.relocations,
            ..empty
        });
        Place::In(section, 0)
    }

    /// The link-time address of a place that moves with the library and is shared by all threads.
    pub fn address(&self, place: Place) -> Option<usize> {
        match place {
            Place::In(section, offset) if !self.sections[section].class.is_thread_local() => {
                Some(self.sections[section].address.wrapping_add(offset))
            }
            _ => None,
        }
    }
}

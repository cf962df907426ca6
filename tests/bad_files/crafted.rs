//! Shared objects that no linker would write, put together field by field.

use goblin::elf::dynamic::*;
use goblin::elf::program_header::*;
use goblin::elf::{header, reloc};

/// The address of a function that returns its own address, so that it can resolve an ifunc.
pub const CODE: u64 = 0x1000;
/// The address of the read-only tables.
const TABLES: u64 = 0x2000;
/// The address of a writable page.
pub const DATA: u64 = 32 << 20;
pub const PAGE: u64 = 0x1000;

const fn per_machine<T: Copy>(x86_64: T, aarch64: T) -> T {
    if cfg!(target_arch = "x86_64") {
        x86_64
    } else {
        aarch64
    }
}

pub const MACHINE: u16 = per_machine(header::EM_X86_64, header::EM_AARCH64);
pub const OTHER_MACHINE: u16 = per_machine(header::EM_AARCH64, header::EM_X86_64);
pub const ABSOLUTE: u32 = per_machine(reloc::R_X86_64_64, reloc::R_AARCH64_ABS64);
pub const RELATIVE: u32 = per_machine(reloc::R_X86_64_RELATIVE, reloc::R_AARCH64_RELATIVE);
pub const IRELATIVE: u32 = per_machine(reloc::R_X86_64_IRELATIVE, reloc::R_AARCH64_IRELATIVE);
/// `lea -7(%rip), %rax; ret`, or `adr x0, .; ret`.
const FUNCTION: [u8; 8] = per_machine(
    [0x48, 0x8d, 0x05, 0xf9, 0xff, 0xff, 0xff, 0xc3],
    [0x00, 0x00, 0x00, 0x10, 0xc0, 0x03, 0x5f, 0xd6],
);

/// Values of `st_info`.
pub const GLOBAL: u8 = 0x10;
pub const WEAK: u8 = 0x20;
pub const GLOBAL_TLS: u8 = 0x16;

/// Numbers in a row, each with its size in bytes.
pub fn fields(fields: &[(u64, usize)]) -> Vec<u8> {
    let bytes = |&(value, size): &(u64, usize)| value.to_le_bytes().into_iter().take(size);
    fields.iter().flat_map(bytes).collect()
}

#[derive(Clone, Copy, Default)]
pub struct Header {
    pub kind: u32,
    pub flags: u32,
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub align: u64,
}

/// A library under construction. As it starts out it loads, and has no code that runs.
pub struct Crafted {
    strings: Vec<u8>,
    symbols: Vec<u8>,
    relocations: Vec<u8>,
    tables: Vec<u8>,
    entries: Vec<(u64, u64)>,
    /// Program headers besides the four that it always has.
    pub headers: Vec<Header>,
    /// The zero-filled bytes that follow the page at `DATA`.
    pub bss: u64,
}

impl Crafted {
    pub fn new() -> Self {
        Self {
            strings: vec![0],
            symbols: vec![0; 24],
            relocations: Vec::new(),
            tables: Vec::new(),
            entries: Vec::new(),
            headers: Vec::new(),
            bss: 0,
        }
    }

    /// Adds a string, and gives its offset.
    pub fn string(&mut self, text: impl AsRef<[u8]>) -> u64 {
        let offset = self.strings.len();
        self.strings.extend_from_slice(text.as_ref());
        self.strings.push(0);
        offset as u64
    }

    /// Adds a dynamic entry.
    pub fn entry(&mut self, tag: u64, value: u64) {
        self.entries.push((tag, value));
    }

    /// Adds a dynamic entry whose value is a string.
    pub fn name(&mut self, tag: u64, text: impl AsRef<[u8]>) {
        let offset = self.string(text);
        self.entry(tag, offset);
    }

    /// Adds read-only bytes, and gives their address.
    pub fn bytes(&mut self, bytes: &[u8]) -> u64 {
        let address = TABLES + self.tables.len() as u64;
        self.tables.extend_from_slice(bytes);
        self.tables.resize(self.tables.len().next_multiple_of(8), 0);
        address
    }

    /// Adds a table, with a dynamic entry for its address and perhaps one for its size.
    pub fn table(&mut self, tag: u64, size_tag: Option<u64>, bytes: &[u8]) {
        let address = self.bytes(bytes);
        self.entry(tag, address);
        self.entries
            .extend(size_tag.map(|tag| (tag, bytes.len() as u64)));
    }

    /// Adds a symbol, undefined if it has no value, and gives its index.
    pub fn symbol(&mut self, name: u64, info: u8, value: Option<u64>) -> u64 {
        let (section, value) = (value.is_some().into(), value.unwrap_or(0));
        let entry = [
            (name, 4),
            (info.into(), 2),
            (section, 2),
            (value, 8),
            (0, 8),
        ];
        self.symbols.extend(fields(&entry));
        self.symbols.len() as u64 / 24 - 1
    }

    /// Adds `count` copies of a list of relocations: place, type, symbol and addend.
    pub fn relocate(&mut self, count: usize, list: &[(u64, u32, u64, u64)]) {
        let entry = |&(place, kind, symbol, addend): &(u64, u32, u64, u64)| {
            fields(&[(place, 8), (kind.into(), 4), (symbol, 4), (addend, 8)])
        };
        let list: Vec<_> = list.iter().flat_map(entry).collect();
        self.relocations.extend(list.repeat(count));
    }

    /// Defines versions with these names, numbered from 2.
    pub fn define_versions(&mut self, names: &[u64]) {
        let mut table = Vec::new();
        for (index, &name) in (2..).zip(names) {
            let next = if index > names.len() as u64 { 0 } else { 28 };
            table.extend(fields(&[
                (1, 4),
                (index, 2),
                (1, 2),
                (0, 4),
                (20, 4),
                (next, 4),
            ]));
            table.extend(fields(&[(name, 4), (0, 4)]));
        }
        self.table(DT_VERDEF, None, &table);
    }

    /// Requires versions with these names of `file`, numbered from `first`.
    pub fn need_versions(&mut self, file: u64, first: u64, names: &[u64]) {
        let mut table = fields(&[(1, 2), (names.len() as u64, 2), (file, 4), (16, 4), (0, 4)]);
        for (index, &name) in names.iter().enumerate() {
            let next = if index + 1 == names.len() { 0 } else { 16 };
            table.extend(fields(&[
                (0, 6),
                (first + index as u64, 2),
                (name, 4),
                (next, 4),
            ]));
        }
        self.table(DT_VERNEED, None, &table);
    }

    /// Gives it a SysV hash table with one chain, of all symbols in order, the last leading to
    /// `end`.
    pub fn chain_symbols(&mut self, end: u64) {
        let count = self.symbols.len() as u64 / 24;
        let words = [1, count, 1].into_iter().chain(1..count).chain([end]);
        let table = fields(&words.map(|word| (word, 4)).collect::<Vec<_>>());
        self.table(DT_HASH, None, &table);
    }

    /// The file.
    pub fn build(mut self) -> Vec<u8> {
        let [strings, symbols, relocations] =
            [&mut self.strings, &mut self.symbols, &mut self.relocations].map(std::mem::take);
        self.table(DT_STRTAB, Some(DT_STRSZ), &strings);
        self.table(DT_SYMTAB, None, &symbols);
        self.table(DT_RELA, Some(DT_RELASZ), &relocations);
        self.entry(DT_NULL, 0);
        let entries = self.entries.iter().map(|&(tag, value)| [tag, value]);
        let section: Vec<_> = entries.flatten().flat_map(u64::to_le_bytes).collect();
        let dynamic = self.bytes(&section);

        let header = |kind, flags, offset, address, size| Header {
            kind,
            flags,
            offset,
            address,
            file_size: size,
            memory_size: size,
            align: PAGE,
        };
        let mut headers = vec![
            header(PT_LOAD, PF_R | PF_X, CODE, CODE, PAGE),
            header(PT_LOAD, PF_R, TABLES, TABLES, self.tables.len() as u64),
            header(PT_LOAD, PF_R | PF_W, 0, DATA, PAGE),
            header(PT_DYNAMIC, PF_R, dynamic, dynamic, section.len() as u64),
        ];
        headers[2].memory_size += self.bss;
        headers.extend(self.headers);

        let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
        let headers_offset = TABLES + self.tables.len() as u64;
        file.extend(fields(&[
            (3, 2),
            (MACHINE.into(), 2),
            (1, 4),
            (0, 8),
            (headers_offset, 8),
        ]));
        file.extend(fields(&[
            (0, 8),
            (0, 4),
            (64, 2),
            (56, 2),
            (headers.len() as u64, 8),
        ]));
        file.resize(CODE as usize, 0);
        file.extend(FUNCTION);
        file.resize(TABLES as usize, 0);
        file.extend(self.tables);
        for header in headers {
            let Header {
                offset,
                address,
                file_size,
                memory_size,
                align,
                ..
            } = header;
            let kind = u64::from(header.flags) << 32 | u64::from(header.kind);
            let words = [
                kind,
                offset,
                address,
                address,
                file_size,
                memory_size,
                align,
            ];
            file.extend(words.into_iter().flat_map(u64::to_le_bytes));
        }
        file
    }
}

/// The file that `change` makes of an empty library.
pub fn craft(change: impl FnOnce(&mut Crafted)) -> Vec<u8> {
    let mut crafted = Crafted::new();
    change(&mut crafted);
    crafted.build()
}

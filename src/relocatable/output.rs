//! Completing the shared object: the loader's tables, the dynamic section and the headers.

use super::layout::Layout;
use super::model::{Class, Object};
use super::relocate::Image;
use super::symbols::Tables;
use crate::arch;
use crate::elf::DT_DEFAULT_VERSIONS;
use alloc::vec::Vec;
use core::ops::Range;
use object::elf::{self, DynamicTag, ProgramType};

const READ: u32 = elf::PF_R.0;
const WRITE: u32 = READ | elf::PF_W.0;
const EXECUTE: u32 = READ | elf::PF_X.0;

/// The tables form a last segment, above the zeros, because their sizes are known last.
struct Tail {
    bytes: Vec<u8>,
    address: usize,
    entries: Vec<(DynamicTag, usize)>,
}

impl Tail {
    /// Gives the table's address.
    fn append(&mut self, table: &[u8]) -> usize {
        let offset = self.bytes.len().next_multiple_of(8);
        self.bytes.resize(offset, 0);
        self.bytes.extend_from_slice(table);
        self.address + offset
    }

    fn add(&mut self, tag: DynamicTag, table: &[u8]) {
        let address = self.append(table);
        self.entries.push((tag, address));
    }

    fn add_symbols(&mut self, mut tables: Tables, libraries: &[&str]) {
        for name in libraries {
            let name = tables.add_string(name.as_bytes());
            self.entries.push((elf::DT_NEEDED, name as usize));
        }
        self.add(elf::DT_GNU_HASH, &tables.hash);
        self.add(elf::DT_SYMTAB, &tables.symbols);
        self.add(elf::DT_STRTAB, &tables.strings);
        self.entries.push((elf::DT_STRSZ, tables.strings.len()));
        self.entries.push((DT_DEFAULT_VERSIONS, 0));
        if !tables.version_needs.is_empty() {
            self.add(elf::DT_VERSYM, &tables.version_indices);
            self.add(elf::DT_VERNEED, &tables.version_needs);
            self.entries.push((elf::DT_VERNEEDNUM, 1));
        }
    }

    fn add_relocations(&mut self, image: &Image) {
        let words = (image.relocations.iter()).flat_map(|&[info, at, addend]| [at, info, addend]);
        let table: Vec<_> = words.flat_map(u64::to_le_bytes).collect();
        self.add(elf::DT_RELA, &table);
        self.entries.push((elf::DT_RELASZ, table.len()));
        self.entries.push((elf::DT_BIND_NOW, 0));
        if image.has_text_relocations {
            self.entries.push((elf::DT_TEXTREL, 0));
        }
    }

    /// Appends the dynamic section, and gives its addresses.
    fn finish(&mut self, layout: &Layout) -> Range<usize> {
        let [first, last] = [Class::Constructors, Class::Destructors].map(|it| layout.of(it));
        self.entries.extend([
            (elf::DT_INIT_ARRAY, first.start),
            (elf::DT_INIT_ARRAYSZ, first.len()),
            (elf::DT_FINI_ARRAY, last.start),
            (elf::DT_FINI_ARRAYSZ, last.len()),
            (elf::DT_NULL, 0),
        ]);
        let words = (self.entries.iter()).flat_map(|&(tag, value)| [tag.0 as usize, value]);
        let section: Vec<_> = words.flat_map(usize::to_le_bytes).collect();
        let address = self.append(&section);
        address..address + section.len()
    }
}

struct Segment {
    kind: ProgramType,
    flags: u32,
    memory: Range<usize>,
    /// The addresses from here on hold zeros, and are not in the file.
    contents_end: usize,
    align: usize,
}

fn segments(
    object: &Object<'_>,
    layout: &Layout,
    tail: &Tail,
    dynamic: Range<usize>,
    frames: Range<usize>,
) -> [Segment; 9] {
    let whole = |kind, flags, memory: Range<usize>| Segment {
        kind,
        flags,
        contents_end: memory.end,
        memory,
        align: if kind == elf::PT_LOAD { layout.page } else { 8 },
    };
    let (tls, data) = (layout.of(Class::ThreadData), layout.of(Class::Data));
    let stack = WRITE | if object.executable_stack { EXECUTE } else { 0 };
    [
        Segment {
            align: layout.align,
            ..whole(elf::PT_LOAD, READ, 0..layout.of(Class::Constants).end)
        },
        whole(elf::PT_LOAD, EXECUTE, layout.of(Class::Code)),
        Segment {
            contents_end: data.end,
            ..whole(elf::PT_LOAD, WRITE, tls.start..layout.of(Class::Zeros).end)
        },
        whole(elf::PT_LOAD, READ, tail.address..dynamic.end),
        whole(elf::PT_DYNAMIC, READ, dynamic),
        Segment {
            contents_end: tls.end,
            align: layout.tls_align,
            ..whole(
                elf::PT_TLS,
                READ,
                tls.start..layout.of(Class::ThreadZeros).end,
            )
        },
        whole(elf::PT_GNU_RELRO, READ, tls.start..data.start),
        whole(elf::PT_GNU_EH_FRAME, READ, frames),
        whole(elf::PT_GNU_STACK, stack, 0..0),
    ]
}

pub fn shared_object(
    object: &Object<'_>,
    layout: &Layout,
    image: Image,
    tables: Tables,
    libraries: &[&str],
    frames: Range<usize>,
) -> Vec<u8> {
    let mut tail = Tail {
        bytes: Vec::new(),
        address: layout.of(Class::Zeros).end.next_multiple_of(layout.page),
        entries: Vec::new(),
    };
    tail.add_symbols(tables, libraries);
    tail.add_relocations(&image);
    let dynamic = tail.finish(layout);

    let mut file = image.bytes;
    file.resize(file.len().next_multiple_of(layout.page), 0);
    let mut segments = Vec::from(segments(object, layout, &tail, dynamic, frames));
    segments.retain(|it| !it.memory.is_empty() || it.kind == elf::PT_GNU_STACK);
    let mut headers = file_header(segments.len() as u16);
    for segment in segments {
        let Range { start, end } = segment.memory;
        let offset = (start.checked_sub(tail.address)).map_or(start, |inside| file.len() + inside);
        let in_file = segment.contents_end - start;
        let words = [offset, start, start, in_file, end - start, segment.align];
        headers.extend(segment.kind.0.to_le_bytes());
        headers.extend(segment.flags.to_le_bytes());
        headers.extend(words.into_iter().flat_map(usize::to_le_bytes));
    }
    file[..headers.len()].copy_from_slice(&headers);
    file.append(&mut tail.bytes);
    file
}

fn file_header(segments: u16) -> Vec<u8> {
    let mut header = Vec::from(*b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0");
    header.extend(elf::ET_DYN.0.to_le_bytes());
    header.extend(arch::MACHINE.0.to_le_bytes());
    header.extend(1_u32.to_le_bytes());
    // e_entry, e_phoff, e_shoff, e_flags
    header.extend([0, 64, 0].into_iter().flat_map(u64::to_le_bytes));
    header.extend(0_u32.to_le_bytes());
    let sizes = [64, 56, segments, 0, 0, 0];
    header.extend(sizes.into_iter().flat_map(u16::to_le_bytes));
    header
}

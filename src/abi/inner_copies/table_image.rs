//! Writes the memory image of a module that has nothing but symbols with fixed addresses.
#![forbid(unsafe_code)]

use crate::elf::{ProgramHeader, gnu_hash};
use alloc::{vec, vec::Vec};
use object::{LittleEndian as LE, U32, U64, elf};

/// An image starts on a page of its own, whatever the system's page size.
const ALIGN: usize = 64 << 10;

/// Room for the dynamic section, which comes first.
const DYNAMIC_SIZE: usize = 7 * 16;

pub struct TableImage {
    memory: Vec<u8>,
    pub headers: [ProgramHeader; 2],
}

impl TableImage {
    pub fn new(soname: &[u8], mut definitions: Vec<(&[u8], usize)>) -> Self {
        let bucket_count = definitions.len() as u32 / 2 + 1;
        definitions.sort_unstable_by_key(|&(name, _)| (gnu_hash(name) % bucket_count, name));
        definitions.dedup();
        let hashes: Vec<_> = definitions.iter().map(|it| gnu_hash(it.0)).collect();

        let mut strings = [b"\0", soname, b"\0"].concat();
        let mut symbols = vec![0; size_of::<elf::Sym64<LE>>()];
        for (name, address) in definitions {
            symbols.extend((strings.len() as u32).to_le_bytes());
            symbols.extend([elf::STB_GLOBAL.0 << 4, 0]);
            symbols.extend(elf::SHN_ABS.0.to_le_bytes());
            symbols.extend([address, 0].map(usize::to_le_bytes).as_flattened());
            strings.extend(name.iter().chain(b"\0"));
        }
        let hash_table = gnu_hash_table(&hashes, bucket_count);

        let hash_start = DYNAMIC_SIZE + symbols.len();
        let entries = [
            (elf::DT_SYMTAB, DYNAMIC_SIZE),
            (elf::DT_SYMENT, size_of::<elf::Sym64<LE>>()),
            (elf::DT_GNU_HASH, hash_start),
            (elf::DT_STRTAB, hash_start + hash_table.len()),
            (elf::DT_STRSZ, strings.len()),
            (elf::DT_SONAME, 1),
            (elf::DT_NULL, 0),
        ];
        let dynamic = entries.map(|(tag, value)| [tag.0 as usize, value].map(usize::to_le_bytes));
        let dynamic = dynamic.as_flattened().as_flattened();
        let image = [dynamic, &symbols, &hash_table, &strings].concat();

        let mut memory = vec![0; ALIGN + image.len()];
        let start = memory.as_ptr().align_offset(ALIGN);
        memory[start..][..image.len()].copy_from_slice(&image);
        let headers = [(elf::PT_LOAD, image.len()), (elf::PT_DYNAMIC, DYNAMIC_SIZE)];
        Self {
            memory,
            headers: headers.map(|(kind, size)| readable_segment(kind, size as u64)),
        }
    }

    pub fn bias(&self) -> usize {
        (self.memory.as_ptr() as usize).next_multiple_of(ALIGN)
    }

    pub fn dynamic_section(&self) -> usize {
        self.bias()
    }
}

/// `hashes` are those of the symbols from index 1 on, in the order of their buckets. The filter is
/// one word that lets every name through.
fn gnu_hash_table(hashes: &[u32], bucket_count: u32) -> Vec<u8> {
    let bucket = |index: usize| hashes.get(index).map(|hash| (hash % bucket_count) as usize);
    let mut buckets = vec![0; bucket_count as usize];
    let mut chains = Vec::new();
    for (index, hash) in hashes.iter().enumerate() {
        let first = &mut buckets[(hash % bucket_count) as usize];
        if *first == 0 {
            *first = index as u32 + 1;
        }
        let is_last = bucket(index + 1) != bucket(index);
        chains.push(hash & !1 | u32::from(is_last));
    }
    let head = [bucket_count, 1, 1, 0, u32::MAX, u32::MAX];
    let words = head.into_iter().chain(buckets).chain(chains);
    words.flat_map(u32::to_le_bytes).collect()
}

fn readable_segment(kind: elf::ProgramType, size: u64) -> ProgramHeader {
    let word = |value| U64::new(LE, value);
    ProgramHeader {
        p_type: U32::new(LE, kind),
        p_flags: U32::new(LE, elf::PF_R),
        p_offset: word(0),
        p_vaddr: word(0),
        p_paddr: word(0),
        p_filesz: word(size),
        p_memsz: word(size),
        p_align: word(8),
    }
}

//! The dynamic symbols, with their names, hash table and versions.

use super::layout::Layout;
use super::model::{Object, Place, Symbol};
use crate::elf::gnu_hash;
use crate::error::{Error, Result};
use crate::limits;
use alloc::{collections::BTreeMap, vec, vec::Vec};
use object::elf::{self, SymbolInfo};

#[derive(Default)]
pub struct Tables {
    pub strings: Vec<u8>,
    pub symbols: Vec<u8>,
    pub hash: Vec<u8>,
    pub version_indices: Vec<u8>,
    /// Empty if no import asks for a version.
    pub version_needs: Vec<u8>,
}

impl Tables {
    /// Also gives each dynamic symbol its index.
    pub fn of(object: &mut Object<'_>, layout: &Layout) -> Result<Self> {
        let all = object.symbols.iter().enumerate();
        let (imports, exports): (Vec<_>, Vec<_>) = all
            .filter(|(_, symbol)| symbol.is_dynamic)
            .map(|(index, symbol)| (index, gnu_hash(symbol.name)))
            .partition(|&(index, _)| object.symbols[index].is_import());
        let (hash, exports) = hash_table(exports, 1 + imports.len() as u32);
        let mut tables = Self {
            strings: vec![0],
            symbols: vec![0; 24],
            hash,
            version_indices: vec![0; 2],
            version_needs: Vec::new(),
        };
        let mut versions = BTreeMap::new();
        for (&(index, _), position) in imports.iter().chain(&exports).zip(1..) {
            object.symbols[index].dynamic_index = position;
            let symbol = &object.symbols[index];
            tables.add_symbol(object, layout, symbol);
            // Index 1 means no version.
            let next = versions.len() + 2;
            let version = (symbol.version).map_or(1, |name| *versions.entry(name).or_insert(next));
            if version > limits::VERSIONS {
                return Err(Error::limit("the number of versions", limits::VERSIONS));
            }
            tables
                .version_indices
                .extend((version as u16).to_le_bytes());
        }
        tables.add_needs(&versions);
        match u32::try_from(tables.strings.len()) {
            Ok(_) => Ok(tables),
            Err(_) => Err(Error::limit("the size of its names", u32::MAX as usize)),
        }
    }

    /// Gives the offset in the string table.
    pub fn add_string(&mut self, text: &[u8]) -> u32 {
        let offset = self.strings.len() as u32;
        self.strings.extend_from_slice(text);
        self.strings.push(0);
        offset
    }

    fn add_symbol(&mut self, object: &Object<'_>, layout: &Layout, symbol: &Symbol<'_>) {
        // The output has no sections, so any ordinary index says "defined".
        const DEFINED: elf::SymbolSection = elf::SymbolSection(1);
        let kind = symbol.info.st_type();
        let (section, value, kind) = match (symbol.place, layout.tls_offset(object, symbol.place)) {
            (_, Some(offset)) => (DEFINED, offset, elf::STT_TLS),
            (Place::Absolute(value), _) => (elf::SHN_ABS, value, kind),
            (place, _) => match object.address(place) {
                Some(address) => (DEFINED, address, kind),
                None => (elf::SHN_UNDEF, 0, kind),
            },
        };
        let (name, info) = (
            self.add_string(symbol.name),
            SymbolInfo::new(symbol.info.st_bind(), kind),
        );
        self.symbols.extend(name.to_le_bytes());
        self.symbols.extend([info.0, symbol.other.0]);
        self.symbols.extend(section.0.to_le_bytes());
        self.symbols.extend(value.to_le_bytes());
        self.symbols.extend(symbol.size.to_le_bytes());
    }

    /// The needs are weak, since nothing says which library should have each version.
    fn add_needs(&mut self, versions: &BTreeMap<&[u8], usize>) {
        if versions.is_empty() {
            return;
        }
        let file = self.add_string(b"*");
        // vn_version and vn_cnt, vn_file, vn_aux, vn_next
        let mut words = vec![1 | (versions.len() as u32) << 16, file, 16, 0];
        for ((name, &index), left) in versions.iter().zip((0..versions.len()).rev()) {
            let flags = u32::from(elf::VER_FLG_WEAK.0) | (index as u32) << 16;
            // vna_hash, vna_flags and vna_other, vna_name, vna_next
            let next = if left == 0 { 0 } else { 16 };
            words.extend([elf::hash(name), flags, self.add_string(name), next]);
        }
        self.version_needs = words.into_iter().flat_map(u32::to_le_bytes).collect();
    }
}

/// `DT_GNU_HASH` for symbols, each given with its hash, that start at the index `first`. Also gives
/// them in the order that the table needs.
fn hash_table(mut symbols: Vec<(usize, u32)>, first: u32) -> (Vec<u8>, Vec<(usize, u32)>) {
    const SHIFT: u32 = 26;
    let mut buckets = vec![0; (symbols.len() / 2) | 1];
    let mut filter = vec![0_u64; (symbols.len() / 4).next_power_of_two()];
    let (count, words) = (buckets.len(), filter.len());
    let bucket = |&(_, hash): &(usize, u32)| hash as usize % count;
    symbols.sort_by_key(bucket);
    let mut chains = Vec::new();
    for chain in symbols.chunk_by(|one, other| bucket(one) == bucket(other)) {
        buckets[bucket(&chain[0])] = first + chains.len() as u32;
        for (position, &(_, hash)) in chain.iter().enumerate() {
            filter[hash as usize / 64 % words] |= 1 << (hash % 64) | 1 << (hash >> SHIFT);
            chains.push(hash & !1 | u32::from(position + 1 == chain.len()));
        }
    }
    let header = [count as u32, first, words as u32, SHIFT];
    let bytes = (header.into_iter().flat_map(u32::to_le_bytes))
        .chain(filter.into_iter().flat_map(u64::to_le_bytes))
        .chain(buckets.into_iter().chain(chains).flat_map(u32::to_le_bytes));
    (bytes.collect(), symbols)
}

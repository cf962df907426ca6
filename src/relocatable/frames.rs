//! `.eh_frame_hdr`, the sorted index by which unwinders find a function's frame description.

use super::model::{Class, Object, Place, Section};
use crate::error::{Error, Result};
use alloc::{vec, vec::Vec};
use core::ops::Range;

/// The version, then the encodings of the address of `.eh_frame` (32 bits, from the field), of the
/// count (32 bits) and of the entries (32 bits, from the index).
const HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

#[derive(Default)]
pub struct Index {
    /// Its own section and the first `.eh_frame`, if there is one.
    sections: Option<(usize, usize)>,
    descriptions: Vec<Description>,
}

struct Description {
    /// Where it is.
    place: Place,
    /// Where its function starts.
    function: (Place, i64),
    is_empty: bool,
}

fn malformed() -> Error {
    Error::invalid("section .eh_frame is malformed")
}

fn word(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}

/// The offsets of the records that describe functions, in rising order.
fn records(bytes: &[u8]) -> Result<Vec<usize>> {
    let (mut found, mut offset) = (Vec::new(), 0);
    while let Some(length) = word(bytes, offset).filter(|&length| length != 0) {
        let record = bytes.get(offset + 4..offset + 4 + length);
        // A common entry has 0 where the others point to theirs.
        if record.and_then(|it| word(it, 0)).ok_or_else(malformed)? != 0 {
            found.push(offset);
        }
        offset += 4 + length;
    }
    Ok(found)
}

impl Index {
    /// Finds the descriptions, and adds a section with room for them.
    pub fn add_to(object: &mut Object<'_>) -> Result<Self> {
        let (mut first, mut descriptions) = (None, Vec::new());
        for (index, section) in object.sections.iter_mut().enumerate() {
            if section.name != b".eh_frame" || section.contents.is_empty() {
                continue;
            }
            first = first.or(Some(index));
            // The start files would end the list with a record of length 0.
            section.size += 4;
            let records = records(&section.contents)?;
            // A function's start is 8 bytes in. Its relocation says where, whatever the encoding.
            for relocation in &section.relocations {
                let record = relocation.offset.wrapping_sub(8);
                if records.binary_search(&record).is_ok() {
                    let length = relocation.offset + relocation.rule.2.size();
                    descriptions.push(Description {
                        place: Place::In(index, record),
                        function: (object.symbols[relocation.symbol].place, relocation.addend),
                        is_empty: word(&section.contents, length) == Some(0),
                    });
                }
            }
        }
        let own = Section::zeros(Class::Constants, 12 + 8 * descriptions.len(), 4);
        Ok(Self {
            sections: first.map(|first| (object.add_section(own), first)),
            descriptions,
        })
    }

    /// Writes the index, once the sections have their addresses.
    pub fn fill(&self, object: &mut Object<'_>) -> Result<()> {
        let Some((own, first)) = self.sections else {
            return Ok(());
        };
        let start = object.sections[own].address as i64;
        let distance = |place, addend: i64| {
            let address = object.address(place).ok_or_else(malformed)? as i64;
            i32::try_from(address.wrapping_add(addend).wrapping_sub(start)).map_err(|_| malformed())
        };
        let mut entries = Vec::new();
        for description in &self.descriptions {
            let function = distance(description.function.0, description.function.1)?;
            // Of several that start at one address, a search takes the last.
            let is_real = !description.is_empty;
            entries.push((function, is_real, distance(description.place, 0)?));
        }
        entries.sort_unstable();
        let mut words = vec![distance(Place::In(first, 0), -4)?, entries.len() as i32];
        words.extend(entries.iter().flat_map(|entry| [entry.0, entry.2]));
        let bytes = words.into_iter().flat_map(i32::to_le_bytes);
        object.sections[own].contents = HEADER.into_iter().chain(bytes).collect();
        Ok(())
    }

    /// The addresses of the index. Empty if there is none.
    pub fn span(&self, object: &Object<'_>) -> Range<usize> {
        self.sections.map_or(0..0, |(own, _)| {
            let section = &object.sections[own];
            section.address..section.address + section.size
        })
    }
}

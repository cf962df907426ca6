//! The records of `.eh_frame`, and the search table in `.eh_frame_hdr`. An FDE describes one
//! function, and a CIE holds what several FDEs have in common.
#![forbid(unsafe_code)]
// libgcc reads a record again by itself, and needs only to be told where it is.
#![cfg_attr(target_env = "gnu", allow(dead_code))]

use super::reader::{ABSOLUTE, FORMAT, OMITTED, Reader, Tables};
use core::ops::Range;

pub struct Cie {
    /// The unit of distances in the code.
    pub code_factor: u32,
    /// The unit of offsets in the frame.
    pub data_factor: i32,
    pub return_column: u8,
    /// The language's function that finds handlers and clean-ups in a frame, or 0.
    pub personality: usize,
    /// The function is one that a signal handler returns to.
    pub is_signal_frame: bool,
    pub instructions: Reader,
    has_augmentation_data: bool,
    code_encoding: u8,
    handlers_encoding: u8,
}

/// It is kept within 128 bytes, so that a move needs no call of `memcpy`, which musl is slow at.
pub struct Fde {
    pub address: usize,
    pub code: Range<usize>,
    /// The function's table for its personality (the LSDA), or 0.
    pub handlers: usize,
    pub instructions: Reader,
    pub cie: Cie,
    pub tables: Tables,
}

/// The contents of the next record. `None` at the zero that ends a section.
#[inline]
fn next_record(section: &mut Reader) -> Option<Reader> {
    // No linker or unwinder takes the 64-bit form, which `u32::MAX` announces.
    let length = section.u32().filter(|it| !matches!(*it, 0 | u32::MAX))?;
    section.part(length as usize)
}

impl Cie {
    #[inline(always)]
    fn read(tables: &Tables, address: usize) -> Option<Self> {
        let mut record = next_record(&mut tables.at(address)?)?;
        record.u32().filter(|&id| id == 0)?;
        let version = record.byte()?;
        let mut letters = record;
        while record.byte()? != 0 {}
        if version >= 4 {
            // The sizes of an address and of a segment selector.
            record.array().filter(|sizes| sizes == &[8, 0])?;
        }
        let mut cie = Self {
            code_factor: record.unsigned()?.try_into().ok()?,
            data_factor: record.signed()?.try_into().ok()?,
            return_column: match version {
                1 => record.byte()?,
                _ => record.unsigned()?.try_into().ok()?,
            },
            personality: 0,
            is_signal_frame: false,
            instructions: record,
            has_augmentation_data: false,
            code_encoding: ABSOLUTE,
            handlers_encoding: OMITTED,
        };
        match letters.byte()? {
            0 => return Some(cie),
            b'z' => cie.has_augmentation_data = true,
            _ => return None,
        }
        let mut data = cie.instructions.counted_part()?;
        loop {
            match letters.byte()? {
                b'R' => cie.code_encoding = data.byte()?,
                b'L' => cie.handlers_encoding = data.byte()?,
                b'P' => {
                    let encoding = data.byte()?;
                    cie.personality = tables.pointer(&mut data, encoding)?;
                }
                b'S' => cie.is_signal_frame = true,
                // AArch64's second signing key and tagged frames, which come without data.
                b'B' | b'G' => {}
                // The end, or a letter whose data has a size that we do not know.
                _ => return Some(cie),
            }
        }
    }
}

impl Fde {
    /// `None` if the record at `address` is a CIE or is malformed.
    pub fn read(tables: &Tables, address: usize) -> Option<Self> {
        Self::read_in_line(tables, address)
    }

    /// In line, so that `_Unwind_Find_FDE` does not pay for the fields that it has no use for.
    #[inline(always)]
    fn read_in_line(tables: &Tables, address: usize) -> Option<Self> {
        let mut record = next_record(&mut tables.at(address)?)?;
        let place = record.address();
        let distance = record.u32().filter(|&distance| distance != 0)? as i32;
        let cie = Cie::read(tables, place.wrapping_sub(distance as usize))?;
        let start = tables.pointer(&mut record, cie.code_encoding)?;
        let size = record.number(cie.code_encoding & FORMAT)?;
        let mut handlers = 0;
        if cie.has_augmentation_data {
            let mut data = record.counted_part()?;
            if cie.handlers_encoding != OMITTED {
                handlers = tables.pointer(&mut data, cie.handlers_encoding)?;
            }
        }
        Some(Self {
            address,
            code: start..start.checked_add(size)?,
            handlers,
            instructions: record,
            cie,
            tables: *tables,
        })
    }

    /// Reads an address in the function's code from its instructions.
    pub fn code_pointer(&self, from: &mut Reader) -> Option<usize> {
        self.tables.pointer(from, self.cie.code_encoding)
    }

    /// The FDEs of the section that starts at `address`.
    pub fn all(tables: Tables, address: usize) -> impl Iterator<Item = Self> {
        let mut section = tables.at(address);
        let addresses = core::iter::from_fn(move || {
            let section = section.as_mut()?;
            let address = section.address();
            next_record(section).map(|_| address)
        });
        addresses
            .filter_map(move |address| Self::read(&tables, address))
            // Null marks code that the linker discarded.
            .filter(|fde| fde.code.start != 0 && !fde.code.is_empty())
    }

    /// The FDE that covers `address`, by way of the `.eh_frame_hdr` at `header`.
    #[inline(always)]
    pub fn search(tables: &Tables, header: usize, address: usize) -> Option<Self> {
        /// Four signed bytes that count from the header.
        const SORTED_OFFSETS: u8 = 0x3b;
        let mut fields = tables.at(header)?;
        let [1, section_encoding, count_encoding, entry_encoding] = fields.array()? else {
            return None;
        };
        let section = tables.pointer(&mut fields, section_encoding)?;
        let fde = if count_encoding != OMITTED && entry_encoding == SORTED_OFFSETS {
            let count = fields.number(count_encoding)?;
            // Each entry is where a function starts, then where its FDE is.
            let entries = fields.entries(count)?;
            let start = |entry: &[u8; 8]| i64::from_le_bytes(*entry) as i32 as isize;
            let wanted = address.wrapping_sub(header) as isize;
            let entry = entries[..entries.partition_point(|it| start(it) <= wanted)].last()?;
            header.wrapping_add_signed(isize::from_le_bytes(*entry) >> 32)
        } else {
            // A linker leaves the table out if it cannot make sense of every record.
            Self::scan(tables, section, address)?
        };
        Self::read_in_line(tables, fde).filter(|fde| fde.code.contains(&address))
    }

    #[cold]
    fn scan(tables: &Tables, section: usize, address: usize) -> Option<usize> {
        let fde = Self::all(*tables, section).find(|fde| fde.code.contains(&address))?;
        Some(fde.address)
    }
}

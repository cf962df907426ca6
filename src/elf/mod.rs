//! Bounds-checked views of ELF structures. Any bytes give a value or an error that names the field.
#![forbid(unsafe_code)]

mod dynamic;
mod glance;
mod hash;
mod header;
mod identify;
mod layout;
mod packed;
mod properties;
mod relocations;
mod symbols;
mod versions;

use dynamic::Places;
pub use dynamic::{DT_DEFAULT_VERSIONS, Dynamic, Table};
pub use glance::Glance;
pub use hash::gnu_hash;
pub use header::{Role, is_object_file, program_headers};
pub use layout::{Layout, Segment, Span};
pub use properties::gnu_property;
pub use relocations::{RelaTable, Relocation, Relocations, Sink};
pub use symbols::{Purpose, Query, Symbol, Symbols};

use crate::error::{Error, Result};
use crate::memory::Bytes;
use alloc::format;
use core::fmt;
use object::{LittleEndian, pod::Pod};

const LE: LittleEndian = LittleEndian;

pub type ProgramHeader = object::elf::ProgramHeader64<LittleEndian>;

/// A link-time address. Adding an image's bias gives the run-time address, a plain `usize`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Vaddr(pub usize);

impl Vaddr {
    /// Wraps, which leaves the result outside every segment.
    #[inline]
    pub fn plus(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl fmt::Display for Vaddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// Where tables are read from.
pub trait Tables {
    /// The bytes from `address` to the end of its segment's file contents.
    fn rest_of_segment(&self, address: Vaddr) -> Result<Option<Bytes>>;

    /// As `rest_of_segment`, for a table whose end the file does not state.
    fn open_ended(&self, address: Vaddr, field: &str) -> Result<Bytes> {
        self.rest_of_segment(address)?.ok_or_else(|| {
            Error::invalid(format!(
                "{field} ({address}) is outside the file's readable segments"
            ))
        })
    }

    fn table(&self, table: Table, field: &str) -> Result<Bytes> {
        let Some(address) = table.address.filter(|_| table.size > 0) else {
            return Ok(Bytes::default());
        };
        self.open_ended(address, field)?
            .take(table.size)
            .ok_or_else(|| {
                Error::invalid(format!(
                    "{field} ({} bytes) runs past the end of its segment",
                    table.size
                ))
            })
    }
}

/// As many whole entries as `bytes` holds. `T` has no alignment.
#[inline]
fn entries<T: Pod>(bytes: &[u8]) -> &[T] {
    object::pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(all, _)| all)
}

#[inline]
fn read<T: Pod>(bytes: &[u8], offset: usize) -> Option<&T> {
    object::pod::from_bytes(bytes.get(offset..)?)
        .ok()
        .map(|(value, _)| value)
}

#[inline]
fn word32(bytes: &[u8], index: usize) -> Option<u32> {
    bytes
        .as_chunks()
        .0
        .get(index)
        .copied()
        .map(u32::from_le_bytes)
}

/// The string at `offset`, if it ends within the table and within `limit` bytes.
#[inline]
fn string(strings: &[u8], offset: usize, limit: usize) -> Option<&[u8]> {
    let rest = strings.get(offset..)?;
    let rest = &rest[..rest.len().min(limit + 1)];
    let (words, tail) = rest.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let zeros = word.wrapping_sub(0x0101_0101_0101_0101) & !word & 0x8080_8080_8080_8080;
        if zeros != 0 {
            return rest.get(..index * 8 + zeros.trailing_zeros() as usize / 8);
        }
    }
    rest.get(..words.len() * 8 + tail.iter().position(|&byte| byte == 0)?)
}

fn bad_string(field: &str, limit: usize) -> Error {
    Error::invalid(format!(
        "{field} is outside DT_STRTAB, unterminated or longer than the limit of {limit} bytes"
    ))
}

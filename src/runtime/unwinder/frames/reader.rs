//! Bounded reads of unwind tables, where they lie in memory.

use core::ops::Range;

// `DW_EH_PE_*`: a format in the low four bits, and above them what the value is relative to.
pub const ABSOLUTE: u8 = 0;
pub const FORMAT: u8 = 0x0f;
pub const OMITTED: u8 = 0xff;
const PC_RELATIVE: u8 = 0x10;
const TEXT_RELATIVE: u8 = 0x20;
const DATA_RELATIVE: u8 = 0x30;
const INDIRECT: u8 = 0x80;

/// What text-relative and data-relative pointers count from.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Bases {
    pub text: usize,
    pub data: usize,
}

/// The memory that one module's tables may refer to.
#[derive(Clone, Copy)]
pub struct Tables {
    start: usize,
    end: usize,
    pub bases: Bases,
}

impl Tables {
    /// # Safety
    /// Whatever is read from `memory` through the result must be readable at that time.
    #[inline]
    pub unsafe fn new(memory: Range<usize>, bases: Bases) -> Self {
        Self {
            start: memory.start,
            end: memory.end,
            bases,
        }
    }

    /// Everything from `address` on.
    #[inline]
    pub fn at(&self, address: usize) -> Option<Reader> {
        let end = self.end;
        (self.start..end)
            .contains(&address)
            .then_some(Reader { address, end })
    }

    /// Reads a pointer that is written in `encoding`.
    #[inline(always)]
    pub fn pointer(&self, from: &mut Reader, encoding: u8) -> Option<usize> {
        let place = from.address;
        let value = from.number(encoding & FORMAT)?;
        let base = match encoding & !(FORMAT | INDIRECT) {
            // Null stays null.
            _ if value == 0 => return Some(0),
            PC_RELATIVE => place,
            ABSOLUTE => 0,
            TEXT_RELATIVE => self.bases.text,
            DATA_RELATIVE => self.bases.data,
            _ => return None,
        };
        let pointer = base.wrapping_add(value);
        match encoding & INDIRECT {
            0 => Some(pointer),
            _ => self.at(pointer)?.word(),
        }
    }
}

/// A part of [`Tables`] that shrinks as it is read. It is no slice, because a module may have gaps.
#[derive(Clone, Copy)]
pub struct Reader {
    address: usize,
    /// Never below `address`.
    end: usize,
}

impl Reader {
    #[inline]
    pub fn address(&self) -> usize {
        self.address
    }

    /// Splits off the next `size` bytes.
    #[inline]
    pub fn part(&mut self, size: usize) -> Option<Reader> {
        let address = self.address;
        if size > self.end - address {
            return None;
        }
        self.address += size;
        let end = self.address;
        Some(Reader { address, end })
    }

    /// The next `count` entries of `N` bytes, of a table that nothing writes.
    #[inline]
    pub fn entries<const N: usize>(&mut self, count: usize) -> Option<&[[u8; N]]> {
        let start = self.part(count.checked_mul(N)?)?.address;
        // SAFETY: the bytes are inside the `Tables` that this came from.
        Some(unsafe { core::slice::from_raw_parts(start as *const _, count) })
    }

    /// Splits off a part that starts with its size.
    #[inline(always)]
    pub fn counted_part(&mut self) -> Option<Reader> {
        let size = self.unsigned()?;
        self.part(size)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        // SAFETY: the bytes are inside the `Tables` that this came from.
        Some(unsafe { *(self.part(N)?.address as *const [u8; N]) })
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn word(&mut self) -> Option<usize> {
        self.array().map(usize::from_le_bytes)
    }

    /// An unsigned LEB128 number.
    #[inline(always)]
    pub fn unsigned(&mut self) -> Option<usize> {
        self.leb128().map(|(value, _)| value)
    }

    /// A signed LEB128 number.
    #[inline(always)]
    pub fn signed(&mut self) -> Option<isize> {
        let (value, bits) = self.leb128()?;
        let unused = usize::BITS.saturating_sub(bits);
        Some((value as isize) << unused >> unused)
    }

    /// The value as unsigned, and its width in bits.
    #[inline(always)]
    fn leb128(&mut self) -> Option<(usize, u32)> {
        let whole = *self;
        match self.byte()? {
            byte @ ..0x80 => Some((byte.into(), 7)),
            _ => whole.long_leb128().map(|(rest, value, bits)| {
                *self = rest;
                (value, bits)
            }),
        }
    }

    /// It takes and returns the reader, so that callers can keep theirs in registers.
    #[cold]
    fn long_leb128(mut self) -> Option<(Self, usize, u32)> {
        let mut byte = self.byte()?;
        let (mut value, mut bits) = (usize::from(byte & 0x7f), 7);
        while byte & 0x80 != 0 {
            byte = self.byte()?;
            value |= usize::from(byte & 0x7f).checked_shl(bits)?;
            bits += 7;
        }
        Some((self, value, bits))
    }

    /// A number in one of the formats of `DW_EH_PE_*`.
    #[inline(always)]
    pub fn number(&mut self, format: u8) -> Option<usize> {
        const UNSIGNED_4_BYTES: u8 = 3;
        const SIGNED_4_BYTES: u8 = 11;
        match format {
            SIGNED_4_BYTES => Some(self.u32()? as i32 as usize),
            UNSIGNED_4_BYTES => Some(self.u32()? as usize),
            _ => self.rare_number(format).map(|(rest, value)| {
                *self = rest;
                value
            }),
        }
    }

    #[cold]
    fn rare_number(mut self, format: u8) -> Option<(Self, usize)> {
        let value = match format {
            0 | 4 | 12 => self.word()?,
            1 => self.unsigned()?,
            2 => self.u16()?.into(),
            9 => self.signed()? as usize,
            10 => self.u16()? as i16 as usize,
            _ => return None,
        };
        Some((self, value))
    }
}

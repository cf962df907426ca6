//! Checks and copies an `.eh_frame` section. Its pointers are relative to their own place and often
//! too narrow to reach back from the heap, so the copy has them absolute.
#![forbid(unsafe_code)]

use alloc::{collections::BTreeMap, vec::Vec};
use core::ops::Range;

// `DW_EH_PE_*`: a format in the low four bits, and above them what the value is relative to.
const ABSOLUTE: u8 = 0;
const FORMAT: u8 = 0x0f;
const PC_RELATIVE: u8 = 0x10;
const INDIRECT: u8 = 0x80;
const OMITTED: u8 = 0xff;

/// Succeeds if libgcc can index `section`, and if that describes no code outside `image`.
/// It indexes all that is registered whenever anything unwinds, and checks nothing.
pub fn check(section: &[u8], address: usize, image: Range<usize>) -> Option<()> {
    let mut section = Reader {
        bytes: section,
        address,
    };
    let mut encodings = BTreeMap::new();
    while !section.bytes.is_empty() {
        let place = section.address;
        let length = u32::from_le_bytes(section.array()?);
        if length == 0 {
            break;
        }
        let mut record = section.part(length as usize)?;
        match u32::from_le_bytes(record.array()?) as usize {
            0 => _ = encodings.insert(place, indexable_encoding(&mut record)?),
            distance => {
                let encoding = *encodings.get(&(place + 4).wrapping_sub(distance))?;
                let start = record.pointer(encoding)? as usize;
                let size = record.pointer(encoding & FORMAT)? as usize;
                // Null marks code that the linker discarded.
                if start != 0 && !(image.start <= start && start.checked_add(size)? <= image.end) {
                    return None;
                }
            }
        }
    }
    Some(())
}

/// How a CIE's FDEs give their code, if libgcc would read that as we do and can sort by it.
fn indexable_encoding(record: &mut Reader<'_>) -> Option<u8> {
    const LEB128: u8 = 1;
    let (&version, text) = record.bytes.split_first()?;
    let letters = text.split(|&byte| byte == 0).next()?;
    let before_encoding = letters.split(|&letter| letter == b'R').next()?;
    let is_plain = matches!(version, 1 | 3)
        && matches!(
            before_encoding,
            b"" | b"z" | b"zP" | b"zL" | b"zPL" | b"zLP"
        )
        && letters.iter().filter(|&&letter| letter == b'R').count() <= 1;
    let encoding = copy_cie(record, &mut Vec::new())?.code;
    (is_plain && encoding & INDIRECT == 0 && encoding & 7 != LEB128).then_some(encoding)
}

/// The records of `section`, which lies at `address`, and a terminator. `None` if it is malformed.
pub fn copy(section: &[u8], address: usize) -> Option<Vec<u64>> {
    let mut section = Reader {
        bytes: section,
        address,
    };
    let (mut copy, mut cies) = (Vec::new(), BTreeMap::new());
    while !section.bytes.is_empty() {
        let (old, new) = (section.address, copy.len());
        let length = u32::from_le_bytes(section.array()?);
        let mut record = section.part(length as usize)?;
        // Room for the length, and for the distance back to the CIE, which is zero in a CIE.
        copy.extend([0; 8]);
        match u32::from_le_bytes(record.array()?) as usize {
            0 => _ = cies.insert(old, (new, copy_cie(&mut record, &mut copy)?)),
            distance => {
                let (place, cie) = cies.get(&(old + 4).wrapping_sub(distance))?;
                let distance = u32::try_from(new + 4 - place).ok()?;
                copy[new + 4..].copy_from_slice(&distance.to_le_bytes());
                copy_fde(&mut record, cie, &mut copy)?;
            }
        }
        // The instructions follow, and zero is the one that does nothing.
        copy.extend(record.bytes);
        copy.resize(copy.len().next_multiple_of(8), 0);
        let length = u32::try_from(copy.len() - new - 4).ok()?;
        copy[new..][..4].copy_from_slice(&length.to_le_bytes());
    }
    let words = copy.as_chunks().0.iter().copied().map(u64::from_le_bytes);
    Some(words.chain([0]).collect())
}

/// How a CIE's FDEs were encoded.
struct Cie {
    is_augmented: bool,
    code: u8,
    handlers: u8,
}

fn absolute(encoding: u8) -> u8 {
    if encoding == OMITTED {
        OMITTED
    } else {
        encoding & INDIRECT
    }
}

fn copy_cie(record: &mut Reader<'_>, copy: &mut Vec<u8>) -> Option<Cie> {
    let head = record.bytes;
    let [version] = record.array()?;
    let letters = record
        .part(record.bytes.iter().position(|&byte| byte == 0)? + 1)?
        .bytes;
    // The two alignment factors, then the register that holds the return address.
    record.leb128()?;
    record.leb128()?;
    match version {
        1 => _ = record.part(1)?,
        _ => _ = record.leb128()?,
    }
    copy.extend(&head[..head.len() - record.bytes.len()]);
    let mut cie = Cie {
        is_augmented: letters[0] == b'z',
        code: ABSOLUTE,
        handlers: OMITTED,
    };
    if cie.is_augmented {
        let (mut old, mut new) = (record.counted_part()?, Vec::new());
        for letter in letters.iter().filter(|letter| b"PLR".contains(letter)) {
            let [encoding] = old.array()?;
            new.push(absolute(encoding));
            match letter {
                b'P' => new.extend(old.pointer(encoding)?.to_le_bytes()),
                b'L' => cie.handlers = encoding,
                _ => cie.code = encoding,
            }
        }
        copy.push(i8::try_from(new.len()).ok()? as u8);
        copy.extend(new);
    }
    Some(cie)
}

fn copy_fde(record: &mut Reader<'_>, cie: &Cie, copy: &mut Vec<u8>) -> Option<()> {
    // Where the code starts, and its size.
    copy.extend(record.pointer(cie.code)?.to_le_bytes());
    copy.extend(record.pointer(cie.code & FORMAT)?.to_le_bytes());
    if cie.is_augmented {
        let mut old = record.counted_part()?;
        if cie.handlers == OMITTED {
            copy.push(0);
        } else {
            copy.push(8);
            copy.extend(old.pointer(cie.handlers)?.to_le_bytes());
        }
    }
    Some(())
}

struct Reader<'a> {
    bytes: &'a [u8],
    /// Where `bytes` were in the image.
    address: usize,
}

impl<'a> Reader<'a> {
    fn part(&mut self, size: usize) -> Option<Reader<'a>> {
        let part = Reader {
            bytes: self.bytes.split_off(..size)?,
            address: self.address,
        };
        self.address += size;
        Some(part)
    }

    fn counted_part(&mut self) -> Option<Reader<'a>> {
        let (size, _) = self.leb128()?;
        self.part(size as usize)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.part(N)?.bytes.try_into().ok()
    }

    /// The value as unsigned, and its width in bits.
    fn leb128(&mut self) -> Option<(u64, usize)> {
        let size = self
            .bytes
            .iter()
            .take(9)
            .position(|byte| byte & 0x80 == 0)?
            + 1;
        let groups = self.part(size)?.bytes.iter().rev();
        Some((
            groups.fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)),
            7 * size,
        ))
    }

    fn pointer(&mut self, encoding: u8) -> Option<u64> {
        const SIGNED: u8 = 8;
        let place = self.address as u64;
        let (mut value, bits) = match encoding & FORMAT & !SIGNED {
            0 if encoding & SIGNED != 0 => return None,
            1 => self.leb128()?,
            2 => (u16::from_le_bytes(self.array()?).into(), 16),
            3 => (u32::from_le_bytes(self.array()?).into(), 32),
            0 | 4 => (u64::from_le_bytes(self.array()?), 64),
            _ => return None,
        };
        if encoding & SIGNED != 0 {
            value = ((value as i64) << (64 - bits) >> (64 - bits)) as u64;
        }
        match encoding & !(FORMAT | INDIRECT) {
            // Null stays null.
            PC_RELATIVE if value != 0 => Some(place.wrapping_add(value)),
            PC_RELATIVE | ABSOLUTE => Some(value),
            _ => None,
        }
    }
}

//! The relocation stream that `lld --pack-dyn-relocs=android` writes.
//!
//! After the magic come signed LEB128 numbers: the count, the first place, then groups. A group
//! states once each field that its members share; places and addends are differences.

use super::Relocation;
use crate::error::{Error, Result};

const SHARED_INFO: i64 = 1;
const SHARED_STRIDE: i64 = 2;
const SHARED_ADDEND: i64 = 4;
const HAS_ADDEND: i64 = 8;

fn malformed() -> Error {
    Error::invalid("DT_ANDROID_RELA or DT_ANDROID_REL is malformed")
}

#[inline(never)]
pub fn decode(
    bytes: &[u8],
    has_addends: bool,
    limit: usize,
    take: &mut dyn FnMut(Relocation) -> Result<()>,
) -> Result<()> {
    if bytes.is_empty() {
        return Ok(());
    }
    let mut stream = object::Bytes(bytes.strip_prefix(b"APS2").ok_or_else(malformed)?);
    let mut next = || stream.read_sleb128().map_err(|()| malformed());
    let mut remaining = next()? as usize;
    if remaining > limit {
        return Err(Error::limit(
            "for a file of this size, the number of packed relocations",
            limit,
        ));
    }
    let (mut place, mut addend) = (next()?, 0_i64);
    while remaining > 0 {
        let (size, flags) = (next()? as usize, next()?);
        remaining = remaining.checked_sub(size).ok_or_else(malformed)?;
        let has = |flag: i64| flags & flag == flag;
        let stride = has(SHARED_STRIDE).then(&mut next).transpose()?;
        let info = has(SHARED_INFO).then(&mut next).transpose()?;
        if has(HAS_ADDEND | SHARED_ADDEND) {
            addend = addend.wrapping_add(next()?);
        } else if !has(HAS_ADDEND) {
            addend = 0;
        }
        for _ in 0..size {
            place = place.wrapping_add(stride.map_or_else(&mut next, Ok)?);
            let info = info.map_or_else(&mut next, Ok)?;
            if has(HAS_ADDEND) && !has(SHARED_ADDEND) {
                addend = addend.wrapping_add(next()?);
            }
            take(Relocation::new(
                place as u64,
                info as u64,
                has_addends.then_some(addend),
            ))?;
        }
    }
    Ok(())
}

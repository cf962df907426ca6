//! Conversion between narrow and wide text. In the C locale glibc refuses all but ASCII, where
//! musl turns other bytes into surrogates.

use core::ffi::c_int;
use core::ptr::{null, null_mut};
use core::sync::atomic::AtomicU64;

use crate::errno::fail;

exports! {
    __ctype_get_mb_cur_max btowc wctob mbrtowc mbrlen __mbrlen mbtowc mblen wcrtomb wctomb
    mbsnrtowcs mbsrtowcs mbstowcs wcsnrtombs wcsrtombs wcstombs
}

pub(super) const INVALID: usize = usize::MAX;
pub(super) const INCOMPLETE: usize = usize::MAX - 1;
/// `MB_CUR_MAX` in UTF-8. glibc keeps the first definition, in which 31 bits take six bytes.
pub(super) const LONGEST: usize = 6;

/// `mbstate_t`. Zero is the initial state.
pub(super) type State = [u32; 2];

mod musl {
    unsafe extern "C" {
        pub(super) safe fn __ctype_get_mb_cur_max() -> usize;
        pub(super) fn mbrtowc(to: *mut u32, from: *const u8, len: usize, state: usize) -> usize;
    }
}

pub(super) fn is_utf8() -> bool {
    musl::__ctype_get_mb_cur_max() > 1
}

pub(super) extern "C" fn __ctype_get_mb_cur_max() -> usize {
    if is_utf8() { LONGEST } else { 1 }
}

extern "C" fn btowc(byte: c_int) -> c_int {
    if (0..0x80).contains(&byte) { byte } else { -1 }
}

use btowc as wctob;

/// The given state, or else one that belongs to the calling function.
macro_rules! or_own {
    ($state:ident) => {{
        static OWN: AtomicU64 = AtomicU64::new(0);
        if $state.is_null() {
            OWN.as_ptr().cast()
        } else {
            $state
        }
    }};
}

pub(super) unsafe extern "C" fn mbrtowc(
    to: *mut u32,
    from: *const u8,
    len: usize,
    state: *mut State,
) -> usize {
    if !from.is_null() && len != 0 && *from >= 0x80 && !is_utf8() {
        return fail(libc::EILSEQ, INVALID);
    }
    // musl miscounts if the length does not fit in 32 bits.
    musl::mbrtowc(to, from, len.min(LONGEST), or_own!(state).addr())
}

unsafe extern "C" fn mbrlen(from: *const u8, len: usize, state: *mut State) -> usize {
    mbrtowc(null_mut(), from, len, or_own!(state))
}

use mbrlen as __mbrlen;

unsafe extern "C" fn mbtowc(to: *mut u32, from: *const u8, len: usize) -> c_int {
    (mbrtowc(to, from, len, &mut [0; 2]) as c_int).max(-1)
}

unsafe extern "C" fn mblen(from: *const u8, len: usize) -> c_int {
    mbtowc(null_mut(), from, len)
}

/// The bytes of a character in the current locale. Sets `errno` if it has none.
pub(super) fn encode(unit: u32, room: &mut [u8; LONGEST]) -> Option<&[u8]> {
    if unit < 0x80 {
        room[0] = unit as u8;
        return Some(&room[..1]);
    }
    if !is_utf8() || (0xd800..0xe000).contains(&unit) || unit >= 1 << 31 {
        return fail(libc::EILSEQ, None);
    }
    // The first byte has one bit fewer, and each other byte six more, as the length grows.
    let len = (unit.ilog2() as usize - 1) / 5 + 1;
    for (index, byte) in room[..len].iter_mut().rev().enumerate() {
        *byte = 0x80 | (unit >> (6 * index)) as u8 & 0x3f;
    }
    room[0] |= !(0xff >> len);
    Some(&room[..len])
}

pub(super) unsafe extern "C" fn wcrtomb(to: *mut u8, unit: u32) -> usize {
    if to.is_null() {
        return 1;
    }
    encode(unit, &mut [0; LONGEST]).map_or(INVALID, |bytes| {
        to.copy_from(bytes.as_ptr(), bytes.len());
        bytes.len()
    })
}

pub(super) unsafe extern "C" fn wctomb(to: *mut u8, unit: u32) -> c_int {
    if to.is_null() {
        0
    } else {
        wcrtomb(to, unit) as c_int
    }
}

/// With no destination, only counts, and changes neither `from` nor the state.
pub(super) unsafe extern "C" fn mbsnrtowcs(
    to: *mut u32,
    from: &mut *const u8,
    mut left: usize,
    room: usize,
    state: *mut State,
) -> usize {
    let (mut state, mut from) = (&mut *or_own!(state), from);
    let (mut state_copy, mut from_copy) = (*state, *from);
    if to.is_null() {
        (state, from) = (&mut state_copy, &mut from_copy);
    }
    let mut count = 0;
    while left != 0 && (to.is_null() || count < room) {
        let mut unit = u32::from(**from);
        let len = match unit {
            ..0x80 if state[0] == 0 => 1,
            _ => mbrtowc(&mut unit, *from, left, state),
        };
        match len {
            INVALID => return INVALID,
            INCOMPLETE => {
                *from = from.add(left);
                break;
            }
            _ => (*from, left) = (from.add(len), left - len),
        }
        if !to.is_null() {
            *to.add(count) = unit;
        }
        if unit == 0 {
            *from = null();
            break;
        }
        count += 1;
    }
    count
}

pub(super) unsafe extern "C" fn mbsrtowcs(
    to: *mut u32,
    from: &mut *const u8,
    room: usize,
    state: *mut State,
) -> usize {
    mbsnrtowcs(to, from, usize::MAX, room, or_own!(state))
}

pub(super) unsafe extern "C" fn mbstowcs(to: *mut u32, mut from: *const u8, room: usize) -> usize {
    mbsrtowcs(to, &mut from, room, &mut [0; 2])
}

/// With no destination, only counts, and does not change `from`.
pub(super) unsafe extern "C" fn wcsnrtombs(
    to: *mut u8,
    from: &mut *const u32,
    left: usize,
    room: usize,
) -> usize {
    let (mut copy, mut count) = (*from, 0);
    let (from, room) = if to.is_null() {
        (&mut copy, usize::MAX)
    } else {
        (from, room)
    };
    for _ in 0..left {
        let mut encoded = [0; LONGEST];
        if count == room {
            break;
        }
        let Some(bytes) = encode(**from, &mut encoded) else {
            return INVALID;
        };
        if bytes.len() > room - count {
            break;
        }
        if !to.is_null() {
            to.add(count).copy_from(bytes.as_ptr(), bytes.len());
        }
        if bytes == [0] {
            *from = null();
            break;
        }
        (*from, count) = (from.add(1), count + bytes.len());
    }
    count
}

pub(super) unsafe extern "C" fn wcsrtombs(
    to: *mut u8,
    from: &mut *const u32,
    room: usize,
) -> usize {
    wcsnrtombs(to, from, usize::MAX, room)
}

pub(super) unsafe extern "C" fn wcstombs(to: *mut u8, mut from: *const u32, room: usize) -> usize {
    wcsrtombs(to, &mut from, room)
}

//! Names from glibc 2.38 that nearly every library built on a later distribution imports, because
//! the headers redirect to them.

use core::ffi::c_int;

use libc::wchar_t;

use crate::abort::fits;
use crate::c_text::{bytes, wide};
use crate::errno::{fail, parsing};
use crate::export::Adapter;
use crate::version::Audience;

const fn added(name: &'static str, address: *const ()) -> Adapter {
    Adapter::new(name, Audience::current("2.38"), address)
}

// `long`, `long long` and `intmax_t` are one type on every supported CPU. The `_l` forms take a
// further argument, the locale, on which no integer's syntax depends.
pub(super) const EXPORTS: &[Adapter] = &[
    added("__isoc23_strtol", signed::<u8> as _),
    added("__isoc23_strtol_l", signed::<u8> as _),
    added("__isoc23_strtoll", signed::<u8> as _),
    added("__isoc23_strtoll_l", signed::<u8> as _),
    added("__isoc23_strtoimax", signed::<u8> as _),
    added("__isoc23_strtoul", unsigned::<u8> as _),
    added("__isoc23_strtoul_l", unsigned::<u8> as _),
    added("__isoc23_strtoull", unsigned::<u8> as _),
    added("__isoc23_strtoull_l", unsigned::<u8> as _),
    added("__isoc23_strtoumax", unsigned::<u8> as _),
    added("__isoc23_wcstol", signed::<u32> as _),
    added("__isoc23_wcstol_l", signed::<u32> as _),
    added("__isoc23_wcstoll", signed::<u32> as _),
    added("__isoc23_wcstoll_l", signed::<u32> as _),
    added("__isoc23_wcstoimax", signed::<u32> as _),
    added("__isoc23_wcstoul", unsigned::<u32> as _),
    added("__isoc23_wcstoul_l", unsigned::<u32> as _),
    added("__isoc23_wcstoull", unsigned::<u32> as _),
    added("__isoc23_wcstoull_l", unsigned::<u32> as _),
    added("__isoc23_wcstoumax", unsigned::<u32> as _),
    added("strlcpy", copy::<u8> as _),
    added("wcslcpy", copy::<u32> as _),
    added("strlcat", append::<u8> as _),
    added("wcslcat", append::<u32> as _),
    added("__strlcpy_chk", copy_checked::<u8> as _),
    added("__wcslcpy_chk", copy_checked::<u32> as _),
    added("__strlcat_chk", append_checked::<u8> as _),
    added("__wcslcat_chk", append_checked::<u32> as _),
];

/// A narrow or wide character, with the host's parsers for strings of it.
trait Unit: Copy + Default + Into<u32> {
    const SIGNED: Parser<Self, i64>;
    const UNSIGNED: Parser<Self, u64>;

    unsafe fn len(text: *const Self) -> usize;
}

type Parser<U, T> = unsafe extern "C" fn(*const U, *mut *const U, c_int) -> T;

unsafe extern "C" {
    fn strtoimax(text: *const u8, end: *mut *const u8, base: c_int) -> i64;
    fn strtoumax(text: *const u8, end: *mut *const u8, base: c_int) -> u64;
    fn wcstoimax(text: *const u32, end: *mut *const u32, base: c_int) -> i64;
    fn wcstoumax(text: *const u32, end: *mut *const u32, base: c_int) -> u64;
}

const _: () = assert!(size_of::<wchar_t>() == size_of::<u32>());

impl Unit for u8 {
    const SIGNED: Parser<u8, i64> = strtoimax;
    const UNSIGNED: Parser<u8, u64> = strtoumax;

    unsafe fn len(text: *const u8) -> usize {
        bytes(text.cast()).len()
    }
}

impl Unit for u32 {
    const SIGNED: Parser<u32, i64> = wcstoimax;
    const UNSIGNED: Parser<u32, u64> = wcstoumax;

    unsafe fn len(text: *const u32) -> usize {
        wide(text.cast()).len()
    }
}

/// Reads C23's one addition, a number with the prefix `0b`, and says how many characters it took.
/// The value saturates past 64 bits.
fn parse_binary(text: impl Iterator<Item = char>) -> Option<(i128, usize)> {
    let mut text = text
        .enumerate()
        .skip_while(|(_, it)| matches!(it, ' ' | '\t'..='\r'))
        .peekable();
    let mut take = |wanted: [char; 2]| text.next_if(|(_, it)| wanted.contains(it));
    let sign = if matches!(take(['-', '+']), Some((_, '-'))) {
        -1
    } else {
        1
    };
    take(['0'; 2])?;
    take(['b', 'B'])?;
    let (mut value, mut len) = (0, None);
    while let Some((index, digit)) = take(['0', '1']) {
        value = (value * 2 + i128::from(digit == '1')).min(1 << 64);
        len = Some(index + 1);
    }
    Some((sign * value, len?))
}

unsafe fn binary<U: Unit>(text: *const U, end: *mut *const U, base: c_int) -> Option<i128> {
    if base != 0 && base != 2 {
        return None;
    }
    // Read as needed, since a number may start a very long string.
    let units = (0..).map(|index| (*text.add(index)).into());
    let (value, len) = parse_binary(units.take_while(|&it| it != 0).map_while(char::from_u32))?;
    if !end.is_null() {
        *end = text.add(len);
    }
    Some(value)
}

unsafe extern "C" fn signed<U: Unit>(text: *const U, end: *mut *const U, base: c_int) -> i64 {
    let Some(value) = binary(text, end, base) else {
        return parsing(base, || U::SIGNED(text, end, base));
    };
    let limit = if value < 0 { i64::MIN } else { i64::MAX };
    value
        .try_into()
        .unwrap_or_else(|_| fail(libc::ERANGE, limit))
}

unsafe extern "C" fn unsigned<U: Unit>(text: *const U, end: *mut *const U, base: c_int) -> u64 {
    match binary(text, end, base) {
        None => parsing(base, || U::UNSIGNED(text, end, base)),
        Some(value) if value.unsigned_abs() > u64::MAX.into() => fail(libc::ERANGE, u64::MAX),
        Some(value) => value as u64,
    }
}

unsafe extern "C" fn copy<U: Unit>(to: *mut U, from: *const U, size: usize) -> usize {
    let len = U::len(from);
    if let Some(room) = size.checked_sub(1) {
        to.copy_from(from, len.min(room));
        *to.add(len.min(room)) = U::default();
    }
    len
}

unsafe extern "C" fn append<U: Unit>(to: *mut U, from: *const U, size: usize) -> usize {
    let used = (0..size)
        .take_while(|&index| (*to.add(index)).into() != 0)
        .count();
    used + copy(to.add(used), from, size - used)
}

unsafe extern "C" fn copy_checked<U: Unit>(
    to: *mut U,
    from: *const U,
    size: usize,
    room: usize,
) -> usize {
    fits(size, room);
    copy(to, from, size)
}

unsafe extern "C" fn append_checked<U: Unit>(
    to: *mut U,
    from: *const U,
    size: usize,
    room: usize,
) -> usize {
    fits(size, room);
    append(to, from, size)
}

//! Names from glibc 2.38 that nearly every library built on a later distribution imports, because
//! the headers redirect to them. The tables describe an earlier glibc.

use core::ffi::{c_char, c_int, c_void};

use libc::wchar_t;

use super::export::Adapter;
use super::util::{bytes, fail, fits};
use super::version::Audience;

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
    added("__isoc23_wcstoll", signed::<u32> as _),
    added("__isoc23_wcstoimax", signed::<u32> as _),
    added("__isoc23_wcstoul", unsigned::<u32> as _),
    added("__isoc23_wcstoull", unsigned::<u32> as _),
    added("__isoc23_wcstoumax", unsigned::<u32> as _),
    added("strlcpy", strlcpy as _),
    added("strlcat", strlcat as _),
    added("__strlcpy_chk", strlcpy_chk as _),
    added("__strlcat_chk", strlcat_chk as _),
];

/// A narrow or wide character, with the host's parsers for strings of it.
trait Unit: Copy + Into<u32> {
    const SIGNED: Parser<Self, i64>;
    const UNSIGNED: Parser<Self, u64>;
}

type Parser<U, T> = unsafe extern "C" fn(*const U, *mut *const U, c_int) -> T;

#[allow(clashing_extern_declarations)]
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
}

impl Unit for u32 {
    const SIGNED: Parser<u32, i64> = wcstoimax;
    const UNSIGNED: Parser<u32, u64> = wcstoumax;
}

/// Reads C23's one addition, a number with the prefix `0b`. The value saturates past 64 bits.
unsafe fn binary<U: Unit>(text: *const U, end: *mut *const U, base: c_int) -> Option<i128> {
    if base != 0 && base != 2 {
        return None;
    }
    let at = |index: usize| char::from_u32((*text.add(index)).into()).unwrap_or('\0');
    let mut next = (0..)
        .take_while(|&index| matches!(at(index), ' ' | '\t'..='\r'))
        .count();
    let sign = if at(next) == '-' { -1 } else { 1 };
    next += usize::from(matches!(at(next), '-' | '+'));
    if at(next) != '0' || !matches!(at(next + 1), 'b' | 'B') || !at(next + 2).is_digit(2) {
        return None;
    }
    next += 2;
    let mut value: i128 = 0;
    while let Some(digit) = at(next).to_digit(2) {
        value = (value * 2 + i128::from(digit)).min(1 << 64);
        next += 1;
    }
    if !end.is_null() {
        *end = text.add(next);
    }
    Some(sign * value)
}

unsafe extern "C" fn signed<U: Unit>(text: *const U, end: *mut *const U, base: c_int) -> i64 {
    let Some(value) = binary(text, end, base) else {
        return U::SIGNED(text, end, base);
    };
    let limit = if value < 0 { i64::MIN } else { i64::MAX };
    value
        .try_into()
        .unwrap_or_else(|_| fail(libc::ERANGE, limit))
}

unsafe extern "C" fn unsigned<U: Unit>(text: *const U, end: *mut *const U, base: c_int) -> u64 {
    match binary(text, end, base) {
        None => U::UNSIGNED(text, end, base),
        Some(value) if value.unsigned_abs() > u64::MAX.into() => fail(libc::ERANGE, u64::MAX),
        Some(value) => value as u64,
    }
}

unsafe extern "C" fn strlcpy(to: *mut c_char, from: *const c_char, size: usize) -> usize {
    let len = bytes(from).len();
    if let Some(room) = size.checked_sub(1) {
        libc::memmove(to.cast(), from.cast::<c_void>(), len.min(room));
        *to.add(len.min(room)) = 0;
    }
    len
}

unsafe extern "C" fn strlcat(to: *mut c_char, from: *const c_char, size: usize) -> usize {
    let used = libc::strnlen(to, size);
    used + strlcpy(to.add(used), from, size - used)
}

unsafe extern "C" fn strlcpy_chk(
    to: *mut c_char,
    from: *const c_char,
    n: usize,
    room: usize,
) -> usize {
    fits(n, room);
    strlcpy(to, from, n)
}

unsafe extern "C" fn strlcat_chk(
    to: *mut c_char,
    from: *const c_char,
    n: usize,
    room: usize,
) -> usize {
    fits(n, room);
    strlcat(to, from, n)
}

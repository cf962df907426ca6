//! glibc's functions on `_Float128`.

// It is passed in a vector register, as a `Quad` is.
#![allow(improper_ctypes_definitions)]

use core::ffi::{c_char, c_int};

use super::float::Quad;
use super::float128::{self, INFINITY as INFINITY_128};
use crate::c_text::bytes;
use crate::errno::{errno, set_errno};

exports! {
    __issignalingf128 __isnanf128 __isinff128 __finitef128 __signbitf128 strtof128 strfromf128
    wcstof128
}

pub(super) unsafe extern "C" fn strtof128(text: *const c_char, end: *mut *mut c_char) -> Quad {
    // Every floating type has the same syntax, so musl finds where the number ends.
    let (mut stop, error) = (core::ptr::null_mut(), errno());
    libc::strtod(text, &mut stop);
    set_errno(error);
    if !end.is_null() {
        *end = stop;
    }
    let number = core::slice::from_raw_parts(text.cast(), stop.offset_from_unsigned(text));
    // SAFETY: both types are 16 bytes, any of which are valid.
    core::mem::transmute::<u128, Quad>(float128::parse(number))
}

pub(super) unsafe extern "C" fn wcstof128(
    text: *const libc::wchar_t,
    end: *mut *const libc::wchar_t,
) -> Quad {
    // A number is all ASCII, so each of its wide characters becomes one byte.
    let ascii = (0..).map_while(|index| {
        u8::try_from(*text.add(index))
            .ok()
            .filter(|&it| matches!(it, 1..0x80))
    });
    let (narrow, mut stop): (alloc::vec::Vec<u8>, _) =
        (ascii.chain([0]).collect(), core::ptr::null_mut());
    let value = strtof128(narrow.as_ptr().cast(), &mut stop);
    if !end.is_null() {
        *end = text.add(stop.addr() - narrow.as_ptr().addr());
    }
    value
}

unsafe extern "C" fn strfromf128(
    to: *mut c_char,
    size: usize,
    format: *const c_char,
    x: Quad,
) -> c_int {
    // glibc too aborts on any other format.
    let text = float128::print(bytes(format), bits(x)).unwrap_or_else(|| std::process::abort());
    libc::snprintf(
        to,
        size,
        c"%.*s".as_ptr(),
        text.len() as c_int,
        text.as_ptr(),
    )
}

fn bits(x: Quad) -> u128 {
    // SAFETY: both types are 16 bytes, any of which are valid.
    unsafe { core::mem::transmute::<Quad, u128>(x) }
}

/// The sign and the rest.
fn split(x: Quad) -> (bool, u128) {
    (bits(x) >> 127 != 0, bits(x) << 1 >> 1)
}

pub(super) extern "C" fn __isnanf128(x: Quad) -> c_int {
    (split(x).1 > INFINITY_128).into()
}

pub(super) extern "C" fn __issignalingf128(x: Quad) -> c_int {
    (split(x).1 > INFINITY_128 && split(x).1 & 1 << 111 == 0).into()
}

pub(super) extern "C" fn __isinff128(x: Quad) -> c_int {
    match split(x) {
        (false, INFINITY_128) => 1,
        (true, INFINITY_128) => -1,
        _ => 0,
    }
}

pub(super) extern "C" fn __finitef128(x: Quad) -> c_int {
    (split(x).1 < INFINITY_128).into()
}

extern "C" fn __signbitf128(x: Quad) -> c_int {
    split(x).0.into()
}

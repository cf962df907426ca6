//! Numbers to and from text: the `strto*` functions with glibc's `errno`, and `strfrom*`.

use core::ffi::{c_char, c_int, c_void};

use super::unit::Unit;
use super::variadic::VaList;
use crate::c_text::bytes;
use crate::errno::parsing;

exports! {
    strtol strtoll strtoimax strtoul strtoull strtoumax wcstol wcstoll wcstoimax wcstoul wcstoull
    wcstoumax __strtol_internal __strtoll_internal __strtoul_internal __strtoull_internal
    strtod strtof wcstod wcstof strtod_l strtof_l __strtod_l __strtof_l strfromd strfromf strfroml
}

/// Defines each name as musl's function less its `EINVAL`. The text is narrow or wide.
macro_rules! parsers {
    ($($name:ident -> $result:ty;)*) => {$(
        unsafe extern "C" fn $name(
            text: *const c_void,
            end: *mut c_void,
            base: c_int,
        ) -> $result {
            #[allow(clashing_extern_declarations)]
            unsafe extern "C" {
                fn $name(text: *const c_void, end: *mut c_void, base: c_int) -> $result;
            }
            parsing(base, || $name(text, end, base))
        }
    )*};
}

parsers! {
    strtol -> i64;
    wcstol -> i64;
    strtoul -> u64;
    wcstoul -> u64;
}

/// Whether the text of a NaN has a minus sign, and the number in its parentheses. musl drops both.
pub(super) unsafe fn nan_details<U: Unit>(text: *const U) -> (bool, u64) {
    let mut rest = (0..).map(|index| (*text.add(index)).byte());
    let is_negative = rest
        .by_ref()
        .take_while(|byte| !b"aA".contains(byte))
        .filter(|&it| it == b'-')
        .count()
        != 0;
    let inside = (rest.nth(1) == Some(b'(')).then(|| {
        let inside: alloc::vec::Vec<u8> = rest
            .take_while(|byte| !b")\0".contains(byte))
            .take(64)
            .chain([0])
            .collect();
        super::nan::payload(inside.as_ptr().cast())
    });
    (is_negative, inside.unwrap_or(0))
}

macro_rules! float_parsers {
    ($($name:ident($unit:ty) -> $result:ident, $bits:ty;)*) => {$(
        pub(super) unsafe extern "C" fn $name(text: *const $unit, end: *mut c_void) -> $result {
            unsafe extern "C" {
                fn $name(text: *const $unit, end: *mut c_void) -> $result;
            }
            let value = parsing(0, || $name(text, end));
            if !value.is_nan() {
                return value;
            }
            let (is_negative, payload) = nan_details(text);
            let payload = payload as $bits & ((1 << ($result::MANTISSA_DIGITS - 2)) - 1);
            $result::from_bits(value.to_bits() | payload).copysign(if is_negative { -1.0 } else { 1.0 })
        }
    )*};
}

float_parsers! {
    strtod(u8) -> f64, u64;
    wcstod(u32) -> f64, u64;
    strtof(u8) -> f32, u32;
    wcstof(u32) -> f32, u32;
}

// `long`, `long long` and `intmax_t` are one type.
use {strtol as strtoll, strtol as strtoimax, strtoul as strtoull, strtoul as strtoumax};
use {wcstol as wcstoll, wcstol as wcstoimax, wcstoul as wcstoull, wcstoul as wcstoumax};
// A further argument, a grouping flag or a locale, makes no difference in musl's locales.
use {strtod as strtod_l, strtod as __strtod_l, strtof as strtof_l, strtof as __strtof_l};
use {strtol as __strtol_internal, strtol as __strtoll_internal};
use {strtoul as __strtoul_internal, strtoul as __strtoull_internal};

unsafe extern "C" fn strfromd(
    to: *mut c_char,
    size: usize,
    format: *const c_char,
    value: f64,
) -> c_int {
    libc::snprintf(to, size, format, value)
}

unsafe extern "C" fn strfromf(
    to: *mut c_char,
    size: usize,
    format: *const c_char,
    value: f32,
) -> c_int {
    strfromd(to, size, format, value.into())
}

// A `long double` is passed as a variable argument would be.
variadic!(strfroml(3) => print_long_double);

unsafe extern "C" fn print_long_double(
    to: *mut c_char,
    size: usize,
    format: *const c_char,
    list: &mut VaList,
) -> c_int {
    let (start, letter) = bytes(format).split_at(bytes(format).len().saturating_sub(1));
    super::native_printf::vsnprintf(
        to,
        size,
        [start, b"L", letter, b"\0"].concat().as_ptr().cast(),
        list,
    )
}

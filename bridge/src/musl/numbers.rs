//! Numbers to and from text: the `strto*` functions with glibc's `errno`, and `strfrom*`.

use core::ffi::{c_char, c_int, c_void};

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
    ($($name:ident($($base:ident)?) -> $result:ty;)*) => {$(
        unsafe extern "C" fn $name(
            text: *const c_void,
            end: *mut c_void,
            $($base: c_int,)?
        ) -> $result {
            #[allow(clashing_extern_declarations)]
            unsafe extern "C" {
                fn $name(text: *const c_void, end: *mut c_void $(, $base: c_int)?) -> $result;
            }
            parsing(0 $(| $base)?, || $name(text, end $(, $base)?))
        }
    )*};
}

parsers! {
    strtol(base) -> i64;
    wcstol(base) -> i64;
    strtoul(base) -> u64;
    wcstoul(base) -> u64;
    strtod() -> f64;
    wcstod() -> f64;
    strtof() -> f32;
    wcstof() -> f32;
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

//! musl's own formatter, whose name an adapter reuses.

use core::ffi::{c_char, c_int};

use super::variadic::VaList;

pub(super) type Format = *const c_char;

unsafe extern "C" {
    pub(super) fn vsnprintf(
        to: *mut c_char,
        size: usize,
        format: Format,
        list: &mut VaList,
    ) -> c_int;
}

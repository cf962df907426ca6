//! musl's own formatters, whose names the adapters reuse.

use core::ffi::{c_char, c_int};

use libc::{FILE, wchar_t};

use super::variadic::VaList;

pub(super) type Format = *const c_char;

unsafe extern "C" {
    pub(super) fn vfprintf(stream: *mut FILE, format: Format, list: &mut VaList) -> c_int;
    pub(super) fn vdprintf(fd: c_int, format: Format, list: &mut VaList) -> c_int;
    pub(super) fn vsnprintf(
        to: *mut c_char,
        size: usize,
        format: Format,
        list: &mut VaList,
    ) -> c_int;
    pub(super) fn vasprintf(to: &mut *mut c_char, format: Format, list: &mut VaList) -> c_int;
    pub(super) fn vsyslog(priority: c_int, format: Format, list: &mut VaList);
    pub(super) fn vfwprintf(stream: *mut FILE, format: *const wchar_t, list: &mut VaList) -> c_int;
    pub(super) fn vswprintf(
        to: *mut wchar_t,
        size: usize,
        format: *const wchar_t,
        list: &mut VaList,
    ) -> c_int;
}

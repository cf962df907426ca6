//! The functions of `include/sograft.h`: dlfcn as loaded code gets it, with the program as caller.

use super::defaults;
use super::dladdr::{self, AddressInfo};
use super::dlfcn::{self, bytes, invalid};
use crate::error::{Error, ErrorKind, Result};
use crate::link::Space;
use crate::loader;
use crate::search::Source;
use alloc::string::ToString;
use core::ffi::{c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Gives the value, or `failed`, and sets or clears the thread's message, which is the full one.
fn report<T>(result: Result<T>, failed: T) -> T {
    let text = result.as_ref().err().map(Error::to_string);
    crate::tls::set_message(text.as_deref().map(str::as_bytes));
    result.unwrap_or(failed)
}

/// Runs `work`, and turns a panic into `failed` and a message.
fn guarded<T>(failed: T, work: impl FnOnce() -> T) -> T {
    // This makes a static link keep the start-up and exit hooks.
    super::services();
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let error = Error::new(ErrorKind::System, "internal error: sograft panicked");
        report(Err(error), failed)
    })
}

/// As [`guarded`], for work that gives a handle or an address, or else null and a message.
fn pointer(work: impl FnOnce() -> Result<usize>) -> usize {
    guarded(0, || report(work(), 0))
}

/// # Safety
/// As for `sograft_open`.
unsafe fn open(source: Source<'_>, flags: c_int) -> Result<usize> {
    // A bit that was ignored could never be given a meaning.
    const HEADER_FLAGS: c_int = 0x110f;
    if flags & !HEADER_FLAGS != 0 {
        return Err(invalid("invalid mode: it has a flag that sograft.h lacks"));
    }
    // Unlike `dlopen`, it asks for one whatever the program's libc.
    const BINDING_MODES: c_int = 3;
    if flags & BINDING_MODES == 0 {
        return Err(invalid(
            "invalid mode: it needs SOGRAFT_LAZY or SOGRAFT_NOW",
        ));
    }
    // SAFETY: the caller's promise.
    unsafe { dlfcn::open_source(loader::program()?, Space::BASE, source, flags) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sograft_open(name: *const c_char, flags: c_int) -> usize {
    // SAFETY: the header asks for null or a C string, and for a sound library.
    pointer(|| unsafe { open(Source::from(bytes(name)), flags) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sograft_open_memory(
    name: *const c_char,
    data: *const u8,
    size: usize,
    flags: c_int,
) -> usize {
    pointer(|| {
        // SAFETY: the header asks for a C string.
        let name = unsafe { bytes(name) };
        if name.is_empty() || data.is_null() || isize::try_from(size).is_err() {
            return Err(invalid(
                "sograft_open_memory needs a name, data and its size",
            ));
        }
        // SAFETY: the header asks for `size` readable bytes.
        let data = unsafe { core::slice::from_raw_parts(data, size) };
        // SAFETY: and for a sound library.
        unsafe { open(Source::bytes(name, data), flags) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sograft_sym(handle: usize, name: *const c_char) -> usize {
    // SAFETY: the header asks for a C string.
    let name = unsafe { bytes(name) };
    pointer(|| dlfcn::look_up(handle, name, None, loader::program()?.id.0))
}

#[unsafe(no_mangle)]
extern "C" fn sograft_close(handle: usize) -> c_int {
    guarded(-1, || report(dlfcn::close_handle(handle).map(|()| 0), -1))
}

#[unsafe(no_mangle)]
extern "C" fn sograft_error() -> *const c_char {
    dlfcn::error()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sograft_addr(address: usize, info: *mut AddressInfo) -> c_int {
    if info.is_null() {
        return 0;
    }
    // SAFETY: the header asks for a `sograft_info`, which is laid out as `Dl_info`.
    guarded(0, || unsafe { dladdr::address(address, info) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sograft_export(name: *const c_char, address: usize) -> c_int {
    // SAFETY: the header asks for a C string.
    let name = unsafe { bytes(name) };
    let export = || match name.is_empty() || address == 0 {
        true => Err(invalid("sograft_export needs a name and an address")),
        false => {
            defaults::add_import(name, address);
            Ok(0)
        }
    };
    guarded(-1, || report(export(), -1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_headers_flags_are_taken() {
        let defined = include_str!("../../include/sograft.h").lines();
        let values = defined.filter_map(|line| line.strip_prefix("#define ")?.split_once(" 0x"));
        let flags = values.map(|(_, digits)| c_int::from_str_radix(digits, 16).unwrap());
        let flags = flags.fold(0, |all, flag| all | flag);
        for bit in (0..32).map(|shift| 1 << shift) {
            // SAFETY: it opens nothing.
            let is_taken = unsafe { open(Source::from(""), bit | 2) }.is_ok();
            assert_eq!(is_taken, flags & bit != 0, "{bit:#x}");
        }
    }

    #[test]
    fn a_panic_becomes_a_failure_with_a_message() {
        assert_eq!(guarded(-1, || panic!("a bug")), -1);
        // SAFETY: the message is null or a C string.
        let message = unsafe { bytes(sograft_error()) };
        assert_eq!(message, b"internal error: sograft panicked");
    }
}

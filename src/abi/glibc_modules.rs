//! Opens the modules that static glibc wants for itself: character sets for iconv, NSS services.
//!
//! Its own way maps a second libc and an ld.so, and crashes in a module that uses TLS. These four
//! functions are all that glibc uses of one member of `libc.a`, so the linker leaves it out.

use super::dlfcn::{by_handle, look_up, open_for};
use super::services;
use crate::link::Space;
use crate::loader;
use core::ffi::{CStr, c_char, c_int};

/// Refers to the functions, so that a linker takes them out of a static library.
#[inline]
pub fn keep() {
    core::hint::black_box(__libc_dlopen_mode as *const ());
}

// glibc takes a null result for a missing module and never asks why, so `dlerror` is left alone.

#[unsafe(no_mangle)]
unsafe extern "C" fn __libc_dlopen_mode(name: *const c_char, flags: c_int) -> usize {
    // SAFETY: glibc passes a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    // SAFETY: the modules are a part of the machine's libc.
    let opened = loader::program()
        .and_then(|program| unsafe { open_for(program, Space::BASE, name, flags) });
    opened.unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __libc_dlsym(handle: usize, name: *const c_char) -> usize {
    // SAFETY: glibc passes a C string.
    unsafe { __libc_dlvsym(handle, name, core::ptr::null()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __libc_dlvsym(
    handle: usize,
    name: *const c_char,
    version: *const c_char,
) -> usize {
    // SAFETY: glibc passes C strings.
    let text = |text| unsafe { CStr::from_ptr(text) }.to_bytes();
    let version = (!version.is_null()).then(|| text(version));
    let found = loader::program().and_then(|it| look_up(handle, text(name), version, it.id.0));
    found.unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn __libc_dlclose(handle: usize) -> c_int {
    let id = by_handle(handle).map(|object| object.id);
    id.and_then(|id| loader::close(id, false, services()))
        .is_err()
        .into()
}

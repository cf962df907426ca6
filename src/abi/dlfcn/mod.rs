//! `dlopen`, `dlsym` and their kin, with glibc's meaning.
//!
//! Those that depend on their caller take its id as a fourth argument, which its thunk adds. Each
//! makes sure of its stack first, since the caller's may be all but used up.

mod flags;
mod lookup;
mod open;

pub use lookup::{by_handle, look_up};
#[cfg(all(feature = "bridge", target_feature = "crt-static"))]
pub use open::open_for;
#[cfg(feature = "capi")]
pub use open::open_source;

use super::SERVICES;
use crate::error::{Error, ErrorKind, Result};
use crate::link::{DIRECTORY, Id, Object, Space};
use crate::runtime::with_headroom;
use crate::{host, loader, tls};
use alloc::sync::Arc;
use core::ffi::{CStr, c_char, c_int, c_long};

pub unsafe extern "C-unwind" fn open(
    name: *const c_char,
    flags: c_int,
    _: usize,
    id: usize,
) -> usize {
    // SAFETY: `dlopen`'s contract.
    with_headroom(&mut || report(unsafe { open::open_at_home(id, bytes(name), flags) }, 0))
}

pub unsafe extern "C-unwind" fn open_in(
    namespace: c_long,
    name: *const c_char,
    flags: c_int,
    id: usize,
) -> usize {
    with_headroom(&mut || {
        // SAFETY: `dlmopen`'s contract.
        let opened = unsafe { open::open_in(namespace, id, bytes(name), flags) };
        report(opened, 0)
    })
}

pub unsafe extern "C" fn symbol(handle: usize, name: *const c_char, _: usize, id: usize) -> usize {
    // SAFETY: `dlsym`'s contract.
    with_headroom(&mut || report(look_up(handle, unsafe { bytes(name) }, None, id), 0))
}

pub unsafe extern "C" fn versioned_symbol(
    handle: usize,
    name: *const c_char,
    version: *const c_char,
    id: usize,
) -> usize {
    with_headroom(&mut || {
        // SAFETY: `dlvsym`'s contract.
        let (name, version) = unsafe { (bytes(name), bytes(version)) };
        report(look_up(handle, name, Some(version), id), 0)
    })
}

pub extern "C-unwind" fn close(handle: usize) -> c_int {
    with_headroom(&mut || report(close_handle(handle).map(|()| 0), -1))
}

pub extern "C" fn error() -> *const c_char {
    tls::take_message()
}

pub fn close_handle(handle: usize) -> Result<()> {
    let id = by_handle(handle)?.id;
    loader::close(id, false, &SERVICES).map(drop)
}

/// Gives the value, or `failed`, and sets or clears the thread's `dlerror` text. That is in glibc's
/// words, which foreign-function layers parse.
pub fn report<T>(result: Result<T>, failed: T) -> T {
    let text = result
        .as_ref()
        .err()
        .map(|error| error.as_dlerror(program_name()));
    tls::set_message(text.as_deref());
    result.unwrap_or(failed)
}

/// What glibc calls the program: its first argument.
pub fn program_name() -> &'static CStr {
    let arguments = host::arguments();
    if arguments.count == 0 {
        return c"";
    }
    // SAFETY: there is a first argument, and it lasts as long as the process.
    unsafe { CStr::from_ptr(*arguments.values) }
}

pub fn invalid(cause: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, cause)
}

/// # Safety
/// `text` must be null or a C string.
pub unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    if text.is_null() {
        &[]
    } else {
        // SAFETY: the caller's promise.
        unsafe { CStr::from_ptr(text) }.to_bytes()
    }
}

/// The library that a thunk was made for. If that is gone, the program takes its place.
pub fn caller(id: usize) -> Result<Arc<Object>> {
    DIRECTORY
        .read(|directory| directory.get(Id(id)).cloned())
        .map_or_else(loader::program, Ok)
}

/// The namespace that an object's own requests go to.
pub fn home(object: &Object) -> Space {
    if object.is_runtime() {
        Space::BASE
    } else {
        object.space()
    }
}

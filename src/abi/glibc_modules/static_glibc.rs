//! Replaces two members of glibc's `libc.a`. With all that glibc uses of them defined here, the
//! linker leaves them out.
//!
//! The first opens modules. It would map a second libc and an ld.so, and crash in a module that uses
//! TLS. The second opens files, among them the cache of character sets, at the path that the
//! building machine has for it. Where that fails, glibc is pointed at this machine's directory.

use super::super::dlfcn::by_handle;
use super::super::services;
use crate::loader;
use alloc::ffi::CString;
use core::ffi::{CStr, c_char, c_int, c_long};

/// Refers to the functions, so that a linker takes them out of a static library.
#[inline]
pub fn keep() {
    core::hint::black_box(__libc_dlopen_mode as *const ());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __libc_dlopen_mode(name: *const c_char, flags: c_int) -> usize {
    // SAFETY: glibc passes a C string.
    super::open(unsafe { CStr::from_ptr(name) }.to_bytes(), flags).unwrap_or(0)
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
    super::find(handle, text(name), version).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn __libc_dlclose(handle: usize) -> c_int {
    let id = by_handle(handle).map(|object| object.id);
    id.and_then(|id| loader::close(id, false, services()))
        .is_err()
        .into()
}

const SYS_OPENAT: c_long = crate::arch::linux::OPENAT as c_long;
const AT_FDCWD: c_int = -100;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    /// The directories whose `gconv-modules` files glibc reads, before the one that it was built with.
    static mut __gconv_path_envvar: *const c_char;
}

/// `open`, for glibc's own files.
#[unsafe(no_mangle)]
unsafe extern "C" fn __open_nocancel(path: *const c_char, flags: c_int, mode: u32) -> c_int {
    // SAFETY: glibc passes a C string. The kernel reads `mode` only with flags that come with one.
    let (file, path) = unsafe {
        let file = syscall(SYS_OPENAT, AT_FDCWD, path, flags, mode) as c_int;
        (
            file,
            (file < 0 && !path.is_null()).then(|| CStr::from_ptr(path)),
        )
    };
    if path.is_some_and(|path| path.to_bytes().ends_with(b"/gconv-modules.cache"))
        && let Some(Ok(directory)) = super::gconv_directory().map(CString::new)
    {
        // SAFETY: glibc tries the cache once, under a lock, and reads the variable only afterwards.
        unsafe { __gconv_path_envvar = directory.into_raw() };
    }
    file
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __open64_nocancel(path: *const c_char, flags: c_int, mode: u32) -> c_int {
    // SAFETY: it is another name for the same function.
    unsafe { __open_nocancel(path, flags, mode) }
}

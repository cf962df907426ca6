//! A static program's own `dl*` functions, in place of those in `libc.a`.
//!
//! All nine are here, in one module and so in one object file. If one were left to libc, the
//! linker would take that member of `libc.a`, and find that it defines others again.

use super::dladdr::{self, AddressInfo};
use super::dlfcn::{self, report};
use super::dlinfo;
use crate::loader;
use core::ffi::{c_char, c_int, c_long, c_void};

/// Runs `call` with the id of the program, which is the only caller: loaded code gets thunks.
fn as_program(call: impl FnOnce(usize) -> usize) -> usize {
    // This makes a link from a static library keep the start-up and exit hooks.
    super::services();
    match loader::program() {
        Ok(program) => call(program.id.0),
        Err(error) => report(Err(error), 0),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn dlopen(name: *const c_char, flags: c_int) -> usize {
    // SAFETY: `dlopen`'s contract.
    as_program(|id| unsafe { dlfcn::open(name, flags, 0, id) })
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn dlmopen(namespace: c_long, name: *const c_char, flags: c_int) -> usize {
    // SAFETY: `dlmopen`'s contract.
    as_program(|id| unsafe { dlfcn::open_in(namespace, name, flags, id) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(handle: usize, name: *const c_char) -> usize {
    // SAFETY: `dlsym`'s contract.
    as_program(|id| unsafe { dlfcn::symbol(handle, name, 0, id) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlvsym(handle: usize, name: *const c_char, version: *const c_char) -> usize {
    // SAFETY: `dlvsym`'s contract.
    as_program(|id| unsafe { dlfcn::versioned_symbol(handle, name, version, id) })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn dlclose(handle: usize) -> c_int {
    dlfcn::close(handle)
}

#[unsafe(no_mangle)]
extern "C" fn dlerror() -> *const c_char {
    dlfcn::error()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dladdr(address: usize, info: *mut AddressInfo) -> c_int {
    // SAFETY: `dladdr`'s contract.
    unsafe { dladdr::address(address, info) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dladdr1(
    address: usize,
    info: *mut AddressInfo,
    extra: *mut usize,
    which: c_int,
) -> c_int {
    // SAFETY: `dladdr1`'s contract.
    unsafe { dladdr::address_with_extra(address, info, extra, which) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlinfo(handle: usize, request: c_int, result: *mut c_void) -> c_int {
    // SAFETY: `dlinfo`'s contract.
    unsafe { dlinfo::info(handle, request, result, 0) }
}

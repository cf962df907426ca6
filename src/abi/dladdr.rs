//! `dladdr` and `dladdr1`: the module and the symbol at an address. A signal handler may ask.

use super::dlfcn::program_name;
use crate::link::{DIRECTORY, Visit};
use crate::{host, loader};
use core::ffi::{CStr, c_int};
use core::ptr::null;

pub use host::AddressInfo;

const RTLD_DL_SYMENT: c_int = 1;
pub const RTLD_DL_LINKMAP: c_int = 2;

pub struct Description {
    pub info: AddressInfo,
    /// The symbol's entry or the module's link map, as asked.
    pub extra: usize,
    /// It keeps the pointers good, if the module is one of ours.
    _visit: Option<Visit>,
}

/// What `dladdr1` says of `address`. It takes no lock and does not touch the heap, except for a
/// module that the host has loaded or may have unloaded since our last open.
pub fn describe(address: usize, which: c_int) -> Option<Description> {
    // Loaded code cannot be the one to ask first.
    if DIRECTORY.read(|directory| directory.host_stamp.is_none()) {
        loader::refresh();
    }
    let now = host::stamp_without_waiting();
    let Some(object) = DIRECTORY.read(|it| it.module_at(address, now).map(Visit::new)) else {
        let (info, extra) = host::describe_address(address, which)?;
        return Some(Description {
            info,
            extra,
            _visit: None,
        });
    };
    let symbol = object.symbol_at(address);
    let (name, symbol_address) = match symbol {
        Some(it) => (object.symbols.c_name(it), object.image.address(it.value())),
        // The bridge knows where each of libc's functions starts, though not where it ends.
        None if object.is_program() => {
            host::bridge::name_at(address).map_or((None, 0), |name| (Some(name), address))
        }
        None => (None, 0),
    };
    let path = if object.is_program() {
        program_name()
    } else {
        &object.path
    };
    Some(Description {
        info: AddressInfo {
            path: path.as_ptr(),
            base: object.base(),
            symbol: name.map_or(null(), CStr::as_ptr),
            symbol_address,
        },
        extra: match which {
            RTLD_DL_SYMENT => symbol.map_or(0, |symbol| symbol.entry_address()),
            _ => object.handle(),
        },
        _visit: Some(object),
    })
}

pub unsafe extern "C" fn address(address: usize, info: *mut AddressInfo) -> c_int {
    // SAFETY: `dladdr`'s contract is a part of `dladdr1`'s.
    unsafe { address_with_extra(address, info, core::ptr::null_mut(), 0) }
}

pub unsafe extern "C" fn address_with_extra(
    address: usize,
    info: *mut AddressInfo,
    extra: *mut usize,
    which: c_int,
) -> c_int {
    let Some(description) = describe(address, which) else {
        return 0;
    };
    // SAFETY: `dladdr1`'s contract.
    unsafe {
        info.write(description.info);
        if matches!(which, RTLD_DL_SYMENT | RTLD_DL_LINKMAP) {
            extra.write(description.extra);
        }
    }
    1
}

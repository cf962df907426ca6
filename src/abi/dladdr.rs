//! `dladdr` and `dladdr1`: the module and the symbol at an address.

use crate::link::Object;
use crate::{host, loader};
use alloc::sync::Arc;
use core::ffi::{CStr, c_char, c_int};
use core::ptr::null;

/// `Dl_info`.
#[repr(C)]
pub struct AddressInfo {
    pub path: *const c_char,
    base: usize,
    pub symbol: *const c_char,
    pub symbol_address: usize,
}

/// The object that holds `address`, and pointers that last as long as it does.
pub fn describe_address(address: usize) -> Option<(Arc<Object>, AddressInfo)> {
    let object = loader::object_at(address)?;
    let symbol = object.symbol_at(address);
    let arguments = host::arguments();
    let path = match object.path.is_empty() && arguments.count > 0 {
        // SAFETY: a count above 0 means that there is a first argument.
        true => unsafe { *arguments.values },
        false => object.path.as_ptr(),
    };
    let info = AddressInfo {
        path,
        base: object.image.range().start,
        symbol: symbol
            .and_then(|symbol| object.symbols.c_name(symbol))
            .map_or(null(), CStr::as_ptr),
        symbol_address: symbol.map_or(0, |symbol| object.image.address(symbol.value())),
    };
    Some((object, info))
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
    const RTLD_DL_SYMENT: c_int = 1;
    const RTLD_DL_LINKMAP: c_int = 2;
    let Some((object, description)) = describe_address(address) else {
        return 0;
    };
    // SAFETY: `dladdr1`'s contract.
    unsafe {
        info.write(description);
        match which {
            RTLD_DL_SYMENT => extra.write(
                object
                    .symbol_at(address)
                    .map_or(0, |symbol| symbol.entry_address()),
            ),
            RTLD_DL_LINKMAP => extra.write(object.handle()),
            _ => {}
        }
    }
    1
}

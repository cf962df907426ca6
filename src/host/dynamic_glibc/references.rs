//! ld.so's count of the references to a module.

use super::internals::INTERNALS;
use crate::host::{Identity, LinkMap};
use core::ffi::{CStr, c_char, c_int};

/// Adds a reference, and gives what [`release`] takes. `None` if the module has been unloaded.
pub fn hold(module: Identity, path: &CStr) -> Option<usize> {
    type Open = unsafe extern "C" fn(*const c_char, c_int) -> usize;
    /// `RTLD_LAZY | RTLD_NOLOAD`: it loads nothing and binds nothing.
    const ONLY_COUNT: c_int = 5;
    // A program without libdl cannot close anything either.
    let Some(dlopen) = INTERNALS.get()?.dlopen.filter(|_| module.link_map != 0) else {
        return Some(0);
    };
    // SAFETY: that is the function's type.
    let handle = unsafe { core::mem::transmute::<usize, Open>(dlopen)(path.as_ptr(), ONLY_COUNT) };
    // SAFETY: a handle is a link map, and this one is held.
    let is_same = || unsafe { (*(handle as *const LinkMap)).bias } == module.bias;
    if handle == module.link_map && is_same() {
        return Some(handle);
    }
    // SAFETY: the reference, if there is one, was added above.
    unsafe { release(handle) };
    None
}

/// # Safety
/// `handle` must be 0, or a reference that is the caller's to give up.
pub unsafe fn release(handle: usize) {
    type Close = unsafe extern "C" fn(usize) -> c_int;
    let dlclose = INTERNALS.get().and_then(|internals| internals.dlclose);
    if let Some(dlclose) = dlclose.filter(|_| handle != 0) {
        // SAFETY: that is the function's type; and the caller's promise.
        unsafe { core::mem::transmute::<usize, Close>(dlclose)(handle) };
    }
}

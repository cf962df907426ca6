//! Keeping one of the host's modules loaded.

use super::internals::INTERNALS;
use super::{outer, own_address};
use crate::host::{Identity, LinkMap};
use core::ffi::{CStr, c_char, c_int};

/// A reference that ld.so or an outer copy of sograft counts, so that the module and all that it needs stay.
///
/// Taking or dropping one waits for ld.so's lock, under which the host's constructors run and may
/// call us. So no lock of ours may be held meanwhile.
pub struct Lease {
    module: Identity,
    /// What the loader takes back, or 0 if the module cannot be counted.
    handle: usize,
}

impl Lease {
    /// `None` if the module has been unloaded. It waits until one that is being loaded is complete.
    pub fn take(module: Identity, path: &CStr) -> Option<Self> {
        type Open = unsafe extern "C" fn(*const c_char, c_int) -> usize;
        /// `RTLD_LAZY | RTLD_NOLOAD`: it loads nothing and binds nothing.
        const ONLY_COUNT: c_int = 5;
        if let Some(outer) = outer() {
            let handle = (outer.lease)(own_address(), module.link_map, module.bias);
            return (handle != 0).then(|| Self { module, handle });
        }
        // A program without libdl cannot close anything either.
        let Some(dlopen) = INTERNALS.get()?.dlopen.filter(|_| module.link_map != 0) else {
            return Some(Self { module, handle: 0 });
        };
        // SAFETY: that is the function's type.
        let handle =
            unsafe { core::mem::transmute::<usize, Open>(dlopen)(path.as_ptr(), ONLY_COUNT) };
        let lease = Self { module, handle };
        // SAFETY: a handle is a link map, and this one is held.
        let is_same = || unsafe { (*(handle as *const LinkMap)).bias } == module.bias;
        (handle == module.link_map && is_same()).then_some(lease)
    }

    pub fn covers(&self, module: Identity) -> bool {
        self.module == module
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        type Close = unsafe extern "C" fn(usize) -> c_int;
        if let Some(outer) = outer() {
            return (outer.release)(self.handle);
        }
        let dlclose = INTERNALS.get().and_then(|internals| internals.dlclose);
        if let Some(dlclose) = dlclose.filter(|_| self.handle != 0) {
            // SAFETY: that is the function's type, and the reference is ours to give up.
            unsafe { core::mem::transmute::<usize, Close>(dlclose)(self.handle) };
        }
    }
}

//! Keeping one of the host's modules loaded.

use super::{outer, own_address, system};
use crate::host::Identity;
use core::ffi::CStr;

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
        let handle = match outer() {
            Some(outer) => Some((outer.lease)(own_address(), module.link_map, module.bias))
                .filter(|&handle| handle != 0),
            None => system::hold(module, path),
        }?;
        Some(Self { module, handle })
    }

    pub fn covers(&self, module: Identity) -> bool {
        self.module == module
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        match outer() {
            Some(outer) => (outer.release)(self.handle),
            // SAFETY: the reference is ours to give up.
            None => unsafe { system::release(self.handle) },
        }
    }
}

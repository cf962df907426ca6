//! From an address to its library and symbol.
#![forbid(unsafe_code)]

use crate::link::Object;
use crate::loader;
use alloc::sync::Arc;
use core::ffi::{CStr, c_void};
use core::fmt;

/// Finds the module that holds `address`, whether sograft or the system loaded it.
pub fn locate(address: *const c_void) -> Option<Location> {
    let address = address as usize;
    loader::object_at(address).map(|object| Location { object, address })
}

/// Where an address is. It keeps a library of sograft's mapped, though not open. Its names stay
/// good even if the system unloads one of its own.
pub struct Location {
    object: Arc<Object>,
    address: usize,
}

impl Location {
    /// The module's path. It is empty for the program.
    pub fn path(&self) -> &CStr {
        &self.object.path
    }

    /// The module's lowest address.
    pub fn base(&self) -> *const c_void {
        self.object.base() as *const c_void
    }

    /// The name of the exported symbol that covers the address.
    pub fn symbol(&self) -> Option<&CStr> {
        self.object.name_at(self.address)?.0
    }

    /// Where that symbol starts.
    pub fn symbol_address(&self) -> Option<*const c_void> {
        Some(self.object.name_at(self.address)?.1 as *const c_void)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Location")
            .field("path", &self.path())
            .field("symbol", &self.symbol())
            .finish()
    }
}

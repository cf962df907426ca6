//! The addresses that loaded code is given for TLS access and lazy binding.
//!
//! Each CPU's `stubs` are assembly with calling conventions of their own. They reach the Rust
//! functions of higher modules through the pointers here.

use super::cpu::stubs;
use core::sync::atomic::{AtomicUsize, Ordering::Release};

#[cfg(feature = "std")]
pub use stubs::call_on_stack;

/// Finds the calling thread's address of a variable, given its module id and offset.
pub type TlsSlowPath = unsafe extern "C" fn(module: usize, offset: usize) -> usize;

/// Binds a PLT slot, given the object's word in the GOT and the slot's index in `DT_JMPREL`. Returns the target.
pub type LazyResolver = extern "C" fn(object: usize, index: usize) -> usize;

pub(super) static TLS_SLOW_PATH: AtomicUsize = AtomicUsize::new(0);
pub(super) static LAZY_RESOLVER: AtomicUsize = AtomicUsize::new(0);

/// The address of our `__tls_get_addr`.
pub fn tls_get_addr_entry(slow_path: TlsSlowPath) -> usize {
    TLS_SLOW_PATH.store(slow_path as usize, Release);
    stubs::tls_get_addr as *const () as usize
}

/// A descriptor function whose argument is the module id above a signed 32-bit offset.
pub fn dynamic_descriptor_entry(slow_path: TlsSlowPath) -> usize {
    stubs::size_save_area();
    TLS_SLOW_PATH.store(slow_path as usize, Release);
    stubs::dynamic_descriptor as *const () as usize
}

/// A descriptor function whose argument is the offset from the thread pointer.
pub fn static_descriptor_entry() -> usize {
    stubs::static_descriptor as *const () as usize
}

/// A descriptor function whose argument is the address, for an undefined weak variable.
pub fn absolute_descriptor_entry() -> usize {
    stubs::absolute_descriptor as *const () as usize
}

/// The address that the first entry of a PLT is to jump to.
pub fn lazy_entry(resolver: LazyResolver) -> usize {
    stubs::size_save_area();
    LAZY_RESOLVER.store(resolver as usize, Release);
    stubs::lazy as *const () as usize
}

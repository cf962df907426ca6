//! An ordinary program, started by its libc's ld.so, or a library that was built for one.
//!
//! `system` is what differs between the two libcs. glibc unloads modules at any moment, and unasked:
//! `iconv` does so. One that ld.so loaded after the start may be touched only inside its walk over
//! the list, or under a [`Lease`].

#[macro_use]
mod weak;

mod either_loader;
mod launch;
mod leak_checker;
mod lease;
mod siblings;
#[cfg_attr(target_env = "gnu", path = "../dynamic_glibc/mod.rs")]
#[cfg_attr(target_env = "musl", path = "../dynamic_musl/mod.rs")]
mod system;

pub use either_loader::*;
pub use launch::Launch;
pub use leak_checker::{add_leak_root, remove_leak_root};
pub use lease::Lease;
#[cfg(target_env = "gnu")]
pub use system::{LoaderLock, holds_list_lock};
pub use system::{at_thread_exit, reset_after_fork};

/// Where our own module's import of `malloc` leads now.
pub fn bound_malloc() -> usize {
    unsafe extern "C" {
        safe fn malloc(size: usize) -> *mut *mut core::ffi::c_char;
    }
    core::hint::black_box(malloc as *const ()) as usize
}

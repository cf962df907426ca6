//! An ordinary program, started by glibc's ld.so, or a library that was built for one.
//!
//! ld.so unloads modules at any moment, and unasked: `iconv` does so. One that it loaded after the
//! start may be touched only inside its walk over the list, or under a [`Lease`].

#[macro_use]
mod weak;

mod counters;
mod either_loader;
mod internals;
mod launch;
mod leak_checker;
mod lease;
mod link_maps;
mod modules;
mod siblings;
mod threads;

pub use counters::reset_after_fork;
pub use either_loader::*;
pub use launch::Launch;
pub use leak_checker::{add_leak_root, remove_leak_root};
pub use lease::Lease;
pub use threads::at_thread_exit;

/// Where our own module's import of `malloc` leads now.
pub fn bound_malloc() -> usize {
    unsafe extern "C" {
        safe fn malloc(size: usize) -> *mut *mut core::ffi::c_char;
    }
    core::hint::black_box(malloc as *const ()) as usize
}

//! An ordinary program, started by glibc's ld.so.
//!
//! ld.so unloads modules at any moment, and unasked: `iconv` does so. One that it loaded after the
//! start may be touched only inside its walk over the list, or under a [`Lease`].

mod counters;
mod internals;
mod launch;
mod lease;
mod link_maps;
mod modules;
mod threads;

pub use counters::{reset_after_fork, stamp, stamp_without_waiting};
pub use internals::learn;
pub use launch::Launch;
pub use lease::Lease;
pub use modules::{
    describe_address, find_object, global_scope, iterate, modules, tls_address, tls_address_by_id,
};
pub use threads::{at_thread_exit, for_each_thread};

/// The `r_debug_extended` that debuggers read, given the program's `DT_DEBUG`.
pub fn debugger_record(dt_debug: usize) -> Option<usize> {
    super::glibc::has_extended_debug_record().then_some(dt_debug)
}

//! musl's ld.so, which is also its libc. It exports the same names as `dynamic_glibc`.
//!
//! It never unloads a module. One that the program opens later still counts as one that may go, so
//! that its users take a lease, which waits for its constructors.

mod debugger;
mod functions;
mod modules;
mod threads;

pub use crate::host::musl::unknown_layout;
pub use crate::host::thread_destructors::at_thread_exit;
pub use debugger::debugger_record;
pub use functions::{describe_address, hold, learn, release, tls_address_by_id};
pub use modules::{global_scope, modules, reset_after_fork, stamp, stamp_without_waiting};
pub use {functions::iterate, threads::for_each_thread};

use crate::host::{FoundObject, outer::Libc};

pub const LIBC: Libc = Libc::DynamicMusl;

/// musl has no `_dl_find_object`, so it cannot say without its lock.
pub fn find_object(_address: usize) -> Option<Option<FoundObject>> {
    None
}

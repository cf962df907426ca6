//! glibc's ld.so. It exports the same names as `dynamic_musl`.

mod counters;
mod internals;
mod link_maps;
mod locks;
mod modules;
mod references;
mod threads;

pub use crate::host::glibc::unknown_layout;
pub use counters::{reset_after_fork, stamp, stamp_without_waiting};
pub use internals::learn;
pub use locks::{LoaderLock, holds_list_lock};
pub use modules::*;
pub use references::{hold, release};
pub use threads::{at_thread_exit, for_each_thread};

use crate::host::{glibc::has_extended_debug_record, outer::Libc};

pub const LIBC: Libc = Libc::DynamicGlibc;

/// The `r_debug_extended` that debuggers read, given the program's `DT_DEBUG`.
pub fn debugger_record(dt_debug: usize) -> Option<usize> {
    has_extended_debug_record().then_some(dt_debug)
}

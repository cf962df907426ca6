//! The one seam to the operating system. `linux` and `none` export the same names.
//!
//! Nothing here touches `errno` or libc's locks. The types are the same on every system.

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "none.rs")]
mod system;

mod access;
mod errno;
pub mod path;
mod signals;
mod status;

pub use access::{Access, Advice, Placement};
pub use errno::Errno;
pub use signals::{Masked, SignalsBlocked};
pub use status::{Edition, FileId, FileKind, Offset, Status};
#[cfg(all(feature = "std", target_arch = "x86_64"))]
pub use system::program;
pub use system::{HAS_FILES, Threads, failed, file, pages, process, thread};

use crate::sync;
use core::fmt::{self, Write};

pub type Mutex<T> = sync::Mutex<T, Threads>;
pub type Guard<'a, T> = sync::Guard<'a, T, Threads>;
pub type PatientLock = sync::PatientLock<Threads>;
pub type Published<T> = sync::Published<T, Threads>;
#[cfg(feature = "std")]
pub type RawLock = sync::RawLock<Threads>;

/// Tells the calling thread from all others, also in a forked child.
#[inline]
pub fn current_thread() -> usize {
    <Threads as sync::Scheduler>::current_thread()
}

struct Stderr;

impl Write for Stderr {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        process::write_error(text.as_bytes()).map_err(|_| fmt::Error)
    }
}

/// Ends the process when loaded code needs something and there is no caller to tell.
/// It does not allocate, so a signal handler may come here.
pub fn fatal(message: fmt::Arguments<'_>) -> ! {
    let _ = writeln!(Stderr, "sograft: {message}");
    #[cfg(feature = "std")]
    std::process::abort();
    #[cfg(not(feature = "std"))]
    panic!("sograft: {message}");
}

/// As [`fatal`], for a lazily bound call that has no target. Scripts know ld.so's status for that.
pub fn fatal_lookup(message: fmt::Arguments<'_>) -> ! {
    #[cfg(feature = "std")]
    {
        let _ = writeln!(Stderr, "sograft: symbol lookup error: {message}");
        process::exit_at_once(127)
    }
    #[cfg(not(feature = "std"))]
    fatal(message)
}

//! System calls, owned mappings and locks. None of it touches `errno` or libc's heap.

mod bytes;
pub mod file;
mod lock;
mod mapping;
mod name_table;
mod near;
mod once;
mod perfect;
mod pool;
mod published;
mod scratch;
mod thunk;

pub use bytes::Bytes;
#[cfg(all(feature = "std", target_env = "gnu"))]
pub use lock::RawLock;
pub use lock::{Guard, Mutex, Progress};
pub use mapping::{Access, Mapping, Memory, page_size, protect};
pub use name_table::{Census, NameTable, NameTableBuilder};
pub use near::static_descriptor_near;
pub use once::Once;
pub use pool::Pool;
pub use published::Published;
pub use scratch::Scratch;
pub use thunk::OwnedThunks;
// What `fork` needs.
#[cfg(feature = "std")]
pub use {
    lock::MaskedGuard,
    published::forget_readers,
    thunk::{THUNKS, Thunks},
};

use crate::error::{Error, ErrorKind};
use alloc::{format, string::String};
use core::fmt::{self, Write};
use rustix::io::Errno;

/// What `errno` means, in words that are the same with and without `std`.
pub fn describe(errno: Errno) -> String {
    String::from(match errno {
        Errno::NOENT => "no such file",
        Errno::NOTDIR => "a part of the path is not a directory",
        Errno::ACCESS => "permission denied",
        Errno::PERM => "operation not permitted",
        Errno::NOMEM => "out of memory or address space",
        Errno::MFILE | Errno::NFILE => "too many open files",
        Errno::NAMETOOLONG => "the name is too long",
        Errno::LOOP => "too many symbolic links",
        _ => return format!("{errno}"),
    })
}

pub fn failed(call: &str, errno: Errno) -> Error {
    Error::new(
        ErrorKind::System,
        format!("{call} failed: {}", describe(errno)),
    )
}

/// Whether the thread with this kernel id is gone.
pub fn has_exited(thread: rustix::thread::Pid) -> bool {
    rustix::process::test_kill_process(thread) == Err(Errno::SRCH)
}

/// Ends the process when loaded code needs something and there is no caller to tell.
/// It does not allocate, so a signal handler may come here.
pub fn fatal(message: fmt::Arguments<'_>) -> ! {
    struct Stderr;
    impl Write for Stderr {
        #[allow(unused_unsafe, reason = "`stderr` is unsafe only without `std`")]
        fn write_str(&mut self, text: &str) -> fmt::Result {
            // SAFETY: at worst descriptor 2 is closed or reused, and the process is ending.
            let stderr = unsafe { rustix::stdio::stderr() };
            rustix::io::write(stderr, text.as_bytes())
                .map(drop)
                .map_err(|_| fmt::Error)
        }
    }
    let _ = writeln!(Stderr, "sograft: {message}");
    #[cfg(feature = "std")]
    std::process::abort();
    #[cfg(not(feature = "std"))]
    panic!("sograft: {message}");
}

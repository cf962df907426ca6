//! Linux, through system calls of our own. No other module uses rustix.

pub mod file;
pub mod pages;
pub mod process;
#[cfg(all(feature = "std", target_arch = "x86_64"))]
pub mod program;
pub mod thread;

pub use thread::Threads;

use super::Errno;
use crate::arch::linux as cpu;
use crate::error::{Error, ErrorKind};
use alloc::{format, string::String, string::ToString};

pub const HAS_FILES: bool = true;

impl From<rustix::io::Errno> for Errno {
    fn from(errno: rustix::io::Errno) -> Self {
        Self(errno.raw_os_error())
    }
}

pub(super) fn describe(errno: Errno) -> String {
    rustix::io::Errno::from_raw_os_error(errno.0).to_string()
}

pub fn failed(call: &str, errno: Errno) -> Error {
    Error::new(
        ErrorKind::System,
        format!("{call} failed: {}", errno.describe()),
    )
    .with_errno(errno.0)
}

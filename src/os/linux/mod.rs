//! Linux, through system calls of our own. No other module uses rustix.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod cpu;
pub mod file;
pub mod pages;
pub mod process;
pub mod thread;

pub use thread::Threads;

use super::Errno;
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

//! Bare metal: no files, no pages to map, no threads. Whatever needs them fails.

use super::{Access, Advice, Errno, Offset, Placement, Status};
use crate::error::{Error, ErrorKind};
use alloc::{format, string::String};

pub const HAS_FILES: bool = false;

/// Linux's `ENOSYS`, the only failure here.
const ABSENT: Errno = Errno(38);

pub(super) fn describe(_errno: Errno) -> String {
    "there is no operating system".into()
}

pub fn failed(call: &str, _errno: Errno) -> Error {
    let cause = format!("{call} needs an operating system");
    Error::new(ErrorKind::Unsupported, cause).note(
        "give libraries as Source::bytes, their dependencies through Options::resolver, \
         and room for them with Options::memory",
    )
}

/// Nothing tells one processor's work from another's, so all count as one thread.
pub struct Threads;

impl crate::sync::Scheduler for Threads {
    fn current_thread() -> usize {
        1
    }

    fn now() -> core::time::Duration {
        process::now()
    }

    fn wait(_: &core::sync::atomic::AtomicU32, _: u32, _: Option<core::time::Duration>) {
        core::hint::spin_loop();
    }

    fn wake(_: &core::sync::atomic::AtomicU32, _: i32) {}
}

pub mod thread {
    pub(in crate::os) fn block_signals() -> u64 {
        0
    }

    pub(in crate::os) fn set_signal_mask(_mask: u64) {}
}

pub mod process {
    use super::{ABSENT, Errno};
    use alloc::vec::Vec;

    pub fn working_directory() -> Option<Vec<u8>> {
        None
    }

    pub fn program_path() -> Option<Vec<u8>> {
        None
    }

    pub fn may_be_under_valgrind() -> bool {
        false
    }

    pub fn write_error(_text: &[u8]) -> Result<(), Errno> {
        Err(ABSENT)
    }

    /// The one thread never waits for another, so time need not pass.
    pub fn now() -> core::time::Duration {
        core::time::Duration::ZERO
    }
}

pub mod file {
    use super::{ABSENT, Errno, Offset, Status};
    use crate::error::Result;

    /// No file can be opened, so this has no values.
    pub enum Owned {}

    #[derive(Clone, Copy)]
    pub struct Borrowed<'a>(&'a Owned);

    pub fn borrow(file: &Owned) -> Borrowed<'_> {
        Borrowed(file)
    }

    pub fn open(_path: &[u8]) -> Result<Owned, Errno> {
        Err(ABSENT)
    }

    pub fn status(file: Borrowed<'_>) -> Result<Status> {
        match *file.0 {}
    }

    pub fn status_at(_path: &[u8]) -> Option<Status> {
        None
    }

    pub fn read_at(file: Borrowed<'_>, _buffer: &mut [u8], _offset: Offset) -> Result<()> {
        match *file.0 {}
    }

    pub fn is_on_noexec_mount(file: Borrowed<'_>) -> bool {
        match *file.0 {}
    }
}

/// Functions are `unsafe` only to match Linux's.
#[allow(clippy::missing_safety_doc)]
pub mod pages {
    use super::{ABSENT, Access, Advice, Errno, Offset, Placement, file::Borrowed};

    /// The smallest page that any of the CPUs has, which is what supplied memory is asked for.
    pub fn size() -> usize {
        4096
    }

    pub unsafe fn map(
        _placement: Placement,
        _length: usize,
        _access: Access,
        _source: Option<(Borrowed<'_>, Offset)>,
    ) -> Result<usize, Errno> {
        Err(ABSENT)
    }

    pub unsafe fn unmap(_start: usize, _length: usize) -> Result<(), Errno> {
        Err(ABSENT)
    }

    pub unsafe fn protect(_: usize, _: usize, _: Access, _checks: u32) -> Result<(), Errno> {
        Err(ABSENT)
    }

    pub unsafe fn advise(_start: usize, _length: usize, _advice: Advice) {}
}

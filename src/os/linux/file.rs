//! Files.
#![forbid(unsafe_code)]

use super::failed;
use crate::error::{Error, Result};
use crate::os::{Errno, FileId, FileKind, Offset, Status};
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::retry_on_intr;

pub use rustix::fd::{BorrowedFd as Borrowed, OwnedFd as Owned};

pub fn borrow(file: &Owned) -> Borrowed<'_> {
    rustix::fd::AsFd::as_fd(file)
}

/// Opens for reading without waiting for a FIFO's writer or taking a terminal.
pub fn open(path: &[u8]) -> Result<Owned, Errno> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOCTTY;
    let open = |flags| retry_on_intr(|| fs::open(path, flags, Mode::empty()));
    let is_regular = || status_at(path).is_some_and(|status| status.kind == FileKind::Regular);
    Ok(match open(flags | OFlags::NONBLOCK) {
        // Another process holds a lease, which the kernel has now asked it to give up.
        Err(rustix::io::Errno::WOULDBLOCK) if is_regular() => open(flags)?,
        opened => opened?,
    })
}

fn convert(stat: fs::Stat) -> Status {
    Status {
        id: FileId(stat.st_dev, stat.st_ino, Offset(0)),
        size: stat.st_size as usize,
        kind: match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => FileKind::Regular,
            FileType::Directory => FileKind::Directory,
            FileType::Fifo => FileKind::Fifo,
            FileType::Socket => FileKind::Socket,
            _ => FileKind::Device,
        },
        changed: (stat.st_ctime, stat.st_ctime_nsec),
    }
}

pub fn status(file: Borrowed<'_>) -> Result<Status> {
    fs::fstat(file)
        .map(convert)
        .map_err(|errno| failed("fstat", errno.into()))
}

pub fn status_at(path: &[u8]) -> Option<Status> {
    fs::stat(path).ok().map(convert)
}

/// Fills `buffer` from `offset`.
pub fn read_at(file: Borrowed<'_>, mut buffer: &mut [u8], mut offset: Offset) -> Result<()> {
    while !buffer.is_empty() {
        let count = retry_on_intr(|| rustix::io::pread(file, &mut *buffer, offset.0 as u64))
            .map_err(|errno| failed("read", errno.into()))?;
        if count == 0 {
            return Err(Error::invalid("the file ends before its stated size"));
        }
        buffer = &mut buffer[count..];
        offset.0 += count;
    }
    Ok(())
}

pub fn is_on_noexec_mount(file: Borrowed<'_>) -> bool {
    fs::fstatvfs(file).is_ok_and(|mount| mount.f_flag.contains(fs::StatVfsMountFlags::NOEXEC))
}

//! Files and paths.
#![forbid(unsafe_code)]

use super::failed;
use crate::error::{Error, Result};
use alloc::vec::Vec;
use rustix::fd::{BorrowedFd, OwnedFd};
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::Errno;

/// A position in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Offset(pub usize);

/// A file's device and inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(u64, u64);

/// A file's size and time of change, which tell it from an earlier file with the same inode.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edition(usize, (i64, u64));

#[derive(Clone, Copy, PartialEq)]
pub struct Status {
    pub id: FileId,
    pub size: usize,
    pub kind: FileType,
    changed: (i64, u64),
}

impl Status {
    pub fn edition(&self) -> Edition {
        Edition(self.size, self.changed)
    }
}

impl From<fs::Stat> for Status {
    fn from(stat: fs::Stat) -> Self {
        Self {
            id: FileId(stat.st_dev, stat.st_ino),
            size: stat.st_size as usize,
            kind: FileType::from_raw_mode(stat.st_mode),
            changed: (stat.st_ctime, stat.st_ctime_nsec),
        }
    }
}

/// Opens for reading without waiting for a FIFO's writer or taking a terminal.
pub fn open(path: &[u8]) -> Result<OwnedFd, Errno> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    rustix::io::retry_on_intr(|| fs::open(path, flags, Mode::empty()))
}

pub fn status(file: BorrowedFd<'_>) -> Result<Status> {
    fs::fstat(file)
        .map(Status::from)
        .map_err(|errno| failed("fstat", errno))
}

pub fn status_at(path: &[u8]) -> Option<Status> {
    fs::stat(path).ok().map(Status::from)
}

/// Fills `buffer` from `offset`.
pub fn read_at(file: BorrowedFd<'_>, mut buffer: &mut [u8], mut offset: Offset) -> Result<()> {
    while !buffer.is_empty() {
        match rustix::io::pread(file, &mut *buffer, offset.0 as u64) {
            Ok(0) => {
                return Err(Error::invalid("the file ends before its stated size"));
            }
            Ok(count) => {
                buffer = &mut buffer[count..];
                offset.0 += count;
            }
            Err(Errno::INTR) => {}
            Err(errno) => return Err(failed("read", errno)),
        }
    }
    Ok(())
}

pub fn is_on_noexec_mount(file: BorrowedFd<'_>) -> bool {
    fs::fstatvfs(file).is_ok_and(|mount| mount.f_flag.contains(fs::StatVfsMountFlags::NOEXEC))
}

/// `path` from the root, or unchanged if the working directory has no name.
pub fn absolute(path: &[u8]) -> Vec<u8> {
    if !path.starts_with(b"/")
        && let Ok(directory) = rustix::process::getcwd(Vec::new())
    {
        let is_relative = |rest: &&[u8]| !rest.starts_with(b"/");
        let rest = path.strip_prefix(b"./").filter(is_relative).unwrap_or(path);
        return join(directory.as_bytes(), rest);
    }
    path.to_vec()
}

pub fn program_path() -> Option<Vec<u8>> {
    fs::readlink("/proc/self/exe", Vec::new())
        .ok()
        .map(|path| path.into_bytes())
}

pub fn join(directory: &[u8], name: &[u8]) -> Vec<u8> {
    let separator: &[u8] = if directory.ends_with(b"/") { b"" } else { b"/" };
    [directory, separator, name].concat()
}

/// The directory and the last component.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match path.iter().rposition(|&byte| byte == b'/') {
        Some(slash) => (&path[..slash.max(1)], &path[slash + 1..]),
        None => (b".", path),
    }
}

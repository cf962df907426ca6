//! What is known of a file.
#![forbid(unsafe_code)]

/// A position in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Offset(pub usize);

/// A file's device and inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(pub(super) u64, pub(super) u64);

/// A file's size and time of change, which tell it from an earlier file with the same inode.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edition(usize, (i64, u64));

#[derive(Clone, Copy, PartialEq)]
pub enum FileKind {
    Regular,
    Directory,
    Fifo,
    Socket,
    Device,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Status {
    pub id: FileId,
    pub size: usize,
    pub kind: FileKind,
    pub(super) changed: (i64, u64),
}

impl Status {
    pub fn edition(&self) -> Edition {
        Edition(self.size, self.changed)
    }
}

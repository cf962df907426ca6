//! What is known of a file.
#![forbid(unsafe_code)]

/// A position in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Offset(pub usize);

/// A file's device and inode, and where in the file a library starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(pub(super) u64, pub(super) u64, pub(super) Offset);

impl FileId {
    pub fn at(self, start: Offset) -> Self {
        Self(self.0, self.1, start)
    }
}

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

//! What can be asked of pages.
#![forbid(unsafe_code)]

/// What may be done with a range of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// It may be read.
    pub read: bool,
    /// It may be written.
    pub write: bool,
    /// It may be run.
    pub execute: bool,
}

impl Access {
    pub(crate) const NONE: Self = Self {
        read: false,
        write: false,
        execute: false,
    };
    pub(crate) const READ: Self = Self {
        read: true,
        ..Self::NONE
    };
    pub(crate) const WRITE: Self = Self {
        write: true,
        ..Self::READ
    };
    pub(crate) const EXECUTE: Self = Self {
        execute: true,
        ..Self::READ
    };

    /// What either allows.
    pub(crate) fn with(self, other: Self) -> Self {
        Self {
            read: self.read || other.read,
            write: self.write || other.write,
            execute: self.execute || other.execute,
        }
    }
}

/// Where new pages go.
#[derive(Clone, Copy)]
pub enum Placement {
    /// At this address if it is free, and else anywhere. 0 states no wish.
    Near(usize),
    /// In place of the pages at `start`. `populate` copies them in at once, which is cheaper than a
    /// fault for each.
    Over { start: usize, populate: bool },
}

impl Placement {
    pub(super) fn address(self) -> usize {
        let (Self::Near(start) | Self::Over { start, .. }) = self;
        start
    }
}

/// A hint about a range of pages.
#[derive(Clone, Copy)]
pub enum Advice {
    /// They are read at random, so huge pages would spare most TLB misses.
    HugePages,
    /// They are about to be written.
    Populate,
    /// They are about to be read.
    Read,
    /// Their contents are no longer needed.
    Discard,
}

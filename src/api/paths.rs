//! The paths that the other types hold, as `Path`s.
#![forbid(unsafe_code)]

use super::{Library, Location};
use crate::error::Error;
use std::path::Path;

#[cfg(unix)]
fn path(bytes: &[u8]) -> &Path {
    Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes))
}

/// Nothing loads here, so this only ever gives back the caller's own name for a library.
#[cfg(not(unix))]
fn path(bytes: &[u8]) -> &Path {
    Path::new(str::from_utf8(bytes).unwrap_or_default())
}

impl Library {
    /// [`path`](Self::path), as a `Path`.
    pub fn file_path(&self) -> &Path {
        path(self.path().to_bytes())
    }
}

impl Location {
    /// [`path`](Self::path), as a `Path`.
    pub fn file_path(&self) -> &Path {
        path(self.path().to_bytes())
    }
}

impl Error {
    /// [`object`](Self::object), as a `Path`.
    pub fn file_path(&self) -> Option<&Path> {
        self.object().map(path)
    }
}

//! Separate sets of libraries in one process.

use super::{Library, Options};
use crate::abi;
use crate::error::Result;
use crate::link::Space;
use crate::loader::Handle;
use crate::search::Source;

/// A set of libraries with their own copies, state and global scope. There is no limit on how many.
///
/// All namespaces share the process's one C library. The program's other libraries and its own
/// exports are out of sight, except where they replace something of libc's, such as `malloc`.
///
/// A clone is the same namespace. Its libraries stay open when it is dropped.
#[derive(Clone, Debug)]
pub struct Namespace(Options);

impl Namespace {
    /// An empty namespace.
    pub fn new() -> Self {
        Self::with(Options::new())
    }

    /// An empty namespace whose opens start from `options`.
    pub fn with(options: Options) -> Self {
        Self(options.configure(|config| config.space = Space::new()))
    }

    /// Its options, to adjust for one open. Libraries opened with them go into this namespace.
    pub fn options(&self) -> Options {
        self.0.clone()
    }

    /// Opens a library in this namespace.
    ///
    /// # Errors
    /// As for [`Library::open`].
    ///
    /// # Safety
    /// As for [`Library::open`].
    pub unsafe fn open<'a>(&self, source: impl Into<Source<'a>>) -> Result<Library> {
        // SAFETY: the caller's promise.
        unsafe { self.0.open(source) }
    }

    /// A handle that searches its global scope, as [`Library::this`] does the program's.
    ///
    /// # Errors
    /// As for [`Library::this`].
    pub fn global(&self) -> Result<Library> {
        Handle::global(self.0.config.space, abi::services()).map(Library)
    }
}

impl Default for Namespace {
    fn default() -> Self {
        Self::new()
    }
}

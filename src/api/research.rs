//! Changing the steps of an open, for those who study loaders. An open that uses none of this pays
//! nothing for it.
//!
//! | To | Use |
//! |---|---|
//! | take the steps one by one | [`Options::map`], [`Mapped::link`], [`Linked::initialise`] |
//! | choose where a library goes | [`Options::base`] |
//! | see or replace each import | [`Options::on_import`] |
//! | see or handle each relocation | [`Options::on_relocation`] |
//! | change an import afterwards | [`Library::rebind`] |
//!
//! ```
//! # fn main() -> sograft::Result<()> {
//! // SAFETY: zlib is sound to load.
//! let mapped = unsafe { sograft::Options::new().map("libz.so.1")? };
//! let zlib = mapped.modules().next().unwrap();
//! assert!(zlib.imports().any(|name| name == b"malloc"));
//! let library = mapped.link()?.initialise()?;
//! # library.close() }
//! ```

use super::{Library, Name, Options};
use crate::error::Result;
use crate::image::Trust;
use crate::link::{Export, Object};
use crate::loader::Staged;
use crate::os::Access;
use crate::search::Source;
use alloc::sync::Arc;
use core::ffi::{CStr, c_void};
use core::{fmt, ops::Range};

pub use crate::link::{Action, Import, Relocation};

impl Options {
    /// Puts the library's lowest address at `address`, or fails. Its dependencies go anywhere.
    ///
    /// The address must be free, and aligned as the library's segments are. It has no effect on a
    /// library that is already loaded. Null leaves the choice to the system again.
    pub fn base(mut self, address: *const c_void) -> Self {
        self.mode.base = Some(address as usize).filter(|&address| address != 0);
        self
    }

    /// Shows `hook` each reference to a symbol as it is bound. An address that it gives takes the
    /// place of the default one, even of a missing or denied one, and must suit the name as for
    /// [`import`](Self::import).
    ///
    /// A symbol may come more than once. Thread-local ones, and those that a library keeps to
    /// itself, do not come. During an open it runs as an [`observer`](Self::observer) does. For a
    /// [`lazy`](Self::lazy) import it runs in the first call, on whichever thread or signal handler
    /// makes that, and a panic there aborts.
    pub fn on_import(
        self,
        hook: impl Fn(&Import<'_>) -> Option<*const c_void> + Send + Sync + 'static,
    ) -> Self {
        self.configure(|config| config.hooks.on_import = Some(Arc::new(hook)))
    }

    /// Shows `hook` each relocation, also of a type that sograft does not know, and does as it says.
    /// What it writes or skips is a part of the code that the caller of the open vouches for.
    ///
    /// It runs as an [`observer`](Self::observer) does.
    pub fn on_relocation(
        self,
        hook: impl Fn(&Relocation<'_>) -> Action + Send + Sync + 'static,
    ) -> Self {
        self.configure(|config| config.hooks.on_relocation = Some(Arc::new(hook)))
    }

    /// The first step of an open: finds and maps the library and its dependencies.
    ///
    /// # Errors
    /// If a file is missing or unusable.
    ///
    /// # Safety
    /// As for [`open`](Self::open), although no code runs before [`Linked::initialise`].
    pub unsafe fn map<'a>(&self, source: impl Into<Source<'a>>) -> Result<Mapped> {
        // SAFETY: the caller's promise.
        let trust = unsafe { Trust::new() };
        Staged::map(&self.request(source.into(), self.mode), trust).map(Mapped)
    }
}

/// A library and its dependencies, in memory as they are in their files. Nothing else in the process
/// can see them yet. Dropping it unmaps them.
pub struct Mapped(Staged);

impl Mapped {
    /// The library, then its dependencies, breadth first.
    pub fn modules(&self) -> impl Iterator<Item = Module<'_>> {
        self.0
            .members()
            .map(|(object, is_new)| Module { object, is_new })
    }

    /// Binds their symbols and applies their relocations, apart from those that need one of their
    /// own ifunc resolvers. None of their code runs.
    ///
    /// # Errors
    /// If a symbol or a version is missing, or a relocation is not valid.
    pub fn link(mut self) -> Result<Linked> {
        self.0.link()?;
        Ok(Linked(self))
    }
}

/// A library and its dependencies, relocated. Dropping it unmaps them.
#[derive(Debug)]
pub struct Linked(Mapped);

impl Linked {
    /// As [`Mapped::modules`].
    pub fn modules(&self) -> impl Iterator<Item = Module<'_>> {
        self.0.modules()
    }

    /// Makes them a part of the process, and runs their ifunc resolvers and constructors.
    ///
    /// # Errors
    /// If another open has loaded one of them since they were mapped.
    pub fn initialise(self) -> Result<Library> {
        self.0.0.initialise().map(Library)
    }
}

/// One library of an open that is under way.
#[derive(Clone, Copy)]
pub struct Module<'a> {
    object: &'a Object,
    is_new: bool,
}

impl<'a> Module<'a> {
    /// The path that it comes from.
    pub fn path(self) -> &'a CStr {
        &self.object.path
    }

    /// Whether this open has mapped it. If not, it was loaded and initialised before.
    pub fn is_new(self) -> bool {
        self.is_new
    }

    /// Its lowest address.
    pub fn base(self) -> *const c_void {
        self.object.base() as *const c_void
    }

    /// Where each of its segments lies, and the access that the file asks for.
    pub fn segments(self) -> impl Iterator<Item = (Range<*const u8>, Access)> + 'a {
        let segments = self.object.segments();
        segments.map(|(range, access)| (range.start as *const u8..range.end as *const u8, access))
    }

    /// As [`Library::dependencies`].
    pub fn dependencies(self) -> impl Iterator<Item = &'a [u8]> {
        self.object.needed()
    }

    /// As [`Library::exports`].
    pub fn exports(self) -> impl Iterator<Item = Export<'a>> {
        self.object.exports()
    }

    /// The names of the symbols that it leaves to others to define.
    pub fn imports(self) -> impl Iterator<Item = &'a [u8]> {
        self.object.imports()
    }
}

impl Library {
    /// Points the library's own references to `name` at `address`, and gives where they led: null
    /// for a symbol that nothing defines. For [`Library::this`] they are the program's.
    ///
    /// Other threads may be calling it meanwhile, unless a first, lazily bound call is under way.
    /// Copies that the library has made of the address stay as they are.
    ///
    /// # Errors
    /// If the library has no such reference, or is one that the host has opened with the system's
    /// `dlopen`.
    ///
    /// # Safety
    /// `address` must suit the name, for as long as the library may use it.
    pub unsafe fn rebind(&self, name: impl Name, address: *const c_void) -> Result<*const c_void> {
        // SAFETY: the caller's promise.
        let trust = unsafe { Trust::new() };
        let previous = self.0.rebind(name.as_name(), address as usize, trust)?;
        Ok(previous as *const c_void)
    }
}

impl fmt::Debug for Mapped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.modules()).finish()
    }
}

impl fmt::Debug for Module<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Module").field(&self.path()).finish()
    }
}

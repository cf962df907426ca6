//! Typed tables of a library's functions and variables: the traits, and what the macro expands to.

use alloc::boxed::Box;
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ffi::{CStr, c_void};
use core::ptr::NonNull;

use super::{Library, Symbol};
use crate::error::{Error, ErrorKind, Result};

/// What a table of [`bindings!`](crate::bindings) binds to: a [`Library`], a
/// [`Bundle`](crate::Bundle), or either of them shared through an [`Arc`].
pub trait Exports: Send + Sync + 'static {
    /// The address of `name`, in the given version or else the default one.
    ///
    /// An address must stay valid for as long as `self` lives.
    fn find(&self, name: &[u8], version: Option<&[u8]>) -> Option<NonNull<c_void>>;

    /// The path of the library, or of the first of several.
    fn path(&self) -> &CStr;
}

impl Exports for Library {
    fn find(&self, name: &[u8], version: Option<&[u8]>) -> Option<NonNull<c_void>> {
        match version {
            Some(version) => self.address_version(name, version),
            None => self.address(name),
        }
    }

    fn path(&self) -> &CStr {
        Library::path(self)
    }
}

impl<T: Exports + ?Sized> Exports for Arc<T> {
    fn find(&self, name: &[u8], version: Option<&[u8]>) -> Option<NonNull<c_void>> {
        T::find(self, name, version)
    }

    fn path(&self) -> &CStr {
        T::path(self)
    }
}

/// A table declared with [`bindings!`](crate::bindings).
pub trait Bindings: Sized {
    /// Looks up every entry. The table keeps `exports` alive.
    ///
    /// # Errors
    ///
    /// If required entries are missing, one error names them all, and `exports` is dropped.
    ///
    /// # Safety
    ///
    /// Each entry that `exports` has must be of the declared type.
    unsafe fn bind(exports: impl Exports) -> Result<Self>;

    /// What the table is bound to: it tells which candidate won, and finds further symbols.
    fn exports(&self) -> &dyn Exports;
}

/// Fills a table's entries, and gathers the required ones that are missing.
#[doc(hidden)]
pub struct Binder {
    exports: Box<dyn Exports>,
    missing: Vec<&'static str>,
}

impl Binder {
    pub fn new(exports: impl Exports) -> Binder {
        Binder {
            exports: Box::new(exports),
            missing: Vec::new(),
        }
    }

    pub fn optional(&self, symbol: &'static str) -> Entry {
        let (name, version) = split(symbol);
        Entry(self.exports.find(name, version))
    }

    pub fn required(&mut self, symbol: &'static str) -> Entry {
        let entry = self.optional(symbol);
        if entry.0.is_none() {
            self.missing.push(symbol);
        }
        entry
    }

    pub fn finish(self) -> Result<Owner> {
        if self.missing.is_empty() {
            return Ok(Owner(self.exports));
        }
        let cause = format!("required symbols are missing: {}", self.missing.join(", "));
        let names = self.missing.iter().map(|symbol| split(symbol).0.to_vec());
        let error = Error::new(ErrorKind::SymbolNotFound, cause).with_symbols(names.collect());
        Err(error.in_object(self.exports.path().to_bytes()))
    }
}

/// The parts of `name`, `name@VERSION` or `name@@VERSION`.
fn split(symbol: &str) -> (&[u8], Option<&[u8]>) {
    match symbol.split_once('@') {
        Some((name, version)) => (
            name.as_bytes(),
            Some(version.trim_start_matches('@').as_bytes()),
        ),
        None => (symbol.as_bytes(), None),
    }
}

/// Keeps a table's library alive.
#[doc(hidden)]
pub struct Owner(pub Box<dyn Exports>);

/// One address in a table.
#[doc(hidden)]
pub struct Entry(Option<NonNull<c_void>>);

// SAFETY: an address is the same on every thread, and using it is `unsafe`.
unsafe impl Send for Entry {}
// SAFETY: as above.
unsafe impl Sync for Entry {}

impl Entry {
    #[inline]
    pub fn variable<T>(&self) -> Option<NonNull<T>> {
        self.0.map(NonNull::cast)
    }

    /// # Safety
    ///
    /// `F` must be the function's pointer type, and `self` part of the table that holds its
    /// library.
    #[inline]
    pub unsafe fn function<F>(&self) -> Option<Symbol<'_, F>> {
        self.0.map(Symbol::new)
    }
}

/// A table that is loaded on first use. Every thread then gets the same table, or the same error.
///
/// ```
/// use sograft::{Candidates, LoadOnce};
///
/// sograft::bindings! {
///     struct Math {
///         fn cbrt(x: f64) -> f64;
///     }
/// }
///
/// // SAFETY: this is the C library's `cbrt`.
/// static MATH: LoadOnce<Math> =
///     LoadOnce::new(|| unsafe { Candidates::new().name("libm.so.6").bind() });
///
/// assert_eq!(unsafe { MATH.get()?.cbrt(8.0) }, 2.0);
/// # Ok::<(), &sograft::Error>(())
/// ```
#[cfg(feature = "std")]
#[derive(Debug)]
pub struct LoadOnce<T>(std::sync::LazyLock<Result<T>>);

#[cfg(feature = "std")]
impl<T> LoadOnce<T> {
    /// A cell that will call `load` at most once.
    pub const fn new(load: fn() -> Result<T>) -> LoadOnce<T> {
        LoadOnce(std::sync::LazyLock::new(load))
    }

    /// The result of loading. Threads that arrive during the load wait for it.
    ///
    /// # Panics
    ///
    /// If the load panicked.
    pub fn get(&self) -> Result<&T, &Error> {
        self.0.as_ref()
    }
}

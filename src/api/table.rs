//! Typed tables of a library's functions and variables.

use alloc::sync::Arc;
use core::ffi::{CStr, c_void};
use core::ptr::NonNull;

use super::Library;
use crate::error::Result;

/// Keeps [`Exports`] to this crate's types, whose addresses last as long as they do.
pub trait Sealed {
    /// Says that these names are about to be looked up.
    fn prepare_for(&self, names: &[&str]);
}

impl Sealed for Library {
    fn prepare_for(&self, names: &[&str]) {
        self.0.prepare_for(names);
    }
}

impl<T: Exports + ?Sized> Sealed for Arc<T> {
    fn prepare_for(&self, names: &[&str]) {
        T::prepare_for(self, names);
    }
}

/// What a table of [`bindings!`](crate::bindings) binds to: a [`Library`], a
/// [`Bundle`](crate::Bundle), or either of them shared through an [`Arc`].
///
/// It cannot be implemented for other types.
pub trait Exports: Sealed + Send + Sync + 'static {
    /// The address of `name`, in the given version or else the default one.
    ///
    /// It stays good for as long as `self` lives: [`Library::this`] keeps the library that defines it.
    fn find(&self, name: &[u8], version: Option<&[u8]>) -> Option<NonNull<c_void>>;

    /// The path of the library, or of the first of several.
    fn path(&self) -> &CStr;
}

impl Exports for Library {
    fn find(&self, name: &[u8], version: Option<&[u8]>) -> Option<NonNull<c_void>> {
        NonNull::new(self.0.search_and_keep(name, version)? as *mut c_void)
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

/// A table declared with [`bindings!`](crate::bindings), which is the only way to implement this.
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

    /// Marks an implementation as the macro's, so that the trait can gain methods.
    #[doc(hidden)]
    const __FROM_THE_MACRO: ();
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
    /// # Errors
    ///
    /// That of the load, at every call.
    ///
    /// # Panics
    ///
    /// If the load panicked.
    pub fn get(&self) -> Result<&T, &crate::error::Error> {
        self.0.as_ref()
    }
}

//! An open library and its symbols.

use super::{Name, Options};
use crate::abi;
use crate::error::{Error, Result};
use crate::link::{Export, Space};
use crate::loader::{Handle, Holder};
use crate::search::Source;
use alloc::{boxed::Box, vec::Vec};
use core::ffi::{CStr, c_void};
use core::{fmt, marker::PhantomData, ops::Deref, ptr::NonNull};

/// An open shared library. Dropping it closes it.
///
/// ```
/// # fn main() -> sograft::Result<()> {
/// // SAFETY: libm is the system's, and `cos` has this type.
/// let libm = unsafe { sograft::Library::open("libm.so.6")? };
/// let cos = unsafe { libm.sym::<extern "C" fn(f64) -> f64>("cos")? };
/// assert_eq!(cos(0.0), 1.0);
/// libm.close()
/// # }
/// ```
pub struct Library(pub(super) Handle);

// A panic cannot leave a handle half changed: what it reads is immutable.
impl core::panic::UnwindSafe for Library {}
impl core::panic::RefUnwindSafe for Library {}

impl Library {
    /// Opens a library and its dependencies, with every symbol bound and in a local scope.
    /// [`Options`] has the other modes.
    ///
    /// The library may also be an object file built with `-fPIC`, which is linked in memory.
    ///
    /// # Errors
    /// If a file is missing or unusable, or a symbol is undefined. No constructor has run then,
    /// and nothing stays loaded.
    ///
    /// # Safety
    /// The libraries' ifunc resolvers and constructors run now, and their destructors later.
    /// They must be sound. The files must not be changed in place while they are loaded.
    pub unsafe fn open<'a>(source: impl Into<Source<'a>>) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Options::new().open(source) }
    }

    /// The running program. Lookups search the global scope: the program, the libraries that it
    /// started with, and those opened as [`global`](Options::global).
    ///
    /// It keeps none of them loaded, except for a table that is [bound](crate::Bindings) to it.
    ///
    /// # Errors
    /// If the program's own tables cannot be read.
    pub fn this() -> Result<Self> {
        Handle::global(Space::BASE, abi::services()).map(Self)
    }

    /// Finds a function or variable in the library or, breadth first, its dependencies.
    /// A hit costs what [`address`](Self::address) does, and a miss also allocates its error.
    ///
    /// `T` is the type of the symbol's address: a function pointer, or `*mut U` for a variable.
    /// For a thread-local variable that is the calling thread's.
    ///
    /// # Errors
    /// If there is no such symbol, or its address is null.
    ///
    /// # Safety
    /// `T` must be the right type, and a copy of the value must not be used after its library
    /// is unloaded.
    #[inline(always)]
    pub unsafe fn sym<T>(&self, name: impl Name) -> Result<Symbol<'_, T>> {
        let name = name.as_name();
        self.find(name)
            .map(Symbol::new)
            .ok_or_else(|| self.not_found(name, None))
    }

    /// As [`sym`](Self::sym), for one version of the symbol, which may be a hidden one.
    ///
    /// # Errors
    /// If the symbol does not exist in that version.
    ///
    /// # Safety
    /// As for [`sym`](Self::sym).
    pub unsafe fn sym_version<T>(
        &self,
        name: impl Name,
        version: impl Name,
    ) -> Result<Symbol<'_, T>> {
        let found = self.address_version(&name, &version);
        found
            .map(Symbol::new)
            .ok_or_else(|| self.not_found(name.as_name(), Some(version.as_name())))
    }

    /// The address of a symbol, found as by [`sym`](Self::sym).
    ///
    /// Hit or miss, it takes no lock and does not allocate, except that:
    ///
    /// - one lookup on a much-used handle builds an index, in memory that it maps;
    /// - a thread's first lookup of a thread-local variable takes a lock, and may map memory;
    /// - a handle for a global scope, such as [`this`](Self::this), may lock and allocate to see
    ///   what the host has loaded or closed since, and for a `dl*` function that sograft serves;
    /// - so may the lookup of an ifunc or a thread-local variable, to hold a library that the
    ///   handle does not.
    #[inline(always)]
    pub fn address(&self, name: impl Name) -> Option<NonNull<c_void>> {
        self.find(name.as_name())
    }

    /// The address of one version of a symbol.
    pub fn address_version(&self, name: impl Name, version: impl Name) -> Option<NonNull<c_void>> {
        NonNull::new(self.0.search(name.as_name(), Some(version.as_name()))? as *mut c_void)
    }

    /// The path that the library was loaded from, or the name given with its contents.
    /// It is empty for the program.
    pub fn path(&self) -> &CStr {
        &self.0.root().path
    }

    /// The library's lowest address. It is null for the libc of a static program.
    pub fn base(&self) -> *const c_void {
        self.0.root().base() as *const c_void
    }

    /// The names of the libraries that this one needs directly, in the file's order.
    pub fn dependencies(&self) -> impl Iterator<Item = &[u8]> {
        self.0.root().needed()
    }

    /// The symbols that the library itself defines, in no particular order. A name comes once for
    /// each of its versions. The libc of a static program gives names alone.
    pub fn exports(&self) -> impl Iterator<Item = Export<'_>> {
        self.0.root().exports()
    }

    /// Another handle to the same library, which stays loaded until both are closed.
    ///
    /// # Errors
    /// If it is called from an ifunc resolver or from a callback of an open.
    pub fn try_clone(&self) -> Result<Self> {
        self.0.try_clone().map(Self)
    }

    /// Keeps the handle open until the process ends, so that its symbols can be `'static`.
    pub fn leak(self) -> &'static Self {
        Box::leak(Box::new(self))
    }

    /// Closes the handle. Libraries that nothing else holds get their destructors and are unmapped.
    ///
    /// # Errors
    /// If it is called from an ifunc resolver or from a callback of an open. The handle is then
    /// closed at the end of that open.
    pub fn close(self) -> Result<()> {
        self.0.close(false).map(drop)
    }

    /// Closes the handle, and gives what still holds the library: nothing if it was unloaded.
    ///
    /// # Errors
    /// As for [`close`](Self::close).
    pub fn unload(self) -> Result<Vec<Holder>> {
        self.0.close(true)
    }

    #[inline(always)]
    fn find(&self, name: &[u8]) -> Option<NonNull<c_void>> {
        NonNull::new(self.0.address(name)?.get() as *mut c_void)
    }

    #[cold]
    fn not_found(&self, name: &[u8], version: Option<&[u8]>) -> Error {
        let error = self.0.root().undefined(name, version);
        error.with_symbols([name.to_vec()].into())
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Library").field(&self.path()).finish()
    }
}

/// A symbol's address as a `T`, which cannot outlive its [`Library`].
pub struct Symbol<'lib, T> {
    address: NonNull<c_void>,
    borrow: PhantomData<&'lib T>,
}

// SAFETY: it gives access to a `T` and to nothing else.
unsafe impl<T: Sync> Send for Symbol<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Symbol<'_, T> {}

impl<T> Symbol<'_, T> {
    #[inline]
    pub(super) fn new(address: NonNull<c_void>) -> Self {
        const {
            let is_pointer =
                size_of::<T>() == size_of::<usize>() && align_of::<T>() <= align_of::<usize>();
            assert!(
                is_pointer,
                "a symbol's type must be a function pointer or a pointer"
            );
        }
        Self {
            address,
            borrow: PhantomData,
        }
    }

    /// The symbol's address, which is never null. Nothing ties it to the library's lifetime.
    pub fn as_ptr(self) -> *mut c_void {
        self.address.as_ptr()
    }
}

impl<T> Deref for Symbol<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: `T` has a pointer's layout, and whoever looked it up vouched for the type.
        unsafe { &*(&raw const self.address).cast::<T>() }
    }
}

impl<T> Clone for Symbol<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Symbol<'_, T> {}

impl<T> fmt::Debug for Symbol<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Symbol").field(&self.address).finish()
    }
}

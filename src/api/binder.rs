//! What [`bindings!`](crate::bindings) expands to.
#![allow(missing_docs)]

use alloc::boxed::Box;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::c_void;
use core::ptr::NonNull;

use super::{Exports, Symbol};
use crate::error::{Error, ErrorKind, Result};

/// Keeps a table's library alive.
pub type Owner = Box<dyn Exports>;

/// The field of an entry in the block of this name.
#[allow(non_camel_case_types)]
pub type required = Entry;
/// The field of an entry in the block of this name.
#[allow(non_camel_case_types)]
pub type optional = Option<Entry>;

/// Fills a table's entries, and gathers the required ones that are missing.
pub struct Binder {
    exports: Owner,
    missing: Vec<&'static str>,
}

impl Binder {
    pub fn new(exports: impl Exports, symbols: &[&str]) -> Binder {
        exports.prepare_for(symbols);
        Binder {
            exports: Box::new(exports),
            missing: Vec::new(),
        }
    }

    pub fn optional(&self, symbol: &'static str) -> Option<Entry> {
        let (name, version) = split(symbol);
        self.exports.find(name, version).map(Entry)
    }

    /// The entry for a missing symbol is never used, because `finish` fails.
    pub fn required(&mut self, symbol: &'static str) -> Entry {
        self.optional(symbol).unwrap_or_else(|| {
            self.missing.push(symbol);
            Entry(NonNull::dangling())
        })
    }

    pub fn finish(self) -> Result<Owner> {
        if self.missing.is_empty() {
            return Ok(self.exports);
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

/// One address in a table.
pub struct Entry(NonNull<c_void>);

// SAFETY: an address is the same on every thread, and using it is `unsafe`.
unsafe impl Send for Entry {}
// SAFETY: as above.
unsafe impl Sync for Entry {}

impl Entry {
    #[inline]
    pub fn variable<T>(&self) -> NonNull<T> {
        self.0.cast()
    }

    /// # Safety
    ///
    /// `F` must be an `unsafe` function pointer type.
    #[inline]
    pub unsafe fn function<F>(&self) -> Symbol<'_, F> {
        Symbol::new(self.0)
    }
}

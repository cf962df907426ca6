//! What callbacks that change the linking are shown, and what they may answer.
#![forbid(unsafe_code)]

use alloc::sync::Arc;
use core::ffi::c_void;

/// A reference of a library's to a symbol, at the moment that it is bound.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Import<'a> {
    /// The path of the library that holds the reference.
    pub library: &'a [u8],
    /// The symbol's name.
    pub symbol: &'a [u8],
    /// The version required.
    pub version: Option<&'a [u8]>,
    /// The library whose definition it would get, or `None` if nothing defines it.
    pub provider: Option<&'a [u8]>,
    /// The address that it would get. That of an ifunc is `None` if its resolver cannot run yet:
    /// in a dry run, or before the open that loads or first uses its library has linked everything.
    pub address: Option<*const c_void>,
    /// Whether the library only calls it, or says that it is a function.
    pub is_function: bool,
    /// Whether it is being bound by its first call, and not by the open.
    pub is_lazy: bool,
}

/// One entry of a library's relocation tables, before it is applied.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Relocation<'a> {
    /// The library's path.
    pub library: &'a [u8],
    /// What is added to the library's link-time addresses.
    pub bias: usize,
    /// The link-time address of the field: `r_offset`.
    pub offset: usize,
    /// The number of its type, such as 8 for `R_X86_64_RELATIVE`.
    pub kind: u32,
    /// Whether sograft knows that type. If not, [`Action::Apply`] fails the open.
    pub is_known: bool,
    /// The symbol that it names.
    pub symbol: Option<&'a [u8]>,
    /// For a type that sograft does not know: that symbol's address, if it has a plain one.
    pub symbol_address: Option<*const c_void>,
    /// Its addend, or `None` if the field holds that.
    pub addend: Option<isize>,
}

/// What to do with a [`Relocation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Let sograft apply it.
    Apply,
    /// Leave the field as it is.
    Skip,
    /// Write these eight bytes to the field.
    Write64(u64),
    /// Write these four.
    Write32(u32),
}

type OnImport = dyn Fn(&Import<'_>) -> Option<*const c_void> + Send + Sync;
type OnRelocation = dyn Fn(&Relocation<'_>) -> Action + Send + Sync;

#[derive(Clone, Default)]
pub struct Hooks {
    pub on_import: Option<Arc<OnImport>>,
    pub on_relocation: Option<Arc<OnRelocation>>,
}

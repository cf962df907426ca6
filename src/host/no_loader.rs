//! A process with no system loader, whose own modules therefore never change.

use super::{AddressInfo, FoundObject, Identity, Stamp};
use crate::elf::Symbols;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int};

pub fn learn<'a>(_parts: impl Iterator<Item = (Identity, &'a Symbols)> + Clone) {}

pub fn global_scope() -> Option<Vec<usize>> {
    None
}

pub fn stamp() -> Stamp {
    Stamp::default()
}

pub fn stamp_without_waiting() -> Option<Stamp> {
    Some(stamp())
}

pub fn find_object(_address: usize) -> Option<Option<FoundObject>> {
    Some(None)
}

pub fn describe_address(_address: usize, _which: c_int) -> Option<(AddressInfo, usize)> {
    None
}

/// # Safety
/// It is unsafe only to match the dynamic host.
#[cfg(feature = "std")]
pub unsafe fn reset_after_fork() {}

/// Nothing can be unloaded, so nothing needs one, and this has no values.
pub enum Lease {}

impl Lease {
    pub fn take(_module: Identity, _path: &CStr) -> Option<Self> {
        None
    }

    pub fn covers(&self, _module: Identity) -> bool {
        match *self {}
    }
}

/// The program was started by the kernel.
#[cfg(feature = "std")]
#[derive(Default)]
pub struct Launch {
    pub program: Option<Vec<u8>>,
    pub library_path: Option<Vec<u8>>,
}

#[cfg(feature = "std")]
impl Launch {
    pub fn read(_interpreter_base: usize) -> Self {
        Self::default()
    }
}

/// No thread that loaded code starts is known, so none inherits a ticket.
#[cfg(not(feature = "std"))]
pub fn replace_ticket(_ticket: usize) -> usize {
    0
}

#[cfg(not(feature = "std"))]
pub fn ticket() -> usize {
    0
}

/// There is no libc to keep exit and fork handlers.
#[cfg(not(feature = "std"))]
pub fn cannot_forget_handlers() -> bool {
    true
}

// What follows is for a copy of sograft that is a part of a library, which this one cannot be.

#[cfg(feature = "std")]
pub fn outer() -> Option<&'static super::outer::Outer> {
    None
}

#[cfg(feature = "std")]
pub fn libc() -> super::outer::Libc {
    match super::IS_MUSL {
        true => super::outer::Libc::StaticMusl,
        false => super::outer::Libc::StaticGlibc,
    }
}

#[cfg(feature = "std")]
pub fn first_copy(_modules: &[super::Module<'_>], own: usize) -> usize {
    own
}

pub fn borrows_libc() -> bool {
    false
}

pub fn find_in_borrowed_libc(_query: &crate::elf::Query<'_>) -> Option<usize> {
    None
}

/// # Safety
/// It is unsafe only to match the dynamic host.
pub unsafe fn fill_tls_through_outer(_: usize, _: &[u8]) -> Option<crate::error::Result<()>> {
    None
}

// LeakSanitizer needs ld.so.

pub fn add_leak_root(_memory: core::ops::Range<usize>) {}

pub fn remove_leak_root(_memory: core::ops::Range<usize>) {}

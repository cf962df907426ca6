//! A program with no operating system. It has no ELF image that we know of, and one thread.

use super::{Arguments, Identity, Lease, Module, PhdrInfo};
pub use crate::os::process::program_path;

use crate::arch::Hwcaps;
use crate::error::Result;
use core::ffi::c_int;

pub fn enter() -> Result<()> {
    Ok(())
}

pub fn arguments() -> Arguments {
    Arguments::none()
}

pub fn is_secure() -> bool {
    false
}

pub fn library_path() -> Option<&'static [u8]> {
    None
}

/// No optional CPU features, so ifunc resolvers that ask pick their baseline.
pub fn hwcaps() -> Hwcaps {
    [0; 2]
}

pub fn iterate(_visit: &mut dyn FnMut(&PhdrInfo) -> c_int) -> c_int {
    0
}

/// The program, as a module with no segments and no symbols.
pub fn modules(scan: &mut dyn FnMut(&[Module<'_>])) {
    scan(&[Module::default()]);
}

pub fn tls_address(_: Identity, _offset: usize, _: Option<&Lease>) -> Option<usize> {
    None
}

/// There is no record that debuggers read.
pub fn debugger_record(_dt_debug: usize) -> Option<usize> {
    None
}

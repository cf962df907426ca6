//! A program without libc cannot load a library that holds another copy of sograft.

use crate::host::{FoundObject, Module, PhdrInfo};
use core::ffi::c_int;

pub use super::listing::changes;

pub fn join(_modules: &[Module<'_>]) {}

pub fn find_in_others(_address: usize) -> Option<FoundObject> {
    None
}

pub fn walk_others(_visit: &mut dyn FnMut(&PhdrInfo) -> c_int) -> c_int {
    0
}

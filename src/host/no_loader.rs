//! A process with no system loader, whose own modules therefore never change.

use super::{FoundObject, Stamp};
use alloc::vec::Vec;

pub fn learn(_find: &dyn Fn(&[u8]) -> Option<usize>) {}

pub fn global_scope() -> Option<Vec<usize>> {
    None
}

pub fn stamp() -> Stamp {
    [1, 0, 0]
}

pub fn find_object(_address: usize) -> Option<Option<FoundObject>> {
    None
}

/// No module is loaded later.
pub fn static_tls_offset(_link_map: usize) -> Option<usize> {
    None
}

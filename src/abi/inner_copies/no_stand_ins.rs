//! Without a bridge of our own, libc is among the host's modules. If an outer copy has put it there,
//! the questions about it go on to that one.

use crate::host::outer::{LentModule, List};

pub fn modules() -> impl Iterator<Item = LentModule> {
    core::iter::empty()
}

pub fn handle(_name: &[u8]) -> Option<usize> {
    None
}

pub unsafe extern "C" fn find(name: List<u8>, version: List<u8>, is_lookup: bool) -> usize {
    // SAFETY: the same contract.
    crate::host::outer().map_or(0, |it| unsafe {
        (it.find_in_libc)(name, version, is_lookup)
    })
}

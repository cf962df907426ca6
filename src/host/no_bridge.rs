//! In place of the bridge. A dynamic host has a real libc to share, and other hosts without the
//! feature have nothing.

pub fn provides(_soname: &[u8]) -> bool {
    false
}

pub fn find(_query: &crate::elf::Query<'_>) -> Option<usize> {
    None
}

pub fn names() -> impl Iterator<Item = &'static [u8]> {
    core::iter::empty()
}

pub fn prepare() {}

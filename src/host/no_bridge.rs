//! In place of the bridge. A dynamic host has a real libc to share, and other hosts without the
//! feature have nothing.

use crate::elf::Query;
use alloc::vec::Vec;
use core::ffi::CStr;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {}

pub const STAND_INS: &[(&CStr, Part)] = &[];

pub fn stand_in(_soname: &[u8]) -> Option<&'static [u8]> {
    None
}

pub fn may_serve(_hash: u32) -> bool {
    false
}

pub fn hashes() -> impl Iterator<Item = u32> {
    core::iter::empty()
}

pub fn find(part: Part, _query: &Query<'_>) -> Option<usize> {
    match part {}
}

pub fn find_anywhere(_query: &Query<'_>) -> Option<usize> {
    None
}

pub fn is_math(_name: &[u8]) -> bool {
    false
}

pub fn find_thread_local(_query: &Query<'_>) -> Option<usize> {
    None
}

pub fn name_at(_address: usize) -> Option<&'static CStr> {
    None
}

pub fn names() -> impl Iterator<Item = &'static [u8]> {
    core::iter::empty()
}

pub fn describe_cpu(_read: &impl Fn(&[u8]) -> Option<(usize, Vec<u8>)>) -> bool {
    false
}

pub fn prepare() {}

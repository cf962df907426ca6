//! The entry points that loaded code calls. Calling up into `abi` would be a cycle, so that module
//! hands them down as data.

use super::Object;
use crate::error::Result;
use alloc::vec::Vec;
use core::ffi::CStr;

/// Gives our replacement for a function of libc, made for `importer`. `original` is libc's own.
type Replace = fn(name: &[u8], importer: &Object, original: Option<usize>) -> Result<Option<usize>>;

pub struct Services {
    pub function: Replace,
    /// What `GOT[2]` holds in a lazily bound object.
    pub lazy_entry: fn() -> usize,
    /// A function that aborts, naming the symbol that it stands for.
    pub stub: fn(name: &CStr, importer: &Object) -> Result<usize>,
    /// Gives our replacement for an import of one of the host's modules, which now holds `current`.
    /// With no name, it is for one of that module's variables.
    #[cfg_attr(
        not(all(feature = "std", not(target_feature = "crt-static"))),
        allow(dead_code)
    )]
    pub host_import: fn(name: &[u8], module: &Object, current: usize) -> Option<usize>,
    /// What an object has left with libc, given whether its destructors have run, and whether it has
    /// ever had a handle.
    pub ties: fn(&Object, is_finalised: bool, was_opened: bool) -> Ties,
    /// Called before an object's destructors, after them, and under the lock as it is unloaded.
    pub finalising: fn(&Object),
    pub finalised: fn(&Object),
    pub removed: fn(&Object),
}

/// What would run or read an object's memory if it were unloaded now.
#[derive(Default, PartialEq)]
pub struct Ties {
    pub threads: usize,
    pub key_destructors: usize,
    /// The signals that it handles.
    pub signals: Vec<i32>,
    /// The functions of libc that have kept a pointer into it.
    pub loans: Vec<&'static str>,
}

//! The entry points that loaded code calls. Calling up into `abi` would be a cycle, so that module
//! hands them down as data.

use super::Object;
use crate::error::Result;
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
    pub host_import: fn(name: &[u8], module: &Object, current: usize) -> Option<usize>,
    /// Called after an object's destructors.
    pub finalised: fn(&Object),
}

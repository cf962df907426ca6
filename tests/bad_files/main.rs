//! Files that must not load, or must not cost much: what docs/limits.md says.

#[path = "../common/mod.rs"]
mod common;

#[cfg(target_arch = "x86_64")]
mod caps;
#[cfg(target_arch = "x86_64")]
mod costs;
// The modules for x86-64 use more of it than the others do.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
mod crafted;
mod damaged;
mod inert;
#[cfg(target_arch = "x86_64")]
mod limits;
mod mistakes;
mod object_files;

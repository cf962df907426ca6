//! What holds a closed library, and reloading one without growth.

#[path = "../common/mod.rs"]
mod common;

#[cfg(target_arch = "x86_64")]
mod growth;
mod reloadable;
mod ties;

//! In place of the loader, on a target where it cannot run.
//!
//! The public types are the real ones, so a portable program compiles unchanged, and every open
//! fails. Each module here has just the names that `api` takes from its namesake. Files that hold
//! only data are shared with it.
#![allow(dead_code)]

#[cfg(feature = "std")]
pub mod exec;
#[path = "../image/trust.rs"]
pub mod image;
pub mod link;
pub mod loader;
#[path = "../memory/supplied.rs"]
pub mod memory;
pub mod os;
pub mod search;
#[path = "../sync/once.rs"]
pub mod sync;
pub mod tls;

pub mod abi {
    use super::link::Services;

    pub fn services() -> &'static Services {
        &Services
    }

    #[cfg(feature = "dlfcn")]
    pub fn set_defaults(_: alloc::sync::Arc<super::link::Config>, _: super::loader::Mode) {}
}

#[cfg(feature = "std")]
pub mod host {
    pub fn is_secure() -> bool {
        false
    }
}

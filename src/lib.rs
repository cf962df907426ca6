//! A dynamic linker in pure Rust.
//!
//! sograft maps ELF shared objects, relocates them and resolves their symbols by itself, from
//! ordinary programs, from static ones and from programs without libc. Start at [`Library`];
//! [`Options`] and [`Namespace`] give control over what a library may find and bind.
//! [`Candidates`], [`bindings!`] and [`Bundle`] are what applications write around `dlopen`.
//!
//! On a platform where it cannot run, such as Windows or macOS, the crate still compiles. Every
//! open there fails with [`ErrorKind::Unsupported`].
//!
//! | Feature | Gives |
//! |---|---|
//! | `std` (default) | a host with glibc or musl; without it the crate is `no_std` and needs no libc |
//! | `bridge` | in a static program, its own libc for the libraries that it loads |
//! | `dlfcn` | in a static program, `dlopen` and its kin for unchanged crates; add `use sograft as _;` |
//! | `capi` | the `sograft_*` C functions |
//! | `cli` | the `sograft` command |
#![no_std]
// Bare metal has no files, threads or TLS, and the shared modules still offer what those need.
#![cfg_attr(target_os = "none", allow(dead_code, unused_imports, unused_macros))]

extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

/// rustfmt looks for modules only in a macro with this name and shape.
macro_rules! cfg_if {
    (if #[cfg($supported:meta)] { $($item:item)* } else { $($other:item)* }) => {
        $(#[cfg($supported)] $item)*
        $(#[cfg(not($supported))] $other)*
    };
}

cfg_if! {
    if #[cfg(all(
        any(target_os = "linux", all(target_os = "none", not(feature = "std"))),
        not(as_if_unsupported),
        target_endian = "little",
        target_pointer_width = "64",
        any(
            target_arch = "x86_64",
            target_arch = "aarch64",
            all(target_arch = "riscv64", target_os = "linux", target_env = "gnu"),
        ),
        any(
            not(feature = "std"),
            target_env = "gnu",
            target_env = "musl",
        ),
    ))] {
        // Each module imports only from those above it.
        mod error;
        mod limits;
        mod sorted;

        mod event;

        mod arch;

        mod sync;

        mod os;

        mod memory;

        mod index;

        mod elf;

        mod relocatable;

        mod host;

        mod search;

        mod image;

        #[cfg_attr(not(target_os = "linux"), path = "tls/none.rs")]
        mod tls;

        mod link;

        mod runtime;

        mod loader;

        mod abi;

        #[cfg(feature = "std")]
        #[cfg_attr(not(target_arch = "x86_64"), path = "unsupported/exec.rs")]
        mod exec;

        #[cfg(fuzzing)]
        #[doc(hidden)]
        pub use search::cache_lookup;
    } else {
        #[allow(dead_code)]
        mod error;
        #[allow(dead_code)]
        mod event;

        mod unsupported;
        use unsupported::*;
    }
}

mod api;

pub use api::*;
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, Phase, Rule};
pub use link::Export;
pub use loader::Holder;
pub use memory::Memory;
pub use os::Access;
pub use search::Source;
pub use tls::{StaticTls, static_tls};

/// What [`bindings!`] expands to. No part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::api::binder::{Binder, Entry, Owner, optional, required};
}

/// Runs the examples in the guides.
#[cfg(all(doctest, feature = "std"))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/bindings.md")]
#[doc = include_str!("../docs/control.md")]
#[doc = include_str!("../docs/exec.md")]
#[doc = include_str!("../docs/from-libloading.md")]
#[doc = include_str!("../docs/research.md")]
#[cfg_attr(feature = "dlfcn", doc = include_str!("../docs/drop-in.md"))]
struct Guides;

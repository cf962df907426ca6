//! The libc bridge: in a static program, serves loaded code's libc imports from the program's own
//! libc, so that there is one heap, one `errno`, one set of `FILE`s and one kind of thread.
//!
//! A name is answered by an adapter written in Rust or by a row of the generated table
//! (`scripts/gen-bridge`), which holds the host's own functions and their other names.

// An adapter is unsafe from its first line to its last, and its contract is that of the C function
// whose name it bears. Blocks inside it could only repeat that sentence.
#![allow(unsafe_op_in_unsafe_fn)]

#[macro_use]
mod export;
#[macro_use]
mod recent_glibc;

mod index;
mod newer_glibc;
mod older_glibc;
mod util;
mod vector_math;
mod version;

#[cfg(target_env = "gnu")]
mod glibc;
#[cfg(target_env = "musl")]
mod musl;

#[cfg_attr(target_env = "musl", path = "tables/x86_64_musl.rs")]
#[cfg_attr(
    all(target_env = "gnu", target_arch = "x86_64"),
    path = "tables/x86_64_glibc.rs"
)]
#[cfg_attr(
    all(target_env = "gnu", target_arch = "aarch64"),
    path = "tables/aarch64_glibc.rs"
)]
mod table;

pub(crate) use index::{find, names};

/// Every adapter. Where two answer the same request, the earlier one wins.
const ADAPTERS: &[&[&[export::Adapter]]] = &[
    &[
        older_glibc::EXPORTS,
        older_glibc::CPU_EXPORTS,
        recent_glibc::EXPORTS,
        newer_glibc::EXPORTS,
        vector_math::EXPORTS,
    ],
    #[cfg(target_env = "gnu")]
    &[glibc::EXPORTS, glibc::PRIVATE],
    #[cfg(target_env = "musl")]
    musl::EXPORTS,
];

/// Whether the bridge stands in for the library with this SONAME.
pub(crate) fn provides(soname: &[u8]) -> bool {
    let part_of_glibc = matches!(
        soname,
        b"libc.so.6"
            | b"libm.so.6"
            | b"libdl.so.2"
            | b"libpthread.so.0"
            | b"librt.so.1"
            | b"libresolv.so.2"
            | b"libutil.so.1"
            | b"libanl.so.1"
            | b"ld-linux-x86-64.so.2"
            | b"ld-linux-aarch64.so.1"
    );
    let musl = matches!(
        soname,
        b"libc.so" | b"libc.musl-x86_64.so.1" | b"ld-musl-x86_64.so.1"
    );
    part_of_glibc || (cfg!(target_env = "musl") && musl)
}

/// Gives the bridge's variables their run-time values. Call once, before the first load.
pub(crate) fn prepare() {
    older_glibc::prepare();
    #[cfg(target_env = "musl")]
    musl::prepare();
}

//! The libc bridge: in a static program, serves loaded code's libc imports from the program's own
//! libc, so that there is one heap, one `errno`, one set of `FILE`s and one kind of thread.
//!
//! This crate knows nothing of the loader, and has no stable interface. Programs get it through
//! sograft's feature `bridge`.
//!
//! A name is answered by an adapter written in Rust or by a row of the generated table
//! (`scripts/gen-bridge`), which holds the host's own functions and their other names.
//! Adapters are in `releases` if every host needs them, and else in `static_glibc` or `musl`.
//!
//! # Safety
//!
//! An adapter is called only by loaded code, in place of the C function whose name it bears, and
//! **its caller keeps that function's contract**: pointers are valid for what the function reads
//! and writes, strings are terminated, and variable arguments match their format. A parameter that
//! C requires to be non-null may be a reference. An `unsafe fn` that is not an adapter receives
//! those same arguments, unless its own `# Safety` section asks for more.
//!
//! That one reason covers most lines of an adapter, so the three modules of adapters allow
//! `unsafe_op_in_unsafe_fn`. Whatever rests on more, such as a layout private to libc, a
//! `transmute` or a `static mut`, has its own `SAFETY` comment. Parsing and arithmetic are safe.

// A dynamic program has a real libc to share.
#![cfg_attr(
    not(all(target_os = "linux", target_feature = "crt-static")),
    allow(missing_docs)
)]
#![cfg(all(target_os = "linux", target_feature = "crt-static"))]
// An adapter declares the libc functions that it calls with its own types for their arguments.
#![allow(clashing_extern_declarations)]

extern crate alloc;

#[macro_use]
mod export;

mod abort;
mod c_text;
mod cpu_features;
mod errno;
mod heap_reports;
mod index;
mod machine;
mod releases;
mod table;
mod version;

#[cfg(target_env = "musl")]
mod lasting;
#[cfg(target_env = "musl")]
mod musl;
#[cfg(target_env = "musl")]
mod not_for_musl;
#[cfg(target_env = "gnu")]
mod static_glibc;

pub use cpu_features::describe_cpu;
pub use errno::errno_address;
pub use index::{Import, Part, find, hashes, may_serve, name_at, names, part_of};
pub use machine::Machine;
#[cfg(target_env = "musl")]
pub use musl::{exit_status, keys};

/// Every adapter. Where two answer the same request, the earlier one wins.
const ADAPTERS: &[&[&[export::Adapter]]] = &[
    releases::EXPORTS,
    &[heap_reports::EXPORTS, cpu_features::EXPORTS],
    #[cfg(target_env = "gnu")]
    static_glibc::ALL_EXPORTS,
    #[cfg(target_env = "musl")]
    musl::EXPORTS,
    #[cfg(target_env = "musl")]
    &[not_for_musl::EXPORTS],
];

/// The libraries that the bridge stands in for. The others that it provides are one of these.
pub const STAND_INS: &[(&core::ffi::CStr, Part)] = &[
    (c"libc.so.6", Part::Libc),
    (c"libm.so.6", Part::Math),
    (c"libresolv.so.2", Part::Resolver),
    #[cfg(target_env = "musl")]
    (c"libc.so", Part::Libc),
];

/// Which of [`STAND_INS`] serves as the library with this SONAME, if one does.
///
/// `libmvec` and `libBrokenLocale` are parts of glibc too, but load like any other library.
/// `libnsl` cannot, and is here because old builds list it without importing anything from it.
pub fn stand_in(soname: &[u8]) -> Option<&'static [u8]> {
    Some(match soname {
        b"libc.so.6"
        | b"libdl.so.2"
        | b"libpthread.so.0"
        | b"librt.so.1"
        | b"libutil.so.1"
        | b"libanl.so.1"
        | b"libnsl.so.1"
        | b"ld-linux-x86-64.so.2"
        | b"ld-linux-aarch64.so.1"
        | b"ld-linux-riscv64-lp64d.so.1" => b"libc.so.6",
        b"libm.so.6" => b"libm.so.6",
        b"libresolv.so.2" => b"libresolv.so.2",
        #[cfg(target_env = "musl")]
        _ if soname == b"libc.so"
            || soname.starts_with(b"libc.musl-")
            || soname.starts_with(b"ld-musl-") =>
        {
            b"libc.so"
        }
        _ => return None,
    })
}

/// Gives the bridge's variables their run-time values. Call once, before the first load.
pub fn prepare() {
    #[cfg(target_env = "musl")]
    musl::prepare();
}

//! What the process already has: modules, threads, arguments. Each kind of host has one file,
//! and all of them export the same names.

#[cfg(not(target_os = "linux"))]
mod bare_metal;
#[cfg(all(feature = "std", not(target_feature = "crt-static")))]
mod dynamic_glibc;
#[cfg(all(feature = "std", target_env = "gnu"))]
mod glibc;
#[cfg(feature = "std")]
mod hosted;
#[cfg(all(feature = "std", target_env = "musl"))]
mod musl;
#[cfg(all(feature = "std", target_env = "musl"))]
mod musl_debugger;
#[cfg(all(not(feature = "std"), target_os = "linux"))]
mod no_libc;
#[cfg(any(not(feature = "std"), target_feature = "crt-static"))]
mod no_loader;
#[cfg(all(
    target_os = "linux",
    any(not(feature = "std"), target_feature = "crt-static")
))]
mod single_module;
#[cfg(all(feature = "std", target_env = "gnu", target_feature = "crt-static"))]
mod static_glibc;

#[cfg(not(target_os = "linux"))]
pub use bare_metal::*;
#[cfg(all(feature = "std", not(target_feature = "crt-static")))]
pub use dynamic_glibc::*;
#[cfg(all(feature = "std", target_env = "gnu"))]
pub use glibc::at_thread_exit;
#[cfg(feature = "std")]
pub use hosted::*;
#[cfg(all(not(feature = "std"), target_os = "linux"))]
pub use no_libc::*;
#[cfg(any(not(feature = "std"), target_feature = "crt-static"))]
pub use no_loader::*;
#[cfg(all(
    target_os = "linux",
    any(not(feature = "std"), target_feature = "crt-static")
))]
pub use single_module::*;
#[cfg(all(feature = "std", target_env = "gnu", target_feature = "crt-static"))]
pub use static_glibc::*;
#[cfg(all(feature = "std", target_env = "musl"))]
pub use {musl::*, musl_debugger::debugger_record};

#[cfg_attr(
    not(all(feature = "bridge", target_feature = "crt-static")),
    path = "no_bridge.rs"
)]
pub mod bridge;

use crate::elf::ProgramHeader;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::AtomicUsize;

pub const HAS_BRIDGE: bool = cfg!(all(feature = "bridge", target_feature = "crt-static"));

/// Whether the system loader is in the process.
pub const IS_DYNAMIC: bool = cfg!(all(feature = "std", not(target_feature = "crt-static")));

pub const IS_MUSL: bool = cfg!(all(feature = "std", target_env = "musl"));

/// The unwinder that glibc opens for itself, so that a process can have only one.
pub const UNWINDER: &[u8] = b"libgcc_s.so.1";

/// Whether this is the name of a dynamic linker.
pub fn is_loader(soname: &[u8]) -> bool {
    soname.starts_with(b"ld-linux") || soname.starts_with(b"ld-musl-")
}

pub fn is_musl(soname: &[u8]) -> bool {
    soname == b"libc.so" || soname.starts_with(b"libc.musl-")
}

/// Whether this is a libc or its loader, of which a process cannot take a second.
pub fn is_libc(soname: &[u8]) -> bool {
    soname == b"libc.so.6" || is_loader(soname)
}

/// Whether this is one of glibc's lesser libraries, which only work with their own libc.
pub fn is_glibc_part(soname: &[u8]) -> bool {
    matches!(
        soname,
        b"libm.so.6"
            | b"libmvec.so.1"
            | b"libdl.so.2"
            | b"libpthread.so.0"
            | b"librt.so.1"
            | b"libresolv.so.2"
            | b"libutil.so.1"
            | b"libanl.so.1"
            | b"libnsl.so.1"
            | b"libBrokenLocale.so.1"
    )
}

/// A module that the system loaded. The views are valid only during the visit.
#[derive(Default)]
pub struct Module<'a> {
    /// Empty for the program.
    pub path: &'a CStr,
    pub bias: usize,
    pub headers: &'a [ProgramHeader],
    pub tls_module: usize,
    /// The system loader's handle, or 0.
    pub link_map: usize,
    pub may_unload: bool,
    /// It was asked for by its path, so its file name alone does not stand for it.
    pub is_by_path: bool,
}

/// Changes whenever the host's modules or its global scope do.
pub type Stamp = [u64; 3];

/// `struct dl_phdr_info`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PhdrInfo {
    pub bias: usize,
    pub path: *const c_char,
    pub headers: *const ProgramHeader,
    pub header_count: u16,
    pub adds: u64,
    pub subs: u64,
    pub tls_module: usize,
    pub tls_data: usize,
}

impl PhdrInfo {
    /// # Safety
    /// The module must stay loaded while the result is used.
    unsafe fn module(&self, link_map: usize, may_unload: bool) -> Module<'_> {
        // SAFETY: a loaded module's record names its path and its headers.
        let (path, headers) = unsafe {
            (
                CStr::from_ptr(self.path),
                core::slice::from_raw_parts(self.headers, self.header_count.into()),
            )
        };
        Module {
            path,
            bias: self.bias,
            headers,
            tls_module: self.tls_module,
            link_map,
            may_unload,
            is_by_path: false,
        }
    }
}

/// `struct dl_find_object`, without its reserved tail.
#[repr(C)]
#[derive(Default)]
pub struct FoundObject {
    pub flags: u64,
    pub start: usize,
    pub end: usize,
    pub link_map: usize,
    pub eh_frame_header: usize,
}

impl FoundObject {
    /// Whether the module just found has this path, and its dynamic section at this address.
    pub fn is_module(&self, path: &CStr, dynamic: usize) -> bool {
        // SAFETY: the system has just given this link map, whose path is a C string.
        unsafe {
            (self.link_map as *const LinkMap)
                .as_ref()
                .is_some_and(|map| {
                    map.dynamic == dynamic && CStr::from_ptr(map.path as *const c_char) == path
                })
        }
    }
}

/// The public head of `struct link_map`.
#[repr(C)]
#[derive(Default)]
pub struct LinkMap {
    pub bias: usize,
    pub path: usize,
    pub dynamic: usize,
    pub next: AtomicUsize,
    pub previous: AtomicUsize,
}

/// What a constructor is given.
pub struct Arguments {
    pub count: c_int,
    pub values: *const *const c_char,
    pub environment: *const *const c_char,
}

impl Arguments {
    /// No arguments, and no environment.
    fn none() -> Self {
        static END: usize = 0;
        let empty = (&raw const END).cast();
        Self {
            count: 0,
            values: empty,
            environment: empty,
        }
    }
}

pub type Destructor = unsafe extern "C" fn(*mut c_void);

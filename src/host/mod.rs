//! What the process already has: modules, threads, arguments. Each kind of host has one file,
//! and all of them export the same names.

#[cfg(not(target_os = "linux"))]
mod bare_metal;
#[cfg(all(feature = "std", not(target_feature = "crt-static")))]
mod dynamic;
#[cfg(all(
    target_os = "linux",
    any(not(feature = "std"), target_feature = "crt-static")
))]
mod fixed_modules;
#[cfg(all(feature = "std", target_env = "gnu"))]
mod glibc;
#[cfg(feature = "std")]
mod hosted;
mod module;
#[cfg(all(feature = "std", target_env = "musl"))]
mod musl;
#[cfg(all(feature = "std", target_env = "musl", target_feature = "crt-static"))]
mod musl_debugger;
#[cfg(all(not(feature = "std"), target_os = "linux"))]
mod no_libc;
#[cfg(any(not(feature = "std"), target_feature = "crt-static"))]
mod no_loader;
#[cfg(feature = "std")]
pub mod outer;
#[cfg(feature = "std")]
mod stack;
#[cfg(all(feature = "std", target_env = "gnu", target_feature = "crt-static"))]
mod static_glibc;
#[cfg(all(feature = "std", target_env = "musl", target_feature = "crt-static"))]
mod static_musl;
#[cfg(feature = "std")]
#[cfg_attr(
    all(target_env = "gnu", target_feature = "crt-static"),
    allow(dead_code)
)]
mod thread_destructors;
#[cfg(feature = "std")]
mod tool_settings;

#[cfg(not(target_os = "linux"))]
pub use bare_metal::*;
#[cfg(all(feature = "std", not(target_feature = "crt-static")))]
pub use dynamic::*;
#[cfg(all(
    target_os = "linux",
    any(not(feature = "std"), target_feature = "crt-static")
))]
pub use fixed_modules::*;
#[cfg(feature = "std")]
pub use hosted::*;
pub use module::*;
#[cfg(all(not(feature = "std"), target_os = "linux"))]
pub use no_libc::*;
#[cfg(any(not(feature = "std"), target_feature = "crt-static"))]
pub use no_loader::*;
#[cfg(feature = "std")]
pub use stack::{enter_stack, stack_left};
#[cfg(all(feature = "std", target_env = "gnu", target_feature = "crt-static"))]
pub use static_glibc::*;
#[cfg(all(feature = "std", target_env = "musl", target_feature = "crt-static"))]
pub use {musl_debugger::*, static_musl::*, thread_destructors::at_thread_exit};
#[cfg(feature = "std")]
pub use {thread_destructors::run_thread_destructors, tool_settings::tool_settings};

#[cfg_attr(
    not(all(feature = "bridge", target_feature = "crt-static")),
    path = "no_bridge.rs"
)]
pub mod bridge;

use core::ffi::{CStr, c_char, c_int, c_void};

pub const HAS_BRIDGE: bool = cfg!(all(feature = "bridge", target_feature = "crt-static"));

/// Whether the system loader is in the process.
pub const IS_DYNAMIC: bool = cfg!(all(feature = "std", not(target_feature = "crt-static")));

pub const IS_MUSL: bool = cfg!(all(feature = "std", target_env = "musl"));

/// Such a process can load only libraries that were built for musl.
pub const IS_DYNAMIC_MUSL: bool = IS_DYNAMIC && IS_MUSL;

/// The unwinder that glibc opens for itself, so that a process can have only one.
pub const UNWINDER: &[u8] = b"libgcc_s.so.1";

/// The name of the module that the kernel maps into every process. It is in no global scope.
pub const VDSO: &CStr = c"linux-vdso.so.1";

pub const LIBM: &[u8] = b"libm.so.6";

/// Whether this is the name of a dynamic linker.
pub fn is_loader(soname: &[u8]) -> bool {
    soname.starts_with(b"ld-linux") || soname.starts_with(b"ld-musl-")
}

pub fn is_musl(soname: &[u8]) -> bool {
    soname == b"libc.so" || soname.starts_with(b"libc.musl-")
}

/// Whether musl's loader takes this for a name of musl itself.
pub fn is_part_of_musl(name: &[u8]) -> bool {
    let mut stems = "libc. libpthread. librt. libm. libdl. libutil. libxnet.".split(' ');
    stems.any(|stem| name.starts_with(stem.as_bytes()))
}

/// Whether this is a libc or its loader, of which a process cannot take a second.
pub fn is_libc(soname: &[u8]) -> bool {
    soname == b"libc.so.6" || is_loader(soname) || IS_DYNAMIC_MUSL && is_musl(soname)
}

/// Whether this is one of glibc's lesser libraries, which only work with their own libc.
pub fn is_glibc_part(soname: &[u8]) -> bool {
    !IS_DYNAMIC_MUSL
        && matches!(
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

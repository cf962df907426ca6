//! How adapters declare what they define.

use super::version::Audience;

/// The glibc release that the bridge claims to be. Names and versions that later releases added are
/// served too, to the importers that ask for them by version.
pub(super) const KNOWN_GLIBC: &str = "2.36";

/// The latest release whose version the oldest names have, on any CPU that glibc had by 2.17, or
/// the first of a later port.
pub(super) const EARLY_GLIBC: &str = if cfg!(target_arch = "riscv64") {
    "2.27"
} else {
    "2.17"
};

/// A function or variable written in Rust that stands in for a C one.
#[derive(Clone, Copy)]
pub(super) struct Adapter {
    pub(super) name: &'static str,
    pub(super) audience: Audience,
    pub(super) address: Address,
}

/// The address of a definition. Null withholds the name from its audience.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Address(pub(super) *const ());

// SAFETY: the bridge only hands the address out; it never reads or writes through it.
unsafe impl Sync for Address {}

impl Adapter {
    pub(super) const fn new(name: &'static str, audience: Audience, address: *const ()) -> Adapter {
        Adapter {
            name,
            audience,
            address: Address(address),
        }
    }
}

/// An adapter for the versions of `name` up to `release`, whose ABI differs from today's.
/// `scripts/gen-bridge` reads the calls.
pub(super) const fn until(release: &str, name: &'static str, address: *const ()) -> Adapter {
    Adapter::new(name, Audience::old(release), address)
}

/// Defines a file's `EXPORTS`: functions, then after `;` variables, each under its Rust name. They
/// answer importers up to [`KNOWN_GLIBC`]. `scripts/gen-bridge` reads these lists.
macro_rules! exports {
    ($($function:ident)* $(; $($variable:ident)*)?) => {
        pub(crate) const EXPORTS: &[crate::export::Adapter] = {
            use crate::export::{Adapter, KNOWN_GLIBC};
            let audience = crate::version::Audience::current(KNOWN_GLIBC);
            &[
                $(Adapter::new(stringify!($function), audience, $function as *const ()),)*
                $($(Adapter::new(stringify!($variable), audience, &raw const $variable as _),)*)?
            ]
        };
    };
}

/// Defines a file's `LATER`: adapters for the versions that came after [`KNOWN_GLIBC`]. Each answers
/// only imports of that very version, since others mean an older ABI, or a library's own function
/// of the same name. `scripts/gen-bridge` checks these lists against glibc.
macro_rules! later_exports {
    ($($release:literal: $($name:ident $(= $function:path)?),*;)*) => {
        pub(crate) const LATER: &[crate::export::Adapter] = &[$($(
            crate::export::Adapter::new(
                stringify!($name),
                crate::version::Audience::later($release),
                later_exports!(@first $($function,)? $name) as *const (),
            ),
        )*)*];
    };
    (@first $first:path $(, $second:path)?) => { $first };
}

/// Defines a file's `WITHDRAWN`, like `exports!`, for names that glibc keeps only for libraries
/// that were linked long ago.
macro_rules! withdrawn_exports {
    ($($function:ident)* $(; $($variable:ident)*)?) => {
        pub(crate) const WITHDRAWN: &[crate::export::Adapter] = {
            use crate::export::{EARLY_GLIBC, until};
            &[
                $(until(EARLY_GLIBC, stringify!($function), $function as *const ()),)*
                $($(until(EARLY_GLIBC, stringify!($variable), &raw const $variable as _),)*)?
            ]
        };
    };
}

/// Declares C functions as loaded code gets them, whether an adapter or the host answers.
macro_rules! served_functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        unsafe fn $name($($argument: $type),*) $(-> $result)? {
            type Function = unsafe extern "C-unwind" fn($($type),*) $(-> $result)?;
            let address = crate::index::served(stringify!($name));
            // SAFETY: the declaration gives the function's type, and the caller keeps its contract.
            unsafe { core::mem::transmute::<*const (), Function>(address)($($argument),*) }
        }
    )*};
}

/// Defines adapters that hand their arguments to the kernel, unused registers along with them.
macro_rules! system_calls {
    ($($name:ident = $number:expr,)*) => {$(
        unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize) -> i64 {
            libc::syscall($number, a, b, c, d, e)
        }
    )*};
}

//! Where glibc's static library differs from its shared one.

// The callers of adapters keep the C functions' contracts: see "Safety" in the parent module.
#![allow(unsafe_op_in_unsafe_fn)]

mod heap;
mod internals;

use core::ffi::{c_char, c_int};

use libc::{locale_t, nl_item};

use super::export::{Adapter, EARLY_GLIBC, until};
use super::version::Audience;

pub(super) const ALL_EXPORTS: &[&[Adapter]] = &[
    EXPORTS,
    OLD,
    PRIVATE,
    heap::EXPORTS,
    internals::EXPORTS,
    internals::OLDER,
];

exports! { nl_langinfo_l __nl_langinfo_l _dl_mcount_wrapper_check }

const OLD: &[Adapter] = &[
    until("2.17", "glob", old_glob as _),
    until("2.17", "glob64", old_glob as _),
    until(EARLY_GLIBC, "_res", (&raw const _res).cast()),
];

unsafe extern "C" {
    /// The main thread's resolver, which was every thread's.
    static mut _res: u8;
    fn __gconv_transliterate();
    #[cfg(target_arch = "aarch64")]
    static __pointer_chk_guard_local: usize;
}

/// What glibc's character set modules import beyond its public interface.
const PRIVATE: &[Adapter] = &[
    Adapter::new(
        "__gconv_transliterate",
        Audience::Private,
        __gconv_transliterate as _,
    ),
    #[cfg(target_arch = "aarch64")]
    Adapter::new(
        "__pointer_chk_guard",
        Audience::Private,
        &raw const __pointer_chk_guard_local as _,
    ),
];

/// Those modules call this to record a call if ld.so is profiling them, and there is no ld.so.
extern "C" fn _dl_mcount_wrapper_check() {}

/// The static one ignores `locale` and answers for the thread's, which breaks `std::locale`.
unsafe extern "C" fn nl_langinfo_l(item: nl_item, locale: locale_t) -> *mut c_char {
    let previous = libc::uselocale(locale);
    let answer = libc::nl_langinfo_l(item, locale);
    libc::uselocale(previous);
    answer
}

use nl_langinfo_l as __nl_langinfo_l;

/// `glob_t`.
#[repr(C)]
struct Glob {
    _results_and_directory_functions: [usize; 7],
    lstat: usize,
    stat: usize,
}

/// Before 2.27 a caller with its own directory functions could leave `gl_lstat` unset.
unsafe extern "C" fn old_glob(
    pattern: *const c_char,
    flags: c_int,
    on_error: Option<extern "C" fn(*const c_char, c_int) -> c_int>,
    found: *mut Glob,
) -> c_int {
    if flags & libc::GLOB_ALTDIRFUNC == 0 {
        return libc::glob(pattern, flags, on_error, found.cast());
    }
    let own = core::mem::replace(&mut (*found).lstat, (*found).stat);
    let status = libc::glob(pattern, flags, on_error, found.cast());
    (*found).lstat = own;
    status
}

//! Where glibc's static library differs from its shared one.

use core::ffi::c_char;

use libc::{locale_t, nl_item};

use super::export::Adapter;
use super::version::Audience;

// The standard library links glibc's other parts, but not its resolver.
#[link(name = "resolv", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

exports! { nl_langinfo_l __nl_langinfo_l _dl_mcount_wrapper_check }

unsafe extern "C" {
    fn __gconv_transliterate();
    #[cfg(target_arch = "aarch64")]
    static __pointer_chk_guard_local: usize;
}

/// What glibc's character set modules import beyond its public interface.
pub(super) const PRIVATE: &[Adapter] = &[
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

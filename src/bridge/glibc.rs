//! Where glibc's static library differs from its shared one.

use core::ffi::c_char;

use libc::{locale_t, nl_item};

// The standard library links glibc's other parts, but not its resolver.
#[link(name = "resolv", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

exports! { nl_langinfo_l __nl_langinfo_l }

/// The static one ignores `locale` and answers for the thread's, which breaks `std::locale`.
unsafe extern "C" fn nl_langinfo_l(item: nl_item, locale: locale_t) -> *mut c_char {
    let previous = libc::uselocale(locale);
    let answer = libc::nl_langinfo_l(item, locale);
    libc::uselocale(previous);
    answer
}

use nl_langinfo_l as __nl_langinfo_l;

//! What the macros and inline functions of old glibc headers refer to.

use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

withdrawn_exports! {
    __strcspn_c1 __strcspn_c2 __strcspn_c3 __strspn_c1 __strspn_c2 __strspn_c3 __strpbrk_c2
    __strpbrk_c3 __strsep_1c __strsep_2c __strsep_3c __strtok_r_1c;
    __ctype_b __ctype_tolower __ctype_toupper
}

// Until 2.3 `<ctype.h>` read these. They stay those of the C locale.
static __ctype_b: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static __ctype_tolower: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static __ctype_toupper: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

served_functions! {
    fn __ctype_b_loc() -> *const *mut c_void;
    fn __ctype_tolower_loc() -> *const *mut c_void;
    fn __ctype_toupper_loc() -> *const *mut c_void;
}

pub(super) fn fill(variable: *const ()) {
    let tables: [(_, unsafe fn() -> _); 3] = [
        (&__ctype_b, __ctype_b_loc),
        (&__ctype_tolower, __ctype_tolower_loc),
        (&__ctype_toupper, __ctype_toupper_loc),
    ];
    for (table, locate) in tables {
        if variable == core::ptr::from_ref(table).cast() {
            // SAFETY: it returns the address of a pointer to a table.
            super::in_c_locale(|| table.store(unsafe { *locate() }, Relaxed));
        }
    }
}

unsafe extern "C" {
    fn strsep(text: *mut *mut c_char, separators: *const c_char) -> *mut c_char;
}

/// Until 2.25 `<string.h>` passed a short constant set as single characters.
macro_rules! with_characters {
    ($($name:ident($text:ty, $($character:ident),*) -> $result:ty = $plain:path;)*) => {$(
        unsafe extern "C" fn $name(text: $text, $($character: c_int),*) -> $result {
            $plain(text, [$($character as c_char,)* 0].as_ptr())
        }
    )*};
}

with_characters! {
    __strcspn_c1(*const c_char, a) -> usize = libc::strcspn;
    __strcspn_c2(*const c_char, a, b) -> usize = libc::strcspn;
    __strcspn_c3(*const c_char, a, b, c) -> usize = libc::strcspn;
    __strspn_c1(*const c_char, a) -> usize = libc::strspn;
    __strspn_c2(*const c_char, a, b) -> usize = libc::strspn;
    __strspn_c3(*const c_char, a, b, c) -> usize = libc::strspn;
    __strpbrk_c2(*const c_char, a, b) -> *mut c_char = libc::strpbrk;
    __strpbrk_c3(*const c_char, a, b, c) -> *mut c_char = libc::strpbrk;
    __strsep_1c(*mut *mut c_char, a) -> *mut c_char = strsep;
    __strsep_2c(*mut *mut c_char, a, b) -> *mut c_char = strsep;
    __strsep_3c(*mut *mut c_char, a, b, c) -> *mut c_char = strsep;
}

unsafe extern "C" fn __strtok_r_1c(
    text: *mut c_char,
    separator: c_char,
    rest: *mut *mut c_char,
) -> *mut c_char {
    libc::strtok_r(text, [separator, 0].as_ptr(), rest)
}

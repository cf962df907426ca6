//! `_FORTIFY_SOURCE` for memory and strings. Each function takes one more argument than the plain
//! one, the room that the compiler knows the destination to have, and aborts rather than exceed it.

use core::ffi::{c_char, c_int, c_long, c_void};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use libc::wchar_t;

use super::multibyte::{self, LONGEST};
use crate::abort::{fits, overflow as __chk_fail};
use crate::index::served;

exports! {
    __chk_fail __fdelt_chk __memcpy_chk __memmove_chk __mempcpy_chk __memset_chk
    __explicit_bzero_chk __strncpy_chk __stpncpy_chk __wmemcpy_chk __wmemmove_chk __wmempcpy_chk
    __wmemset_chk __wcsncpy_chk __wcpncpy_chk __mbstowcs_chk __wcstombs_chk __mbsrtowcs_chk
    __wcsrtombs_chk __mbsnrtowcs_chk __wcsnrtombs_chk __strcpy_chk __stpcpy_chk __strcat_chk
    __strncat_chk __wcscpy_chk __wcpcpy_chk __wcscat_chk __wcsncat_chk __wctomb_chk __wcrtomb_chk
    __confstr_chk __getcwd_chk __getdomainname_chk __gethostname_chk __getlogin_r_chk
    __ptsname_r_chk __ttyname_r_chk __readlink_chk __readlinkat_chk
}

/// `checked = plain(arguments) [count]` checks that `count` fits, then calls `plain`.
/// Every argument and result is an integer or a pointer, so one type passes them all on.
macro_rules! checked {
    ($($checked:ident = $plain:ident($($argument:ident),*) [$count:ident];)*) => {$(
        unsafe extern "C" fn $checked($($argument: usize,)* room: usize) -> usize {
            // The bridge may have a function of its own for the name.
            static PLAIN: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());
            if PLAIN.load(Relaxed).is_null() {
                PLAIN.store(served(stringify!($plain)).cast_mut(), Relaxed);
            }
            // SAFETY: see above; a function ignores arguments beyond its own.
            let plain: unsafe extern "C" fn(usize, ...) -> usize = core::mem::transmute(PLAIN.load(Relaxed));
            fits($count, room);
            plain($($argument),*)
        }
    )*};
}

checked! {
    __strncpy_chk = strncpy(to, from, count) [count];
    __stpncpy_chk = stpncpy(to, from, count) [count];
    __wmemcpy_chk = wmemcpy(to, from, count) [count];
    __wmemmove_chk = wmemmove(to, from, count) [count];
    __wmemset_chk = wmemset(to, value, count) [count];
    __wcsncpy_chk = wcsncpy(to, from, count) [count];
    __wcpncpy_chk = wcpncpy(to, from, count) [count];
    __mbstowcs_chk = mbstowcs(to, from, count) [count];
    __wcstombs_chk = wcstombs(to, from, count) [count];
    __mbsrtowcs_chk = mbsrtowcs(to, from, count, state) [count];
    __wcsrtombs_chk = wcsrtombs(to, from, count, state) [count];
    __mbsnrtowcs_chk = mbsnrtowcs(to, from, available, count, state) [count];
    __wcsnrtombs_chk = wcsnrtombs(to, from, available, count, state) [count];
    __explicit_bzero_chk = explicit_bzero(to, count) [count];
    __getcwd_chk = getcwd(to, count) [count];
    __getdomainname_chk = getdomainname(to, count) [count];
    __gethostname_chk = gethostname(to, count) [count];
    __getlogin_r_chk = getlogin_r(to, count) [count];
    __ptsname_r_chk = ptsname_r(fd, to, count) [count];
    __ttyname_r_chk = ttyname_r(fd, to, count) [count];
    __readlink_chk = readlink(path, to, count) [count];
    __readlinkat_chk = readlinkat(dir, path, to, count) [count];
}

use __memmove_chk as __memcpy_chk;

unsafe extern "C" fn __memmove_chk(
    to: *mut c_void,
    from: *const c_void,
    count: usize,
    room: usize,
) -> *mut c_void {
    fits(count, room);
    super::bytes::memmove(to, from, count)
}

unsafe extern "C" fn __mempcpy_chk(
    to: *mut c_void,
    from: *const c_void,
    count: usize,
    room: usize,
) -> *mut c_void {
    __memcpy_chk(to, from, count, room).byte_add(count)
}

unsafe extern "C" fn __memset_chk(
    to: *mut c_void,
    value: c_int,
    count: usize,
    room: usize,
) -> *mut c_void {
    fits(count, room);
    super::bytes::memset(to, value, count)
}

unsafe extern "C" fn __wmempcpy_chk(
    to: *mut wchar_t,
    from: *const wchar_t,
    count: usize,
    room: usize,
) -> *mut wchar_t {
    fits(count, room);
    super::strings::wmempcpy(to, from, count)
}

unsafe extern "C" fn __confstr_chk(
    name: c_int,
    to: *mut c_char,
    count: usize,
    room: usize,
) -> usize {
    fits(count, room);
    super::sysconf::confstr(name, to, count)
}

/// The word of an `fd_set` that holds `fd`.
extern "C" fn __fdelt_chk(fd: c_long) -> c_long {
    fits(fd as usize, libc::FD_SETSIZE - 1);
    fd / c_long::from(c_long::BITS)
}

trait Unit: Copy + Default {
    /// The length of `text`, up to `limit`.
    unsafe fn len(text: *const Self, limit: usize) -> usize;
}

impl Unit for c_char {
    unsafe fn len(text: *const c_char, limit: usize) -> usize {
        libc::strnlen(text, limit)
    }
}

impl Unit for wchar_t {
    unsafe fn len(text: *const wchar_t, limit: usize) -> usize {
        (0..limit)
            .take_while(|&index| *text.add(index) != 0)
            .count()
    }
}

/// Copies up to `limit` units and a terminator, and returns where that went.
unsafe fn copy<U: Unit>(to: *mut U, from: *const U, limit: usize, room: usize) -> *mut U {
    let len = U::len(from, limit);
    fits(len + 1, room);
    to.copy_from(from, len);
    *to.add(len) = U::default();
    to.add(len)
}

macro_rules! string_functions {
    ($unit:ty: $cpy:ident $pcpy:ident $cat:ident $ncat:ident) => {
        unsafe extern "C" fn $cpy(to: *mut $unit, from: *const $unit, room: usize) -> *mut $unit {
            copy(to, from, usize::MAX, room);
            to
        }

        unsafe extern "C" fn $pcpy(to: *mut $unit, from: *const $unit, room: usize) -> *mut $unit {
            copy(to, from, usize::MAX, room)
        }

        unsafe extern "C" fn $cat(to: *mut $unit, from: *const $unit, room: usize) -> *mut $unit {
            $ncat(to, from, usize::MAX, room)
        }

        unsafe extern "C" fn $ncat(
            to: *mut $unit,
            from: *const $unit,
            limit: usize,
            room: usize,
        ) -> *mut $unit {
            let used = Unit::len(to, room);
            copy(to.add(used), from, limit, room - used);
            to
        }
    };
}

string_functions!(c_char: __strcpy_chk __stpcpy_chk __strcat_chk __strncat_chk);
string_functions!(wchar_t: __wcscpy_chk __wcpcpy_chk __wcscat_chk __wcsncat_chk);

unsafe extern "C" fn __wctomb_chk(to: *mut u8, unit: u32, room: usize) -> c_int {
    fits(multibyte::__ctype_get_mb_cur_max(), room);
    multibyte::wctomb(to, unit)
}

/// Only the bytes that this character takes must fit.
unsafe extern "C" fn __wcrtomb_chk(to: *mut u8, unit: u32, _state: usize, room: usize) -> usize {
    if !to.is_null() {
        fits(
            multibyte::encode(unit, &mut [0; LONGEST]).map_or(0, <[u8]>::len),
            room,
        );
    }
    multibyte::wcrtomb(to, unit)
}

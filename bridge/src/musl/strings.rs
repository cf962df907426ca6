//! GNU's string functions, and standard ones that musl defines otherwise.

use core::ffi::{c_char, c_int, c_void};

use libc::wchar_t;

use super::bytes::memmove;
use crate::c_text::bytes;

exports! { memcpy mempcpy wmemcpy basename rawmemchr wmempcpy wcschrnul memfrob rpmatch dirname a64l }

// glibc's copies are moves, so shipped code has overlapping ones that nobody has noticed.
use memmove as memcpy;

unsafe extern "C" fn mempcpy(to: *mut u8, from: *const u8, count: usize) -> *mut u8 {
    memmove(to.cast(), from.cast(), count)
        .byte_add(count)
        .cast()
}

unsafe extern "C" fn wmemcpy(to: *mut wchar_t, from: *const wchar_t, count: usize) -> *mut wchar_t {
    wmempcpy(to, from, count);
    to
}

/// GNU's never writes to the path, so a trailing slash gives an empty name.
unsafe extern "C" fn basename(path: *const c_char) -> *const c_char {
    path.add(
        bytes(path)
            .iter()
            .rposition(|&byte| byte == b'/')
            .map_or(0, |slash| slash + 1),
    )
}

unsafe extern "C" fn rawmemchr(memory: *const c_void, byte: c_int) -> *mut c_void {
    // SAFETY: the byte is there, and musl's `memchr` reads no word after the one that holds it.
    libc::memchr(memory, byte, isize::MAX as usize)
}

pub(super) unsafe extern "C" fn wmempcpy(
    to: *mut wchar_t,
    from: *const wchar_t,
    count: usize,
) -> *mut wchar_t {
    memmove(to.cast(), from.cast(), count * size_of::<wchar_t>());
    to.add(count)
}

unsafe extern "C" fn wcschrnul(mut text: *const wchar_t, wanted: wchar_t) -> *const wchar_t {
    while *text != 0 && *text != wanted {
        text = text.add(1);
    }
    text
}

unsafe extern "C" fn memfrob(memory: *mut u8, len: usize) -> *mut u8 {
    (0..len).for_each(|index| *memory.add(index) ^= 42);
    memory
}

unsafe extern "C" fn rpmatch(answer: *const u8) -> c_int {
    match *answer {
        b'y' | b'Y' => 1,
        b'n' | b'N' => 0,
        _ => -1,
    }
}

/// Two slashes at the start stay two, since POSIX lets them mean something else than one.
unsafe extern "C" fn dirname(path: *mut c_char) -> *mut c_char {
    let is_double =
        !path.is_null() && matches!(bytes(path), b"//" | [b'/', b'/', ..=b'.' | b'0'.., ..]);
    let directory = libc::dirname(path);
    if is_double && bytes(directory) == b"/" {
        *path.add(2) = 0;
        return path;
    }
    directory
}

/// musl extends the sign of the 32 bits.
unsafe extern "C" fn a64l(text: *const c_char) -> i64 {
    unsafe extern "C" {
        fn a64l(text: *const c_char) -> i64;
    }
    (a64l(text) as u32).into()
}

//! GNU's string functions, and standard ones that musl defines otherwise.

use core::ffi::{c_char, c_int, c_void};

use libc::wchar_t;

use crate::c_text::bytes;

exports! { strerror_r basename rawmemchr wmempcpy wcschrnul memfrob rpmatch }

/// GNU's returns the message, and uses the buffer only for an unknown code.
unsafe extern "C" fn strerror_r(code: c_int, buffer: *mut c_char, size: usize) -> *mut c_char {
    let message = libc::strerror(code);
    if code == 0 {
        return c"Success".as_ptr().cast_mut();
    }
    if message != libc::strerror(-1) {
        return message;
    }
    libc::snprintf(buffer, size, c"Unknown error %d".as_ptr(), code);
    buffer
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
    libc::memcpy(to.cast(), from.cast(), count * size_of::<wchar_t>());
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

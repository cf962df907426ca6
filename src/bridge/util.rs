//! What many adapters need: `errno`, C strings and ending the process.

use core::ffi::{CStr, c_char, c_int};

pub(super) fn errno() -> c_int {
    // SAFETY: the pointer is to the calling thread's `errno`.
    unsafe { *libc::__errno_location() }
}

pub(super) fn set_errno(code: c_int) {
    // SAFETY: the pointer is to the calling thread's `errno`.
    unsafe { *libc::__errno_location() = code }
}

/// Sets `errno` and returns `result`.
pub(super) fn fail<T>(code: c_int, result: T) -> T {
    set_errno(code);
    result
}

/// A C string without its terminator.
///
/// # Safety
/// `text` is a C string that outlives `'a`.
pub(super) unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    CStr::from_ptr(text).to_bytes()
}

/// Ends the process as glibc does when a fortified call would overrun its buffer.
pub(super) extern "C" fn overflow() -> ! {
    fatal("*** buffer overflow detected ***: terminated\n")
}

/// Aborts with `message`, using neither the heap nor stdio, which may be what is damaged.
pub(super) fn fatal(message: &str) -> ! {
    // SAFETY: the buffer is `message`.
    unsafe { libc::write(2, message.as_ptr().cast(), message.len()) };
    std::process::abort()
}

/// The check of a fortified call: `wanted` units must fit in `room`.
pub(super) fn fits(wanted: usize, room: usize) {
    if wanted > room {
        overflow()
    }
}

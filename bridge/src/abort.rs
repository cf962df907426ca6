//! Ending the process when a check fails, with glibc's messages.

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

//! The calling thread's `errno`.

use core::ffi::c_int;

/// Where the calling thread's `errno` is.
pub fn errno_address() -> usize {
    // SAFETY: it has no precondition.
    unsafe { libc::__errno_location() }.expose_provenance()
}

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

/// Runs `parse`, a libc function that reads a number in `base`, with glibc's `errno`: text that
/// holds no number is no error. musl sets `EINVAL`, which glibc keeps for an impossible base.
pub(super) fn parsing<T>(base: c_int, parse: impl FnOnce() -> T) -> T {
    let before = errno();
    let value = parse();
    if errno() == libc::EINVAL && matches!(base, 0 | 2..=36) {
        set_errno(before);
    }
    value
}

//! C's strings and lists of strings, as slices and iterators.

use core::ffi::{CStr, c_char};

use libc::wchar_t;

/// A C string without its terminator.
///
/// # Safety
/// `text` is a C string that outlives `'a`.
pub(super) unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_bytes()
}

/// A wide string without its terminator.
///
/// # Safety
/// `text` is a wide string that outlives `'a`.
pub(super) unsafe fn wide<'a>(text: *const wchar_t) -> &'a [wchar_t] {
    // SAFETY: the caller's promise, and the slice ends where the string does.
    unsafe { core::slice::from_raw_parts(text, libc::wcslen(text)) }
}

/// The strings of a list such as `argv`. A null list is empty.
///
/// # Safety
/// `list` is null, or a null-terminated array of C strings that all outlive `'a`.
pub(super) unsafe fn strings<'a>(
    list: *const *mut c_char,
) -> impl Iterator<Item = &'a [u8]> + Clone {
    let end = if list.is_null() { 0 } else { usize::MAX };
    (0..end)
        // SAFETY: the caller's promise, and nothing is read after the first null.
        .map(move |index| unsafe { *list.add(index) })
        .take_while(|text| !text.is_null())
        // SAFETY: the caller's promise.
        .map(|text| unsafe { bytes(text) })
}

//! Strings that last as long as the process, for pointers that glibc never takes back.

#![forbid(unsafe_code)]

use alloc::boxed::Box;
use alloc::collections::BTreeSet;
use core::ffi::CStr;
use std::sync::Mutex;

/// The same text, up to its first zero, is kept only once.
pub(super) fn intern(text: &[u8]) -> &'static CStr {
    static KEPT: Mutex<BTreeSet<&'static CStr>> = Mutex::new(BTreeSet::new());
    let terminated = [text, b"\0"].concat();
    let text = CStr::from_bytes_until_nul(&terminated).unwrap_or_default();
    let mut kept = super::lock(&KEPT);
    kept.get(text).copied().unwrap_or_else(|| {
        let new = &*Box::leak(Box::from(text));
        kept.insert(new);
        new
    })
}

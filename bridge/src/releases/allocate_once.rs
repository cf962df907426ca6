//! The private helper with which glibc's own libraries allocate something at its first use.

use core::ffi::c_void;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::export::Adapter;
use crate::version::Audience;

pub(super) const EXPORTS: &[Adapter] = &[Adapter::new(
    "__libc_allocate_once_slow",
    Audience::Private,
    allocate_once as _,
)];

/// Threads may race to allocate. The losers free theirs.
unsafe extern "C-unwind" fn allocate_once(
    place: &AtomicPtr<c_void>,
    allocate: unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void,
    free: Option<unsafe extern "C-unwind" fn(*mut c_void, *mut c_void)>,
    context: *mut c_void,
) -> *mut c_void {
    let new = allocate(context);
    if new.is_null() {
        return new;
    }
    let Err(winner) = place.compare_exchange(null_mut(), new, AcqRel, Acquire) else {
        return new;
    };
    match free {
        Some(free) => free(context, new),
        None => libc::free(new),
    }
    winner
}

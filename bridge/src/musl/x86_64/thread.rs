//! musl's record of a thread, which a `pthread_t` points to.

use core::cell::Cell;
use core::ffi::c_int;
use core::sync::atomic::{AtomicI32, AtomicU8};

use super::cancel::Handler;

/// The start of `struct pthread`.
#[repr(C)]
pub(super) struct Thread {
    _own: usize,
    _vector: usize,
    _ring: [usize; 2],
    /// Unused on this CPU, and the same in every thread.
    pub(super) constant: usize,
    _canary: usize,
    pub(super) id: AtomicI32,
    _errno: Cell<c_int>,
    pub(super) join_state: AtomicI32,
    pub(super) is_cancelled: AtomicI32,
    pub(super) cancel_state: AtomicU8,
    pub(super) cancel_type: AtomicU8,
    _mapping: [usize; 2],
    /// Zero for the main thread.
    pub(super) stack_top: usize,
    _stack: [usize; 2],
    _result: Cell<usize>,
    pub(super) innermost_handler: Cell<*mut Handler>,
}

impl Thread {
    pub(super) fn current() -> &'static Thread {
        // SAFETY: the record lasts as long as the thread, which the reference cannot leave.
        // `cancel::prepare` checks the layout.
        unsafe { &*(libc::pthread_self() as *const Thread) }
    }
}

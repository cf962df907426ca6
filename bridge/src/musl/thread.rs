//! musl's record of a thread, which a `pthread_t` points to.

use core::cell::Cell;
use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU8};

use super::cancel::Handler;
use super::processor::WORDS_AT_THREAD_POINTER;

/// `struct pthread`.
#[repr(C)]
pub(super) struct Thread {
    pub(super) own: usize,
    _vector: [usize; WORDS_AT_THREAD_POINTER],
    _ring: [usize; 2],
    /// Unused on 64-bit CPUs, and the same in every thread.
    pub(super) constant: usize,
    _canary: [usize; WORDS_AT_THREAD_POINTER],
    pub(super) id: AtomicI32,
    _errno: Cell<c_int>,
    pub(super) join_state: AtomicI32,
    pub(super) is_cancelled: AtomicI32,
    pub(super) cancel_state: AtomicU8,
    pub(super) cancel_type: AtomicU8,
    _flags: Cell<u8>,
    /// In padding: whether loaded code has disabled cancellation. musl's own changes of the state
    /// are not ordered with a request, so they cannot tell a canceller to send no signal.
    pub(super) wants_no_signal: AtomicBool,
    _mapping: [usize; 2],
    /// Zero for the main thread.
    pub(super) stack_top: usize,
    _stack: [usize; 2],
    _result: Cell<usize>,
    pub(super) innermost_handler: Cell<*mut Handler>,
    _others: Cell<[usize; 8]>,
    /// The list of the streams that `flockfile` has locked.
    pub(super) locked_streams: Cell<usize>,
}

impl Thread {
    pub(super) fn current() -> &'static Thread {
        // SAFETY: the record lasts as long as the thread, which the reference cannot leave.
        // `cancel::prepare` checks the layout.
        unsafe { &*(libc::pthread_self() as *const Thread) }
    }
}

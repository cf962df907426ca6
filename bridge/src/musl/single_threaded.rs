//! `__libc_single_threaded`, on which libstdc++ counts references without atomic instructions.
//!
//! musl has no such flag, so the program's own ways to start a thread are defined here. musl's
//! `pthread_create` is a weak name, through which its timers and queues start theirs too.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use libc::{pthread_attr_t, pthread_t};

exports! { ; __libc_single_threaded }

static __libc_single_threaded: AtomicBool = AtomicBool::new(true);

unsafe extern "C" {
    fn __pthread_create(
        thread: *mut pthread_t,
        attributes: *const pthread_attr_t,
        start: *const (),
        argument: *mut c_void,
    ) -> c_int;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    start: *const (),
    argument: *mut c_void,
) -> c_int {
    if __libc_single_threaded.load(Relaxed) {
        __libc_single_threaded.store(false, Relaxed);
    }
    __pthread_create(thread, attributes, start, argument)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(
    thread: *mut pthread_t,
    start: *const (),
    argument: *mut c_void,
) -> c_int {
    const THRD_ERROR: c_int = 2;
    const THRD_NOMEM: c_int = 3;
    // This in place of attributes tells musl that the start routine gives an `int`.
    let c11 = usize::MAX as *const pthread_attr_t;
    match pthread_create(thread, c11, start, argument) {
        0 => 0,
        libc::EAGAIN => THRD_NOMEM,
        _ => THRD_ERROR,
    }
}

//! The last flush. musl waits for the lock of every stream, so `exit` would hang beside a thread
//! that is blocked in a read.

use core::cell::Cell;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::stream::{__ofl_lock, __ofl_unlock, Stream};

static IS_IN_USE: AtomicBool = AtomicBool::new(false);

pub(crate) fn prepare() {
    IS_IN_USE.store(true, Relaxed);
}

/// The lowest priority runs last, just before musl's flush.
#[used]
#[unsafe(link_section = ".fini_array.00000")]
static AFTER_DESTRUCTORS: unsafe extern "C" fn() = set_aside_busy_streams;

#[allow(improper_ctypes)]
unsafe extern "C" {
    fn ftrylockfile(stream: &Stream) -> core::ffi::c_int;
    // SAFETY: musl reads these only to find the standard streams, and skips a null one.
    static mut __stdin_used: *const Stream;
    static mut __stdout_used: *const Stream;
    static mut __stderr_used: *const Stream;
}

/// Takes the stream's lock for good, or else says whether musl must not wait for it.
unsafe fn is_held_for_long(stream: &Stream) -> bool {
    if ftrylockfile(stream) == 0 {
        return false;
    }
    let has_output = stream.write_next.get() != stream.write_start.get();
    if has_output && stream.lock_count.get() == 0 {
        // A thread is in the middle of a write, and will finish it.
        return false;
    }
    // Its owner may never call `funlockfile`, so glibc too flushes without the lock.
    if has_output {
        stream.send_all();
    }
    true
}

unsafe extern "C" fn set_aside_busy_streams() {
    if !IS_IN_USE.load(Relaxed) {
        return;
    }
    let mut link: &Cell<*const Stream> = __ofl_lock();
    while let Some(stream) = link.get().as_ref() {
        if is_held_for_long(stream) {
            link.set(stream.next.get());
            if let Some(next) = stream.next.get().as_ref() {
                next.previous.set(stream.previous.get());
            }
            // So that an `fclose` in its thread leaves the list alone.
            stream.previous.set(core::ptr::null());
            stream.next.set(core::ptr::null());
        } else {
            link = &stream.next;
        }
    }
    __ofl_unlock();
    for standard in [
        &raw mut __stdin_used,
        &raw mut __stdout_used,
        &raw mut __stderr_used,
    ] {
        if (*standard).as_ref().is_some_and(|it| is_held_for_long(it)) {
            *standard = core::ptr::null();
        }
    }
}

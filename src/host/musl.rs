//! A program linked with musl's `libc.a`, where hidden names can be linked directly.

use crate::arch;
use crate::error::{Error, ErrorKind, Result};

/// The head of musl's `struct pthread` on x86-64.
#[repr(C)]
struct Thread {
    own: *const Thread,
    vector: usize,
    previous: *const Thread,
    next: *const Thread,
}

unsafe extern "C" {
    fn __inhibit_ptc();
    fn __release_ptc();
    fn __tl_lock();
    fn __tl_unlock();
}

/// Gives `visit` each thread's thread pointer.
pub fn for_each_thread(visit: &mut dyn FnMut(usize)) -> Result<()> {
    let first = arch::thread_pointer() as *const Thread;
    let _signals = crate::os::SignalsBlocked::new();
    // SAFETY: with creation inhibited and the list locked, the ring is whole. Each link is
    // checked against its neighbour before the thread is used.
    let is_known = unsafe {
        __inhibit_ptc();
        __tl_lock();
        let mut thread = first;
        let is_known = loop {
            let next = (*thread).next;
            if next.is_null() || (*next).own != next || (*next).previous != thread {
                break false;
            }
            visit(next as usize);
            thread = next;
            if thread == first {
                break true;
            }
        };
        __tl_unlock();
        __release_ptc();
        is_known
    };
    is_known.then_some(()).ok_or_else(|| {
        Error::new(
            ErrorKind::Unsupported,
            "this musl's thread list has a layout that sograft does not know",
        )
    })
}

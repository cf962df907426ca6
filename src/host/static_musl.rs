//! A program linked with musl's `libc.a`, where hidden names can be linked directly.

use super::musl::walk_threads;
use crate::error::Result;

unsafe extern "C" {
    fn __inhibit_ptc();
    fn __release_ptc();
    fn __tl_lock();
    fn __tl_unlock();
}

/// Gives `visit` each thread's thread pointer.
pub fn for_each_thread(visit: &mut dyn FnMut(usize)) -> Result<()> {
    let _signals = crate::os::SignalsBlocked::new();
    // SAFETY: creation is inhibited and the list is locked during the walk.
    unsafe {
        __inhibit_ptc();
        __tl_lock();
        let outcome = walk_threads(visit);
        __tl_unlock();
        __release_ptc();
        outcome
    }
}

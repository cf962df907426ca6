//! Thread-local storage across `fork`.

use super::arena::{ARENA, Arena, CREATORS};
use super::template::TEMPLATES;
use super::threads::{THREADS, Threads};
use crate::os::Guard;

/// Every lock of this module. A signal handler needs none of them.
pub struct ForkGuard {
    threads: Guard<'static, Threads>,
    _arena: Guard<'static, Arena>,
}

impl ForkGuard {
    pub fn take() -> Self {
        let _arena = ARENA.lock();
        let threads = THREADS.lock();
        Self { threads, _arena }
    }

    /// # Safety
    /// Only for the child, and not from a handler that has interrupted the making of a block.
    pub unsafe fn forget_other_threads(&mut self) {
        // SAFETY: the caller's promise. Each writer holds a lock that is held across the fork.
        unsafe {
            TEMPLATES.forget_readers();
            CREATORS.forget_readers();
        }
        self.threads.forget_others();
    }
}

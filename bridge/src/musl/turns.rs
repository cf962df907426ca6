//! Taking turns where that only makes things faster, so that nobody need wait for long.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::errno::{errno, set_errno};

const FREE: u32 = 0;
const TAKEN: u32 = 1;
const AWAITED: u32 = 2;

/// Unlike a lock, it guards no data, and one that a `fork` has left taken frees itself.
pub(super) struct Turns(AtomicU32);

impl Turns {
    pub(super) const fn new() -> Self {
        Self(AtomicU32::new(FREE))
    }

    /// Runs `work` once the thread before has finished, or after a millisecond.
    pub(super) fn take(&self, work: impl FnOnce()) {
        let is_free = self
            .0
            .compare_exchange(FREE, TAKEN, Relaxed, Relaxed)
            .is_ok();
        if !is_free && self.0.swap(AWAITED, Relaxed) != FREE {
            self.futex(libc::FUTEX_WAIT, AWAITED);
            self.0.store(AWAITED, Relaxed);
        }
        work();
        if self.0.swap(FREE, Relaxed) == AWAITED {
            self.futex(libc::FUTEX_WAKE, 1);
        }
    }

    fn futex(&self, operation: i32, value: u32) {
        let (operation, patience) = (operation | libc::FUTEX_PRIVATE_FLAG, [0_i64, 1_000_000]);
        let before = errno();
        // SAFETY: the kernel reads the word and a `timespec`.
        unsafe { libc::syscall(libc::SYS_futex, &self.0, operation, value, &patience) };
        set_errno(before);
    }
}

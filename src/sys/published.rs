//! Data that signal handlers and unwinders read without waiting.

use super::Mutex;
use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Readers of each side. They are global so that a forked child can reset them.
static READERS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

/// Two copies of a value. Readers use one while the writer changes the other; then they swap and
/// the writer repeats the change. So a change costs twice its own work, whatever the value's size.
pub struct Published<T> {
    copies: [UnsafeCell<T>; 2],
    side: AtomicUsize,
    writer: Mutex<()>,
}

// SAFETY: a copy is written only while it has no readers, and by one thread at a time.
unsafe impl<T: Send + Sync> Sync for Published<T> {}

struct Reading(usize);

impl Drop for Reading {
    fn drop(&mut self) {
        READERS[self.0].fetch_sub(1, SeqCst);
    }
}

impl<T> Published<T> {
    /// `first` and `second` must be equal.
    pub const fn new(first: T, second: T) -> Self {
        Self {
            copies: [UnsafeCell::new(first), UnsafeCell::new(second)],
            side: AtomicUsize::new(0),
            writer: Mutex::new(()),
        }
    }

    /// `look` holds up writers, so it must be short and must not run foreign code.
    #[inline]
    pub fn read<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        loop {
            let side = self.side.load(SeqCst);
            READERS[side].fetch_add(1, SeqCst);
            let _reading = Reading(side);
            if self.side.load(SeqCst) == side {
                // SAFETY: the side was current after we were counted, so a writer that swaps it
                // away will wait for us.
                return look(unsafe { &*self.copies[side].get() });
            }
        }
    }

    /// Applies `change` to both copies. On return every earlier reader has finished.
    pub fn update(&self, mut change: impl FnMut(&mut T)) {
        let _writer = self.writer.lock();
        let old = self.side.load(SeqCst);
        // SAFETY: the last update waited for this side's readers, and new ones turn away from it.
        change(unsafe { &mut *self.copies[old ^ 1].get() });
        self.side.store(old ^ 1, SeqCst);
        while READERS[old].load(SeqCst) != 0 {
            rustix::thread::sched_yield();
        }
        // SAFETY: its readers have just left.
        change(unsafe { &mut *self.copies[old].get() });
    }
}

/// # Safety
/// Only for a forked child, whose other threads are gone, and not from inside a read.
#[cfg(feature = "std")]
pub unsafe fn forget_readers() {
    READERS.iter().for_each(|count| count.store(0, SeqCst));
}

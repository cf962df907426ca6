//! Data that signal handlers and unwinders read without waiting.

use super::{Mutex, Scheduler};
use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};

/// In a count of readers: the writer sleeps until the last of them wakes it.
const WRITER_WAITS: u32 = 1 << 31;

/// Two copies of a value. Readers use one while the writer changes the other; then they swap and
/// the writer repeats the change. So a change costs twice its own work, whatever the value's size.
pub struct Published<T, S> {
    copies: [UnsafeCell<T>; 2],
    readers: [AtomicU32; 2],
    side: AtomicUsize,
    writer: Mutex<(), S>,
}

// SAFETY: a copy is written only while it has no readers, and by one thread at a time.
unsafe impl<T: Send + Sync, S> Sync for Published<T, S> {}

struct Reading<'a, S: Scheduler>(&'a AtomicU32, PhantomData<S>);

impl<S: Scheduler> Drop for Reading<'_, S> {
    #[inline]
    fn drop(&mut self) {
        if self.0.fetch_sub(1, SeqCst) == WRITER_WAITS + 1 {
            S::wake(self.0, 1);
        }
    }
}

impl<T, S: Scheduler> Published<T, S> {
    /// `first` and `second` must be equal.
    pub const fn new(first: T, second: T) -> Self {
        Self {
            copies: [UnsafeCell::new(first), UnsafeCell::new(second)],
            readers: [const { AtomicU32::new(0) }; 2],
            side: AtomicUsize::new(0),
            writer: Mutex::new(()),
        }
    }

    /// `look` holds up writers, so it must be short and must not run foreign code.
    #[inline]
    pub fn read<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        loop {
            let side = self.side.load(SeqCst) & 1;
            self.readers[side].fetch_add(1, SeqCst);
            let _reading = Reading::<S>(&self.readers[side], PhantomData);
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
        Self::wait_for(&self.readers[old]);
        // SAFETY: its readers have just left.
        change(unsafe { &mut *self.copies[old].get() });
    }

    /// It sleeps, because a real-time writer that spun would keep a reader from ever finishing.
    fn wait_for(readers: &AtomicU32) {
        if readers.load(SeqCst) != 0 {
            while let count @ 1.. = readers.fetch_or(WRITER_WAITS, SeqCst) & !WRITER_WAITS {
                S::wait(readers, count | WRITER_WAITS, None);
            }
            readers.fetch_and(!WRITER_WAITS, SeqCst);
        }
    }

    /// # Safety
    /// Only for a forked child, whose other threads are gone, and not from inside a read.
    #[cfg(feature = "std")]
    pub unsafe fn forget_readers(&self) {
        self.readers.iter().for_each(|count| count.store(0, SeqCst));
    }
}

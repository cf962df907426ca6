//! A value that is set at most once.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU8, Ordering};

const EMPTY: u8 = 0;
const CLAIMED: u8 = 1;
const SET: u8 = 2;

/// Unlike `OnceLock` it never waits, so signal handlers and forked children may use it.
pub struct SetOnce<T> {
    state: AtomicU8,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: one thread writes the value, and others read it only after that.
unsafe impl<T: Send + Sync> Sync for SetOnce<T> {}

impl<T> Default for SetOnce<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> SetOnce<T> {
    pub const fn new() -> Self {
        Self {
            state: AtomicU8::new(EMPTY),
            value: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    #[inline]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: `SET` is stored after the value is written, and never changes again.
        (self.state.load(Ordering::Acquire) == SET)
            .then(|| unsafe { (*self.value.get()).assume_init_ref() })
    }

    /// Runs `make` if nobody has before. If it gives `None` the cell stays empty for good.
    pub fn set_with(&self, make: impl FnOnce() -> Option<T>) {
        if self.state.load(Ordering::Relaxed) == EMPTY
            && self
                .state
                .compare_exchange(EMPTY, CLAIMED, Ordering::Acquire, Ordering::Relaxed)
                .is_ok()
            && let Some(value) = make()
        {
            // SAFETY: only the thread that claimed the cell gets here, and nobody reads it yet.
            unsafe { (*self.value.get()).write(value) };
            self.state.store(SET, Ordering::Release);
        }
    }
}

impl<T> Drop for SetOnce<T> {
    fn drop(&mut self) {
        if *self.state.get_mut() == SET {
            // SAFETY: `SET` means initialised.
            unsafe { self.value.get_mut().assume_init_drop() };
        }
    }
}

//! Futex locks that need no libc and can be held across `fork`.

use crate::arch;
use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize};
use rustix::thread::futex::{self, Flags};

/// A lock word: 0 free, 1 held, 2 held with waiters. glibc's internal locks work the same way.
#[repr(transparent)]
pub struct RawLock(AtomicU32);

impl RawLock {
    pub fn lock(&self) {
        if self.0.compare_exchange(0, 1, Acquire, Relaxed).is_err() {
            while self.0.swap(2, Acquire) != 0 {
                let _ = futex::wait(&self.0, Flags::PRIVATE, 2, None);
            }
        }
    }

    pub fn unlock(&self) {
        if self.0.swap(0, Release) > 1 {
            let _ = futex::wake(&self.0, Flags::PRIVATE, 1);
        }
    }
}

pub struct Mutex<T> {
    raw: RawLock,
    /// The holder's thread pointer, which is the same in a forked child.
    holder: AtomicUsize,
    value: UnsafeCell<T>,
}

// SAFETY: the lock lets one thread at a time reach the value.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self {
            raw: RawLock(AtomicU32::new(0)),
            holder: AtomicUsize::new(0),
            value: UnsafeCell::new(value),
        }
    }

    pub fn lock(&self) -> Guard<'_, T> {
        self.raw.lock();
        self.holder.store(arch::thread_pointer(), Relaxed);
        Guard(self, core::marker::PhantomData)
    }

    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.raw.0.compare_exchange(0, 1, Acquire, Relaxed).ok()?;
        self.holder.store(arch::thread_pointer(), Relaxed);
        Some(Guard(self, core::marker::PhantomData))
    }

    pub fn is_held_here(&self) -> bool {
        self.holder.load(Relaxed) == arch::thread_pointer()
    }

    /// Locks, unless the calling thread already holds the lock.
    pub fn lock_once(&self) -> Option<Guard<'_, T>> {
        (!self.is_held_here()).then(|| self.lock())
    }

    /// Locks with all signals blocked, for data that a signal handler may need too.
    /// The holder must not allocate: the handler that waits may have interrupted `malloc`.
    pub fn lock_masked(&self) -> MaskedGuard<'_, T> {
        let mask = SignalMask(arch::swap_signal_mask(!0));
        MaskedGuard {
            guard: self.lock(),
            _mask: mask,
        }
    }
}

pub struct Guard<'a, T>(&'a Mutex<T>, core::marker::PhantomData<*mut T>);

impl<T> Guard<'_, T> {
    /// Runs `work` with the lock released.
    pub fn unlocked<R>(&mut self, work: impl FnOnce() -> R) -> R {
        /// Takes the lock back even if `work` unwinds.
        struct Relock<'a, T>(&'a Mutex<T>);
        impl<T> Drop for Relock<'_, T> {
            fn drop(&mut self) {
                core::mem::forget(self.0.lock());
            }
        }
        drop(Guard(self.0, self.1));
        let _relock = Relock(self.0);
        work()
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the lock, and is borrowed uniquely.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        self.0.holder.store(0, Relaxed);
        self.0.raw.unlock();
    }
}

struct SignalMask(u64);

impl Drop for SignalMask {
    fn drop(&mut self) {
        arch::swap_signal_mask(self.0);
    }
}

pub struct MaskedGuard<'a, T> {
    // Fields drop in order: unlock, then unblock.
    guard: Guard<'a, T>,
    _mask: SignalMask,
}

impl<T> Deref for MaskedGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for MaskedGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

/// A condition variable.
pub struct Progress(AtomicU32);

impl Progress {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Releases the lock until the next [`announce`](Self::announce), or spuriously.
    pub fn wait<T>(&self, guard: &mut Guard<'_, T>) {
        let seen = self.0.load(Relaxed);
        let _ = guard.unlocked(|| futex::wait(&self.0, Flags::PRIVATE, seen, None));
    }

    /// Wakes every waiter. Call it with the lock held.
    pub fn announce(&self) {
        self.0.fetch_add(1, Relaxed);
        let _ = futex::wake(&self.0, Flags::PRIVATE, i32::MAX as u32);
    }
}

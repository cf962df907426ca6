//! A mutex that knows its holder, and its condition variable.

use super::Scheduler;
use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize};
use core::time::Duration;

/// A lock word: 0 free, 1 held, 2 held with waiters. glibc's internal locks work the same way.
#[repr(transparent)]
pub struct RawLock<S>(AtomicU32, PhantomData<fn() -> S>);

impl<S: Scheduler> RawLock<S> {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0), PhantomData)
    }

    pub fn lock(&self) {
        if !self.try_lock() {
            while self.0.swap(2, Acquire) != 0 {
                S::wait(&self.0, 2, None);
            }
        }
    }

    fn try_lock(&self) -> bool {
        self.0.compare_exchange(0, 1, Acquire, Relaxed).is_ok()
    }

    pub fn unlock(&self) {
        if self.0.swap(0, Release) > 1 {
            S::wake(&self.0, 1);
        }
    }
}

pub struct Mutex<T, S> {
    raw: RawLock<S>,
    holder: AtomicUsize,
    value: UnsafeCell<T>,
}

// SAFETY: the lock lets one thread at a time reach the value.
unsafe impl<T: Send, S> Sync for Mutex<T, S> {}

impl<T, S: Scheduler> Mutex<T, S> {
    pub const fn new(value: T) -> Self {
        Self {
            raw: RawLock::new(),
            holder: AtomicUsize::new(0),
            value: UnsafeCell::new(value),
        }
    }

    pub fn lock(&self) -> Guard<'_, T, S> {
        self.raw.lock();
        self.guard()
    }

    pub fn is_held_here(&self) -> bool {
        self.holder.load(Relaxed) == S::current_thread()
    }

    /// Locks, or gives `None` where that would wait for the calling thread itself.
    pub fn lock_unless_held_here(&self) -> Option<Guard<'_, T, S>> {
        (!self.is_held_here()).then(|| self.lock())
    }

    fn guard(&self) -> Guard<'_, T, S> {
        self.holder.store(S::current_thread(), Relaxed);
        Guard(self, PhantomData)
    }
}

pub struct Guard<'a, T, S: Scheduler>(&'a Mutex<T, S>, PhantomData<*mut T>);

impl<T, S: Scheduler> Guard<'_, T, S> {
    /// Runs `work` with the lock released.
    pub fn unlocked<R>(&mut self, work: impl FnOnce() -> R) -> R {
        /// Takes the lock back even if `work` unwinds.
        struct Relock<'a, T, S: Scheduler>(&'a Mutex<T, S>);
        impl<T, S: Scheduler> Drop for Relock<'_, T, S> {
            fn drop(&mut self) {
                core::mem::forget(self.0.lock());
            }
        }
        drop(Guard(self.0, self.1));
        let _relock = Relock(self.0);
        work()
    }
}

impl<T, S: Scheduler> Deref for Guard<'_, T, S> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T, S: Scheduler> DerefMut for Guard<'_, T, S> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the lock, and is borrowed uniquely.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T, S: Scheduler> Drop for Guard<'_, T, S> {
    fn drop(&mut self) {
        self.0.holder.store(0, Relaxed);
        self.0.raw.unlock();
    }
}

/// A condition variable.
pub struct Condvar(AtomicU32);

impl Condvar {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Releases the lock until the next [`notify_all`](Self::notify_all), or until `timeout` has
    /// passed. It may return early.
    pub fn wait<T, S: Scheduler>(&self, guard: &mut Guard<'_, T, S>, timeout: Option<Duration>) {
        let seen = self.0.load(Relaxed);
        guard.unlocked(|| S::wait(&self.0, seen, timeout));
    }

    /// Wakes every thread that waits with the lock that `_guard` holds.
    pub fn notify_all<T, S: Scheduler>(&self, _guard: &Guard<'_, T, S>) {
        self.0.fetch_add(1, Relaxed);
        S::wake(&self.0, i32::MAX);
    }
}

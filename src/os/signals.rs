//! Keeping signal handlers away from data that they need too.
#![forbid(unsafe_code)]

use super::{Guard, Mutex, thread};
use core::ops::{Deref, DerefMut};

/// While it lives, the calling thread runs no handler of the program's.
pub struct SignalsBlocked(u64);

impl SignalsBlocked {
    pub fn new() -> Self {
        Self(thread::block_signals())
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        thread::set_signal_mask(self.0);
    }
}

/// A lock that is held with signals blocked. The holder must not allocate: a handler that waits
/// for it on another thread may have interrupted `malloc`.
pub struct Masked<'a, T> {
    // Fields drop in order: unlock, then unblock.
    guard: Guard<'a, T>,
    _signals: SignalsBlocked,
}

impl<'a, T> Masked<'a, T> {
    pub fn lock(mutex: &'a Mutex<T>) -> Self {
        let _signals = SignalsBlocked::new();
        let guard = mutex.lock();
        Self { guard, _signals }
    }
}

impl<T> Deref for Masked<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for Masked<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

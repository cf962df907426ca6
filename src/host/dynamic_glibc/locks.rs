//! ld.so's own locks, where waiting for one as glibc does could last for ever.

use super::counters;
use crate::os;
use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use core::time::Duration;
use std::time::UNIX_EPOCH;

unsafe extern "C" {
    fn pthread_mutex_timedlock(mutex: usize, deadline: &[u64; 2]) -> c_int;
    fn pthread_mutex_unlock(mutex: usize) -> c_int;
}

/// A hold on one of its recursive mutexes.
pub struct LoaderLock(usize);

impl LoaderLock {
    fn take(mutex: usize, patience: Duration) -> Option<Self> {
        let deadline = UNIX_EPOCH.elapsed().unwrap_or_default() + patience;
        let deadline = [deadline.as_secs(), deadline.subsec_nanos().into()];
        // SAFETY: `counters` has checked the mutex, which lasts, and that is a `timespec`.
        (unsafe { pthread_mutex_timedlock(mutex, &deadline) } == 0).then(|| Self(mutex))
    }

    /// Keeps `dlopen` and `dlclose` from running, unless one outlasts `patience`: its constructor may
    /// be waiting for us.
    ///
    /// A module's finaliser takes libc's lock on exit handlers and then waits for a `fork` to end, so
    /// the child would inherit that lock held. glibc's `iconv` unloads its modules unasked.
    pub fn for_fork(patience: Duration) -> Option<Self> {
        Self::take(counters::load_lock()?, patience)
    }

    /// Takes the lock on the list of modules. `None` if a change of the list does not end.
    ///
    /// `dlclose` and our scan use the heap under it, and so may be waiting for the `malloc` that the
    /// caller's signal has interrupted. The next signal is due by the time that we give up, so for
    /// the same change we give up at once.
    pub(super) fn for_walk(mutex: usize) -> Option<Self> {
        static ABANDONED: AtomicU64 = AtomicU64::new(u64::MAX);
        let change = || {
            let holder = owner(mutex);
            // With no owner, the signal may have come while this thread was taking it.
            let is_change = holder == 0
                || IS_SCANNING.load(SeqCst)
                || counters::load_lock().map(owner) == Some(holder);
            let adds = counters::counts().map_or(0, |counts| counts.adds);
            is_change.then_some(adds << 32 | u64::from(holder))
        };
        loop {
            let before = change();
            let seconds = (before != Some(ABANDONED.load(SeqCst))).into();
            if let Some(held) = Self::take(mutex, Duration::from_secs(seconds)) {
                ABANDONED.store(u64::MAX, SeqCst);
                return Some(held);
            }
            if let Some(stuck) = change().filter(|&now| now == before.unwrap_or(now)) {
                ABANDONED.store(stuck, SeqCst);
                return None;
            }
        }
    }
}

impl Drop for LoaderLock {
    fn drop(&mut self) {
        // SAFETY: it is held. In a forked child it has been freed already, and this fails harmlessly.
        unsafe { pthread_mutex_unlock(self.0) };
    }
}

/// It is changed only under the list's lock.
pub(super) static IS_SCANNING: AtomicBool = AtomicBool::new(false);

/// The kernel's id of the thread that holds a mutex, or 0.
fn owner(mutex: usize) -> u32 {
    // SAFETY: `counters` has checked the mutex, and that is its third field.
    unsafe { (mutex as *const u32).add(2).read_volatile() }
}

/// Whether this thread holds the lock on the list of modules.
pub fn holds_list_lock() -> bool {
    (counters::list_lock().map(owner)).is_some_and(|owner| owner != 0 && owner == os::thread::id())
}

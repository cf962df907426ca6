//! A lock that cannot deadlock, for keeping foreign callbacks apart.

use super::Scheduler;
use core::marker::PhantomData;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use core::time::Duration;

/// Its holder may take it again, even from a signal handler, since one store both takes it and says
/// by whom. A thread that has waited for one holder too long takes it from that one.
pub struct PatientLock<S> {
    holder: AtomicUsize,
    releases: AtomicU32,
    sleepers: AtomicU32,
    scheduler: PhantomData<fn() -> S>,
}

/// `None` for a nested taking, which leaves the lock held.
pub struct PatientGuard<'a, S: Scheduler>(Option<&'a PatientLock<S>>);

impl<S: Scheduler> PatientLock<S> {
    pub const fn new() -> Self {
        Self {
            holder: AtomicUsize::new(0),
            releases: AtomicU32::new(0),
            sleepers: AtomicU32::new(0),
            scheduler: PhantomData,
        }
    }

    pub fn lock(&self, patience: Duration) -> PatientGuard<'_, S> {
        let this_thread = S::current_thread();
        let take_from = |holder| {
            self.holder
                .compare_exchange(holder, this_thread, SeqCst, SeqCst)
        };
        loop {
            let releases = self.releases.load(SeqCst);
            match take_from(0) {
                Err(holder) if holder == this_thread => return PatientGuard(None),
                Err(holder)
                    if self.is_released(releases, patience) || take_from(holder).is_err() => {}
                _ => return PatientGuard(Some(self)),
            }
        }
    }

    /// Waits for the count of releases to pass `seen`.
    fn is_released(&self, seen: u32, patience: Duration) -> bool {
        let deadline = S::now() + patience;
        self.sleepers.fetch_add(1, SeqCst);
        while self.releases.load(SeqCst) == seen
            && let Some(left) = deadline.checked_sub(S::now())
        {
            S::wait(&self.releases, seen, Some(left));
        }
        self.sleepers.fetch_sub(1, SeqCst);
        self.releases.load(SeqCst) != seen
    }

    /// In a forked child.
    #[cfg(feature = "std")]
    pub fn forget_other_threads(&self) {
        if self.holder.load(SeqCst) != S::current_thread() {
            self.holder.store(0, SeqCst);
        }
    }
}

impl<S: Scheduler> Drop for PatientGuard<'_, S> {
    fn drop(&mut self) {
        if let Some(lock) = self.0
            && (lock
                .holder
                .compare_exchange(S::current_thread(), 0, SeqCst, SeqCst))
            .is_ok()
        {
            lock.releases.fetch_add(1, SeqCst);
            if lock.sleepers.load(SeqCst) > 0 {
                S::wake(&lock.releases, i32::MAX);
            }
        }
    }
}

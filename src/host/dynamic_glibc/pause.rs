//! Keeping ld.so from loading or unloading while the process forks.
//!
//! A module's finaliser takes libc's lock on exit handlers, and then waits for a `fork` to end, so the
//! child would inherit that lock held. glibc's `iconv` unloads its modules unasked.

use core::ffi::c_int;
use core::time::Duration;
use std::time::UNIX_EPOCH;

unsafe extern "C" {
    fn pthread_mutex_timedlock(mutex: usize, deadline: &[u64; 2]) -> c_int;
    fn pthread_mutex_unlock(mutex: usize) -> c_int;
}

/// Holds the lock of `dlopen` and `dlclose`.
pub struct LoaderPause(usize);

impl LoaderPause {
    /// `None` if ld.so's layout is unknown, or if it stays busy: a constructor may be waiting for us.
    pub fn begin(patience: Duration) -> Option<Self> {
        let mutex = super::counters::load_lock()?;
        let deadline = UNIX_EPOCH.elapsed().ok()? + patience;
        let deadline = [deadline.as_secs(), deadline.subsec_nanos().into()];
        // SAFETY: it is a recursive mutex that lasts, and that is a `timespec`.
        (unsafe { pthread_mutex_timedlock(mutex, &deadline) } == 0).then(|| Self(mutex))
    }
}

impl Drop for LoaderPause {
    fn drop(&mut self) {
        // SAFETY: as above. In a child glibc has freed it already, and this fails harmlessly.
        unsafe { pthread_mutex_unlock(self.0) };
    }
}

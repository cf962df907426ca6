//! Locks and published snapshots. They know no OS: a [`Scheduler`] tells them how to wait.
//!
//! None of them allocates or touches `errno`, and all can be held across `fork`.

mod lock;
mod once;
mod patient;
mod published;

#[cfg(feature = "std")]
pub use lock::RawLock;
pub use lock::{Condvar, Guard, Mutex};
pub use once::SetOnce;
pub use patient::PatientLock;
pub use published::Published;

use core::sync::atomic::AtomicU32;
use core::time::Duration;

/// What locks need of whatever runs the threads.
pub trait Scheduler {
    /// Tells the calling thread from all others. It is never 0, and is the same in a forked child.
    fn current_thread() -> usize;

    /// The time since some fixed moment.
    fn now() -> Duration;

    /// Sleeps while `word` holds `seen`, for `timeout` at most. It may return early.
    fn wait(word: &AtomicU32, seen: u32, timeout: Option<Duration>);

    /// Wakes up to `count` of the threads that sleep on `word`.
    fn wake(word: &AtomicU32, count: i32);
}

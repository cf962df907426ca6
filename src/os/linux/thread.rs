//! Threads: waiting, signal masks and the kernel's ids.

use super::cpu;
use crate::sync::Scheduler;
use core::sync::atomic::AtomicU32;
use core::time::Duration;
use rustix::thread::futex::{self, Flags, Timespec};

#[cfg(not(feature = "std"))]
pub use cpu::{has_thread_pointer, set_thread_pointer};

/// The kernel's scheduler.
pub struct Threads;

impl Scheduler for Threads {
    #[inline]
    fn current_thread() -> usize {
        crate::arch::thread_pointer()
    }

    fn now() -> Duration {
        super::process::now()
    }

    fn wait(word: &AtomicU32, seen: u32, timeout: Option<Duration>) {
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        let _ = futex::wait(word, Flags::PRIVATE, seen, timeout.as_ref());
    }

    fn wake(word: &AtomicU32, count: i32) {
        let _ = futex::wake(word, Flags::PRIVATE, count.cast_unsigned());
    }
}

/// The kernel's number for the calling thread.
pub fn id() -> u32 {
    rustix::thread::gettid().as_raw_pid().cast_unsigned()
}

/// Whether the thread with this [`id`] is gone.
pub fn has_exited(id: u32) -> bool {
    rustix::thread::Pid::from_raw(id.cast_signed())
        .is_some_and(|id| rustix::process::test_kill_process(id) == Err(rustix::io::Errno::SRCH))
}

/// The directory of tasks has a link from each, besides the usual two.
#[cfg(all(feature = "std", not(target_feature = "crt-static")))]
pub fn is_alone() -> bool {
    rustix::fs::stat(c"/proc/self/task").is_ok_and(|tasks| tasks.st_nlink == 3)
}

/// The address of the word that the kernel clears when the calling thread ends, which may be 0.
/// `None` if the kernel was built without the means to tell.
#[cfg(all(
    feature = "std",
    target_env = "musl",
    not(target_feature = "crt-static")
))]
pub fn word_cleared_at_exit() -> Option<usize> {
    let address = rustix::thread::get_clear_child_tid_address().ok()?;
    Some(address.map_or(0, |address| address.as_ptr() as usize))
}

/// Waits on a word whose other users do not mark it as private to the process.
#[cfg(all(
    feature = "std",
    target_env = "musl",
    not(target_feature = "crt-static")
))]
pub fn wait_shared(word: &AtomicU32, seen: u32, timeout: Duration) {
    let timeout = Timespec::try_from(timeout).ok();
    let _ = futex::wait(word, Flags::empty(), seen, timeout.as_ref());
}

/// Wakes all that wait on such a word.
#[cfg(all(
    feature = "std",
    target_env = "musl",
    not(target_feature = "crt-static")
))]
pub fn wake_shared(word: &AtomicU32) {
    let _ = futex::wake(word, Flags::empty(), i32::MAX.cast_unsigned());
}

/// Blocks the program's signals, and gives the previous mask.
///
/// libc's signal for changing every thread's ids stays open. Its sender waits for all threads while
/// it holds a lock that `fork` and the list of threads need.
pub(in crate::os) fn block_signals() -> u64 {
    const SET_IDS: u32 = if cfg!(target_env = "musl") { 34 } else { 33 };
    const SIG_BLOCK: usize = 0;
    change_signal_mask(SIG_BLOCK, !(1 << (SET_IDS - 1)))
}

pub(in crate::os) fn set_signal_mask(mask: u64) {
    const SIG_SETMASK: usize = 2;
    change_signal_mask(SIG_SETMASK, mask);
}

fn change_signal_mask(how: usize, mask: u64) -> u64 {
    let mut previous = 0_u64;
    let (new, old) = (&raw const mask as usize, &raw mut previous as usize);
    // SAFETY: both pointers name eight live bytes.
    unsafe { cpu::syscall(cpu::RT_SIGPROCMASK, [how, new, old, 8]) };
    previous
}

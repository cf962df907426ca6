//! Starting and joining threads, with glibc's attributes and errors.

use alloc::boxed::Box;
use core::ffi::{c_int, c_void};
use core::mem::zeroed;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};

use libc::{clockid_t, pthread_t, sigset_t, timespec};

use super::attributes::{AnyCpus, Attributes, Cpus};
use super::sync::wait_on;
use super::thread::Thread;
use crate::errno::{errno, fail};

exports! {
    pthread_create thrd_create pthread_detach thrd_detach pthread_join thrd_join pthread_tryjoin_np
    pthread_timedjoin_np pthread_clockjoin_np pthread_setconcurrency pthread_getconcurrency
}

type Start = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// What a new thread needs before it runs loaded code.
struct Launch {
    start: Start,
    argument: *mut c_void,
    mask: sigset_t,
    /// Held until the creator has stored the thread's id.
    gate: alloc::sync::Arc<std::sync::Mutex<()>>,
}

/// glibc stores the id before the thread starts, and code has come to read it from the thread.
unsafe extern "C-unwind" fn launch(launch: *mut c_void) -> *mut c_void {
    let Launch {
        start,
        argument,
        mask,
        gate,
    } = *Box::from_raw(launch.cast());
    drop(super::lock(&gate));
    drop(gate);
    libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
    let result = start(argument);
    // It may have returned from between `pthread_cleanup_push` and its pop.
    Thread::current().innermost_handler.set(null_mut());
    result
}

/// Runs `create` on `cpus`. A thread inherits its creator's, so it never runs on another and a bad
/// set is reported.
unsafe fn on_cpus(cpus: Option<&Cpus>, create: impl FnOnce() -> c_int) -> c_int {
    let Some(Cpus(cpus)) = cpus else {
        return create();
    };
    let mut own: AnyCpus = zeroed();
    if libc::sched_getaffinity(0, size_of_val(&own), own.as_mut_ptr()) != 0
        || libc::sched_setaffinity(0, cpus.len(), cpus.as_ptr().cast()) != 0
    {
        return errno();
    }
    let status = create();
    libc::sched_setaffinity(0, size_of_val(&own), own.as_ptr());
    status
}

pub(super) unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    attr: Option<&Attributes>,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    let (error, mut default) = (errno(), None);
    let attr = attr.unwrap_or_else(|| default.insert(Attributes::default()));
    // The thread starts with every signal blocked, so none arrives before it has its own mask.
    let (mut all, mut own): (sigset_t, sigset_t) = zeroed();
    libc::sigfillset(&mut all);
    // `pthread_sigmask` would hide that the thread of a timer has blocked musl's signal for it.
    libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_BLOCK, &all, &mut own, 8);
    // musl unblocks its other two when the first thread starts.
    *(&raw mut own).cast::<u64>() &= !(0b11 << 32);
    let mask = attr.signal_mask.as_deref().copied().unwrap_or(own);
    let gate = alloc::sync::Arc::default();
    let record = Box::into_raw(Box::new(Launch {
        start,
        argument,
        mask,
        gate: alloc::sync::Arc::clone(&gate),
    }));
    let closed = super::lock(&gate);
    // SAFETY: only a cancelled thread unwinds out of `launch`, and that ends at musl's frame.
    let launch = core::mem::transmute::<Start, extern "C" fn(*mut c_void) -> *mut c_void>(launch);
    let status = on_cpus(attr.cpus.as_deref(), || {
        libc::pthread_create(
            thread,
            core::ptr::from_ref(attr).cast(),
            launch,
            record.cast(),
        )
    });
    drop(closed);
    if status != 0 {
        drop(Box::from_raw(record));
    }
    libc::pthread_sigmask(libc::SIG_SETMASK, &own, null_mut());
    fail(error, status)
}

/// C11's result for a status of POSIX's.
pub(super) fn c11_result(status: c_int) -> c_int {
    match status {
        0 => 0,
        libc::EBUSY => 1,
        libc::ENOMEM => 3,
        libc::ETIMEDOUT => 4,
        _ => 2,
    }
}

/// `thrd_join` keeps the low half of the result, which is all that `start` returns.
unsafe extern "C" fn thrd_create(
    thread: *mut pthread_t,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    c11_result(pthread_create(thread, None, start, argument))
}

unsafe fn is_detached(thread: pthread_t) -> bool {
    const DETACHED: c_int = 3;
    let (record, error) = (thread as *const Thread, errno());
    // musl unmaps a detached thread as it ends, where glibc keeps it for the next.
    let page = record
        .map_addr(|address| address & !(super::page_size() - 1))
        .cast_mut()
        .cast();
    let is_gone = libc::mincore(page, 1, &mut 0) != 0 && errno() == libc::ENOMEM;
    fail(error, is_gone)
        || (*record).own != record.addr()
        || (*record).join_state.load(Relaxed) == DETACHED
}

/// Threads often detach themselves whether or not their creator has, on which musl crashes.
unsafe extern "C" fn pthread_detach(thread: pthread_t) -> c_int {
    if is_detached(thread) {
        return libc::EINVAL;
    }
    // musl joins a thread that has ended.
    super::cancel::uncancellable(|| libc::pthread_detach(thread))
}

unsafe extern "C" fn thrd_detach(thread: pthread_t) -> c_int {
    c11_result(pthread_detach(thread))
}

/// Reports the mistakes on which musl crashes or hangs. `std::thread` throws for them.
unsafe extern "C-unwind" fn pthread_clockjoin_np(
    thread: pthread_t,
    result: *mut usize,
    clock: clockid_t,
    until: Option<&timespec>,
) -> c_int {
    let join =
        |until: *const timespec| point!(pthread_timedjoin_np(thread, result, until)) as c_int;
    if thread as usize == 0 {
        libc::ESRCH
    } else if is_detached(thread) {
        libc::EINVAL
    } else if thread == libc::pthread_self() {
        point!(pthread_testcancel(0));
        libc::EDEADLK
    } else if let Some(until) = until {
        wait_on(clock, until, libc::CLOCK_REALTIME, |until| join(until))
    } else {
        join(core::ptr::null())
    }
}

unsafe extern "C-unwind" fn pthread_timedjoin_np(
    thread: pthread_t,
    result: *mut usize,
    until: Option<&timespec>,
) -> c_int {
    pthread_clockjoin_np(thread, result, libc::CLOCK_REALTIME, until)
}

unsafe extern "C-unwind" fn pthread_join(thread: pthread_t, result: *mut usize) -> c_int {
    pthread_timedjoin_np(thread, result, None)
}

unsafe extern "C" fn pthread_tryjoin_np(thread: pthread_t, result: *mut *mut c_void) -> c_int {
    if is_detached(thread) {
        return libc::EBUSY;
    }
    super::cancel::uncancellable(|| libc::pthread_tryjoin_np(thread, result))
}

unsafe extern "C-unwind" fn thrd_join(thread: pthread_t, result: Option<&mut c_int>) -> c_int {
    let mut word = 0;
    let status = pthread_join(thread, &mut word);
    if let Some(result) = result {
        *result = word as c_int;
    }
    c11_result(status)
}

/// A hint that Linux has no use for.
static CONCURRENCY: AtomicI32 = AtomicI32::new(0);

extern "C" fn pthread_setconcurrency(level: c_int) -> c_int {
    if level < 0 {
        return libc::EINVAL;
    }
    CONCURRENCY.store(level, Relaxed);
    0
}

extern "C" fn pthread_getconcurrency() -> c_int {
    CONCURRENCY.load(Relaxed)
}

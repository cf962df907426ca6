//! `getaddrinfo_a`, which looks names up in the background. Each request gets a thread at once, so
//! none is ever waiting to be cancelled.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::ffi::{c_char, c_int, c_void};
use core::mem::zeroed;
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI32, AtomicU32};

use libc::{EAI_AGAIN, EAI_SYSTEM, addrinfo, pthread_attr_t, pthread_t, timespec};
use rustix::io::Errno;
use rustix::thread::futex;

use crate::errno::fail;

exports! { getaddrinfo_a gai_error gai_cancel gai_suspend }

const IN_PROGRESS: c_int = -100;
const NOT_CANCELLED: c_int = -102;
const ALL_DONE: c_int = -103;
const INTERRUPTED: c_int = -104;

/// `struct gaicb`.
#[repr(C)]
struct Request {
    host: *const c_char,
    service: *const c_char,
    hints: *const addrinfo,
    result: *mut addrinfo,
    status: AtomicI32,
}

/// `struct sigevent`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Notice {
    value: usize,
    signal: c_int,
    kind: c_int,
    function: Option<extern "C" fn(usize)>,
    attributes: usize,
}

/// The requests of one call share this, and the last to finish gives the notice.
struct Batch(Option<Notice>);

/// Counts the requests that have finished. Waiters sleep on it.
static FINISHED: AtomicU32 = AtomicU32::new(0);

type Start = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

served_functions! {
    fn getaddrinfo(host: *const c_char, service: *const c_char, hints: *const addrinfo, result: *mut *mut addrinfo) -> c_int;
    fn pthread_create(thread: *mut pthread_t, attributes: *const pthread_attr_t, start: Start, argument: *mut c_void) -> c_int;
    fn pthread_detach(thread: pthread_t) -> c_int;
}

/// Runs `work` on a thread of its own, which starts with every signal blocked.
unsafe fn in_background<F: FnOnce()>(attributes: *const pthread_attr_t, work: F) -> bool {
    unsafe extern "C" fn start<F: FnOnce()>(work: *mut c_void) -> *mut c_void {
        pthread_detach(libc::pthread_self());
        // SAFETY: the box is this thread's.
        Box::from_raw(work.cast::<F>())();
        null_mut()
    }
    // SAFETY: zero is valid for a signal set and for a thread's ID.
    let (mut all, mut mask, mut thread) = (zeroed(), zeroed(), zeroed());
    libc::sigfillset(&mut all);
    libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut mask);
    let work = Box::into_raw(Box::new(work));
    let has_started = pthread_create(&mut thread, attributes, start::<F>, work.cast()) == 0;
    libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
    if !has_started {
        // SAFETY: no thread has taken the box.
        drop(Box::from_raw(work));
    }
    has_started
}

impl Drop for Batch {
    fn drop(&mut self) {
        const FROM_LOOKUP: c_int = -60;
        // SAFETY: the notice is the caller's, and a zeroed signal set is an empty one.
        unsafe {
            match self.0.map(|notice| (notice, notice.kind, notice.function)) {
                Some((notice, libc::SIGEV_SIGNAL, _)) => {
                    let info = super::signals::queued(notice.signal, FROM_LOOKUP, notice.value);
                    libc::syscall(
                        libc::SYS_rt_sigqueueinfo,
                        libc::getpid(),
                        notice.signal,
                        &info,
                    );
                }
                Some((notice, libc::SIGEV_THREAD, Some(function))) => {
                    in_background(notice.attributes as *const pthread_attr_t, move || {
                        libc::pthread_sigmask(libc::SIG_SETMASK, &zeroed(), null_mut());
                        function(notice.value);
                    });
                }
                _ => {}
            }
        }
    }
}

/// The caller may free the request as soon as it sees the status.
unsafe fn finish(request: *mut Request, status: c_int) {
    (*request).status.store(status, Release);
    FINISHED.fetch_add(1, Release);
    _ = futex::wake(&FINISHED, futex::Flags::PRIVATE, i32::MAX as u32);
}

unsafe fn requests(list: *const *mut Request, count: c_int) -> impl Iterator<Item = *mut Request> {
    let all = (0..count.max(0) as usize).map(move |index| *list.add(index));
    all.filter(|request| !request.is_null())
}

unsafe extern "C" fn getaddrinfo_a(
    mode: c_int,
    list: *const *mut Request,
    count: c_int,
    notice: Option<&Notice>,
) -> c_int {
    const WAIT: c_int = 0;
    const NO_WAIT: c_int = 1;
    if mode != WAIT && mode != NO_WAIT {
        return fail(libc::EINVAL, EAI_SYSTEM);
    }
    let batch = Arc::new(Batch(notice.copied().filter(|_| mode == NO_WAIT)));
    let mut status = 0;
    for request in requests(list, count) {
        (*request).status.store(IN_PROGRESS, Relaxed);
        let batch = batch.clone();
        let look_up = move || {
            let Request {
                host,
                service,
                hints,
                ..
            } = *request;
            finish(
                request,
                getaddrinfo(host, service, hints, &raw mut (*request).result),
            );
            drop(batch);
        };
        if !in_background(null(), look_up) {
            finish(request, EAI_AGAIN);
            status = EAI_AGAIN;
        }
    }
    while mode == WAIT && gai_suspend(list, count, None) != ALL_DONE {}
    status
}

unsafe extern "C" fn gai_error(request: *const Request) -> c_int {
    (*request).status.load(Acquire)
}

unsafe extern "C" fn gai_cancel(request: *const Request) -> c_int {
    if !request.is_null() && gai_error(request) == IN_PROGRESS {
        NOT_CANCELLED
    } else {
        ALL_DONE
    }
}

/// Waits until one of the requests that are in progress has finished.
unsafe extern "C" fn gai_suspend(
    list: *const *mut Request,
    count: c_int,
    timeout: Option<&timespec>,
) -> c_int {
    let pending = || {
        requests(list, count)
            .filter(|&it| gai_error(it) == IN_PROGRESS)
            .count()
    };
    let mut now: timespec = zeroed();
    libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now);
    let deadline = timeout.map(|timeout| futex::Timespec {
        tv_sec: now
            .tv_sec
            .saturating_add(timeout.tv_sec)
            .saturating_add((now.tv_nsec + timeout.tv_nsec) / 1_000_000_000),
        tv_nsec: (now.tv_nsec + timeout.tv_nsec) % 1_000_000_000,
    });
    let at_first = pending();
    if at_first == 0 {
        return ALL_DONE;
    }
    loop {
        let finished = FINISHED.load(Acquire);
        if pending() < at_first {
            return 0;
        }
        let (flags, anyone) = (futex::Flags::PRIVATE, core::num::NonZero::<u32>::MAX);
        match futex::wait_bitset(&FINISHED, flags, finished, deadline.as_ref(), anyone) {
            Ok(()) | Err(Errno::AGAIN) => {}
            Err(Errno::TIMEDOUT) => return EAI_AGAIN,
            Err(Errno::INTR) => return INTERRUPTED,
            Err(error) => return fail(error.raw_os_error(), EAI_SYSTEM),
        }
    }
}

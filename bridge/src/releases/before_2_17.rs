//! Symbol versions from before glibc 2.17 whose ABI differs from today's.

use core::ffi::{c_char, c_int};
use core::ptr::{null, null_mut};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use libc::{cpu_set_t, pid_t, pthread_cond_t, pthread_mutex_t, pthread_t, timespec};

use crate::errno::fail;
use crate::export::{Adapter, until};

pub(super) const EXPORTS: &[Adapter] = &[
    // Programs came to rely on the first memcpy copying overlapping ranges.
    until("2.2.5", "memcpy", libc::memmove as _),
    until("2.2.5", "realpath", realpath as _),
    until("2.2.5", "pthread_cond_init", cond_init as _),
    until("2.2.5", "pthread_cond_destroy", cond_destroy as _),
    until("2.2.5", "pthread_cond_signal", cond_signal as _),
    until("2.2.5", "pthread_cond_broadcast", cond_broadcast as _),
    until("2.2.5", "pthread_cond_wait", cond_wait as _),
    until("2.2.5", "pthread_cond_timedwait", cond_timedwait as _),
    until("2.3.3", "sched_getaffinity", sched_getaffinity as _),
    until("2.3.3", "sched_setaffinity", sched_setaffinity as _),
    until("2.3.3", "pthread_getaffinity_np", pthread_getaffinity as _),
    until("2.3.3", "pthread_setaffinity_np", pthread_setaffinity as _),
    until("2.3.3", "pthread_attr_getaffinity_np", null()),
    until("2.3.3", "pthread_attr_setaffinity_np", null()),
    // `timer_t` was an `int`.
    until("2.2.5", "timer_create", null()),
    until("2.2.5", "timer_delete", null()),
    until("2.2.5", "timer_getoverrun", null()),
    until("2.2.5", "timer_gettime", null()),
    until("2.2.5", "timer_settime", null()),
];

unsafe extern "C" fn realpath(path: *const c_char, resolved: *mut c_char) -> *mut c_char {
    if resolved.is_null() {
        fail(libc::EINVAL, null_mut())
    } else {
        libc::realpath(path, resolved)
    }
}

/// The first condition variable was too small for today's, so it holds a pointer to one.
type OldCond = AtomicPtr<pthread_cond_t>;

/// Runs `action` on the real condition variable, which its first use allocates.
fn with_cond(old: &OldCond, action: impl FnOnce(*mut pthread_cond_t) -> c_int) -> c_int {
    if old.load(Acquire).is_null() {
        // SAFETY: no preconditions. All zeros is `PTHREAD_COND_INITIALIZER` in both libcs.
        let new = unsafe { libc::calloc(1, size_of::<pthread_cond_t>()) };
        if new.is_null() {
            return libc::ENOMEM;
        }
        if old
            .compare_exchange(null_mut(), new.cast(), AcqRel, Acquire)
            .is_err()
        {
            // SAFETY: another thread's won, so nothing else points to this one.
            unsafe { libc::free(new) };
        }
    }
    action(old.load(Acquire))
}

unsafe extern "C" fn cond_init(old: *mut OldCond, attr: Option<&c_int>) -> c_int {
    // A pointer cannot be shared between processes, and there is nowhere to keep a clock.
    // SAFETY: in both libcs the attributes are one `int`, which is zero for the defaults.
    if attr.is_some_and(|&bits| bits != 0) {
        return libc::EINVAL;
    }
    old.write(OldCond::default());
    0
}

unsafe extern "C" fn cond_destroy(old: &OldCond) -> c_int {
    let cond = old.swap(null_mut(), AcqRel);
    if !cond.is_null() {
        libc::pthread_cond_destroy(cond);
        libc::free(cond.cast());
    }
    0
}

unsafe extern "C" fn cond_signal(old: &OldCond) -> c_int {
    with_cond(old, |cond| libc::pthread_cond_signal(cond))
}

unsafe extern "C" fn cond_broadcast(old: &OldCond) -> c_int {
    with_cond(old, |cond| libc::pthread_cond_broadcast(cond))
}

unsafe extern "C-unwind" fn cond_wait(old: &OldCond, mutex: *mut pthread_mutex_t) -> c_int {
    with_cond(old, |cond| libc::pthread_cond_wait(cond, mutex))
}

unsafe extern "C-unwind" fn cond_timedwait(
    old: &OldCond,
    mutex: *mut pthread_mutex_t,
    deadline: *const timespec,
) -> c_int {
    with_cond(old, |cond| {
        libc::pthread_cond_timedwait(cond, mutex, deadline)
    })
}

// The first affinity functions had no size argument.
const SET_SIZE: usize = size_of::<cpu_set_t>();

unsafe extern "C" fn sched_getaffinity(pid: pid_t, set: *mut cpu_set_t) -> c_int {
    libc::sched_getaffinity(pid, SET_SIZE, set)
}

unsafe extern "C" fn sched_setaffinity(pid: pid_t, set: *const cpu_set_t) -> c_int {
    libc::sched_setaffinity(pid, SET_SIZE, set)
}

unsafe extern "C" fn pthread_getaffinity(thread: pthread_t, set: *mut cpu_set_t) -> c_int {
    libc::pthread_getaffinity_np(thread, SET_SIZE, set)
}

unsafe extern "C" fn pthread_setaffinity(thread: pthread_t, set: *const cpu_set_t) -> c_int {
    libc::pthread_setaffinity_np(thread, SET_SIZE, set)
}

//! Mutexes, named semaphores, `pthread_once` and waits on a chosen clock.

use core::ffi::{c_char, c_int, c_uint, c_void};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use libc::{ETIMEDOUT, clockid_t, pthread_mutex_t, timespec};
use rustix::thread::futex;

use super::cancel::{finally, while_locking};
use crate::c_text::bytes;
use crate::errno::{errno, fail};

exports! {
    pthread_mutex_lock pthread_mutex_trylock pthread_mutex_timedlock pthread_mutex_clocklock
    pthread_mutexattr_settype pthread_mutex_destroy pthread_mutex_unlock pthread_cond_wait
    pthread_cond_timedwait    pthread_cond_clockwait sem_clockwait
    pthread_once call_once sem_open sem_unlink
}

/// glibc's spinning mutex, which behaves as a normal one.
const ADAPTIVE: u32 = 3;

/// glibc's static initialisers put a mutex's type in its fifth word, which musl does not use; musl
/// keeps it in the first. Every lock passes here first, and racing threads store the same values.
unsafe fn converted(mutex: *mut pthread_mutex_t) -> *mut pthread_mutex_t {
    // SAFETY: a mutex is ten aligned words, and musl writes neither of these two once it is in use.
    let words = &*mutex.cast::<[AtomicU32; 5]>();
    let kind = words[4].load(Acquire);
    if kind != 0 {
        words[0].store(if kind == ADAPTIVE { 0 } else { kind }, Relaxed);
        words[4].store(0, Release);
    }
    mutex
}

unsafe extern "C-unwind" fn pthread_mutex_lock(mutex: *mut pthread_mutex_t) -> c_int {
    match pthread_mutex_trylock(mutex) {
        libc::EBUSY => while_locking(|| point!(pthread_mutex_lock(mutex)) as c_int),
        status => status,
    }
}

unsafe extern "C" fn pthread_mutex_unlock(mutex: *mut pthread_mutex_t) -> c_int {
    libc::pthread_mutex_unlock(converted(mutex))
}

unsafe extern "C-unwind" fn pthread_cond_wait(cond: usize, mutex: *mut pthread_mutex_t) -> c_int {
    pthread_cond_timedwait(cond, mutex, 0)
}

unsafe extern "C-unwind" fn pthread_cond_timedwait(
    cond: usize,
    mutex: *mut pthread_mutex_t,
    until: usize,
) -> c_int {
    point!(pthread_cond_timedwait(cond, converted(mutex), until)) as c_int
}

unsafe extern "C" fn pthread_mutex_trylock(mutex: *mut pthread_mutex_t) -> c_int {
    libc::pthread_mutex_trylock(converted(mutex))
}

unsafe extern "C" fn pthread_mutex_timedlock(
    mutex: *mut pthread_mutex_t,
    until: &timespec,
) -> c_int {
    if is_valid(libc::CLOCK_REALTIME, until) {
        return libc::pthread_mutex_timedlock(converted(mutex), until);
    }
    // musl would wait for ever for a mutex that inherits priority.
    match pthread_mutex_trylock(mutex) {
        libc::EBUSY => libc::EINVAL,
        status => status,
    }
}

unsafe extern "C" fn pthread_mutexattr_settype(
    attr: *mut libc::pthread_mutexattr_t,
    kind: c_int,
) -> c_int {
    libc::pthread_mutexattr_settype(attr, if kind as u32 == ADAPTIVE { 0 } else { kind })
}

/// Refuses a mutex that is locked, unless it is robust.
unsafe extern "C" fn pthread_mutex_destroy(mutex: *mut pthread_mutex_t) -> c_int {
    const ROBUST: u32 = 4;
    // SAFETY: musl keeps a mutex's type in its first word, and its owner in the second.
    let [kind, owner] = &*mutex.cast::<[AtomicU32; 2]>();
    if kind.load(Relaxed) & ROBUST == 0 && owner.load(Relaxed) != 0 {
        return libc::EBUSY;
    }
    libc::pthread_mutex_destroy(mutex)
}

const CLOCKS: [clockid_t; 2] = [libc::CLOCK_REALTIME, libc::CLOCK_MONOTONIC];
const SECOND: i128 = 1_000_000_000;

fn nanoseconds(time: &timespec) -> i128 {
    i128::from(time.tv_sec) * SECOND + i128::from(time.tv_nsec)
}

fn now(clock: clockid_t) -> i128 {
    let mut time = timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer comes from a reference.
    unsafe { libc::clock_gettime(clock, &mut time) };
    nanoseconds(&time)
}

pub(super) fn is_valid(clock: clockid_t, until: &timespec) -> bool {
    CLOCKS.contains(&clock) && (0..SECOND).contains(&until.tv_nsec.into())
}

/// Calls `wait`, whose deadlines are on clock `own`, until it succeeds or `clock` reaches `until`.
pub(super) fn wait_on(
    clock: clockid_t,
    until: &timespec,
    own: clockid_t,
    mut wait: impl FnMut(&timespec) -> c_int,
) -> c_int {
    if !CLOCKS.contains(&clock) {
        return libc::EINVAL;
    }
    if clock == own || !is_valid(clock, until) {
        return wait(until);
    }
    loop {
        let deadline = nanoseconds(until) - now(clock) + now(own);
        let deadline = deadline.clamp(0, i128::from(i64::MAX) * SECOND);
        let status = wait(&timespec {
            tv_sec: (deadline / SECOND) as i64,
            tv_nsec: (deadline % SECOND) as i64,
        });
        // The other clock may have been stepped forward.
        if status != ETIMEDOUT || now(clock) >= nanoseconds(until) {
            return status;
        }
    }
}

unsafe extern "C" fn pthread_mutex_clocklock(
    mutex: *mut pthread_mutex_t,
    clock: clockid_t,
    until: &timespec,
) -> c_int {
    wait_on(clock, until, libc::CLOCK_REALTIME, |until| {
        pthread_mutex_timedlock(mutex, until)
    })
}

unsafe extern "C-unwind" fn pthread_cond_clockwait(
    cond: *mut clockid_t,
    mutex: *mut pthread_mutex_t,
    clock: clockid_t,
    until: &timespec,
) -> c_int {
    // Waiting again could miss a signal, so a second round reports a spurious wake-up.
    let mut waited = false;
    wait_on(
        clock,
        until,
        // SAFETY: musl keeps a condition variable's clock in its fifth word.
        *cond.add(4),
        |until| match core::mem::replace(&mut waited, true) {
            false => pthread_cond_timedwait(cond.addr(), mutex, (&raw const *until).addr()),
            true => 0,
        },
    )
}

unsafe extern "C-unwind" fn sem_clockwait(
    semaphore: *mut c_void,
    clock: clockid_t,
    until: &timespec,
) -> c_int {
    let status = wait_on(clock, until, libc::CLOCK_REALTIME, |until| {
        if point!(sem_timedwait(semaphore, &raw const *until)) as c_int == 0 {
            0
        } else {
            errno()
        }
    });
    if status == 0 { 0 } else { fail(status, -1) }
}

/// A semaphore and a shared memory object may have the same name, yet musl keeps both under it in
/// one directory. The prefix is not glibc's, whose processes lay a semaphore out otherwise.
fn semaphore_name(name: &[u8]) -> alloc::vec::Vec<u8> {
    let (slashes, rest) = name.split_at(name.iter().take_while(|&&byte| byte == b'/').count());
    let prefix: &[u8] = if rest.is_empty() { b"" } else { b"musl-sem." };
    [slashes, prefix, rest, b"\0"].concat()
}

/// The last two arguments are passed only with `O_CREAT`, and go along unread otherwise.
unsafe extern "C" fn sem_open(
    name: *const c_char,
    flags: c_int,
    mode: c_uint,
    value: c_uint,
) -> *mut libc::sem_t {
    libc::sem_open(
        semaphore_name(bytes(name)).as_ptr().cast(),
        flags,
        mode,
        value,
    )
}

unsafe extern "C" fn sem_unlink(name: *const c_char) -> c_int {
    libc::sem_unlink(semaphore_name(bytes(name)).as_ptr().cast())
}

// The states of a `pthread_once_t`, which are musl's so that the host may share one.
const IDLE: u32 = 0;
const RUNNING: u32 = 1;
const DONE: u32 = 2;
const AWAITED: u32 = 3;

/// `std::call_once` throws through this function, and nothing can be thrown through musl's.
unsafe extern "C-unwind" fn pthread_once(
    state: &AtomicU32,
    routine: unsafe extern "C-unwind" fn(),
) -> c_int {
    let next = core::cell::Cell::new(IDLE);
    let leave = || {
        if state.swap(next.get(), Release) == AWAITED {
            let _ = futex::wake(state, futex::Flags::PRIVATE, i32::MAX as u32);
        }
    };
    while state.load(Acquire) != DONE {
        if state
            .compare_exchange(IDLE, RUNNING, Acquire, Relaxed)
            .is_ok()
        {
            finally(leave, || {
                routine();
                next.set(DONE);
            });
        } else {
            let _ = state.compare_exchange(RUNNING, AWAITED, Relaxed, Relaxed);
            let _ = futex::wait(state, futex::Flags::PRIVATE, AWAITED, None);
        }
    }
    0
}

use pthread_once as call_once;

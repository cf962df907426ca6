//! Read-write locks that know their writer and can prefer writers, around musl's.

use core::ffi::c_int;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use libc::{CLOCK_REALTIME, clockid_t, timespec};

use super::sync::{is_valid, wait_on};
use super::thread::Thread;
use crate::errno::{errno, set_errno};

exports! {
    pthread_rwlock_init pthread_rwlock_rdlock pthread_rwlock_tryrdlock pthread_rwlock_timedrdlock
    pthread_rwlock_clockrdlock pthread_rwlock_wrlock pthread_rwlock_trywrlock
    pthread_rwlock_timedwrlock pthread_rwlock_clockwrlock pthread_rwlock_unlock
    pthread_rwlockattr_setkind_np pthread_rwlockattr_getkind_np
}

/// `pthread_rwlock_t`, of which musl uses the first three words.
#[repr(C)]
struct Lock {
    _musl: [AtomicU32; 6],
    writer: AtomicU32,
    /// Counted only in a lock that prefers writers.
    waiting_writers: AtomicU32,
    _unused: [u32; 4],
    /// Where glibc's static initialiser puts it.
    kind: c_int,
}

/// The only kind that keeps new readers out while a writer waits.
const PREFERS_WRITERS: c_int = 2;

/// `pthread_rwlockattr_t`: whether the lock is shared, and in a word that musl leaves free its kind.
type Attributes = [c_int; 2];

mod musl {
    use super::{Attributes, Lock, c_int, timespec};

    unsafe extern "C" {
        pub(super) fn pthread_rwlock_init(lock: *mut Lock, attr: Option<&Attributes>) -> c_int;
        pub(super) fn pthread_rwlock_tryrdlock(lock: &Lock) -> c_int;
        pub(super) fn pthread_rwlock_trywrlock(lock: &Lock) -> c_int;
        pub(super) fn pthread_rwlock_timedrdlock(lock: &Lock, until: Option<&timespec>) -> c_int;
        pub(super) fn pthread_rwlock_timedwrlock(lock: &Lock, until: Option<&timespec>) -> c_int;
        pub(super) fn pthread_rwlock_unlock(lock: *const Lock) -> c_int;
    }
}

extern "C" fn pthread_rwlockattr_setkind_np(attr: &mut Attributes, kind: c_int) -> c_int {
    if !(0..=PREFERS_WRITERS).contains(&kind) {
        return libc::EINVAL;
    }
    attr[1] = kind;
    0
}

extern "C" fn pthread_rwlockattr_getkind_np(attr: &Attributes, kind: &mut c_int) -> c_int {
    *kind = attr[1];
    0
}

unsafe extern "C" fn pthread_rwlock_init(lock: *mut Lock, attr: Option<&Attributes>) -> c_int {
    let status = musl::pthread_rwlock_init(lock, attr);
    (*lock).kind = attr.map_or(0, |attr| attr[1]);
    status
}

fn own_id() -> u32 {
    Thread::current().id.load(Relaxed) as u32
}

impl Lock {
    /// Calls `wait` with a deadline on the system's clock, unless that could only hang.
    fn acquire(
        &self,
        clock: clockid_t,
        until: Option<&timespec>,
        wait: impl Fn(Option<&timespec>) -> c_int,
    ) -> c_int {
        match until {
            Some(until) if !is_valid(clock, until) => libc::EINVAL,
            _ if self.writer.load(Relaxed) == own_id() => libc::EDEADLK,
            Some(until) => wait_on(clock, until, CLOCK_REALTIME, |until| wait(Some(until))),
            None => wait(None),
        }
    }

    /// The lock may be in memory that processes share, so the futex is not private.
    unsafe fn futex(&self, operation: c_int, value: u32, until: Option<&timespec>) -> c_int {
        let (error, word) = (errno(), &self.waiting_writers);
        let until = until.map_or(core::ptr::null(), core::ptr::from_ref);
        let result = libc::syscall(
            libc::SYS_futex,
            word,
            operation,
            value,
            until,
            0usize,
            u32::MAX,
        );
        let status = if result < 0 { errno() } else { 0 };
        set_errno(error);
        status
    }

    unsafe fn read(&self, until: Option<&timespec>) -> c_int {
        const WAIT: c_int = libc::FUTEX_WAIT_BITSET | libc::FUTEX_CLOCK_REALTIME;
        while let waiting @ 1.. = self.waiting_writers.load(SeqCst) {
            if until.is_some_and(|it| it.tv_sec < 0)
                || self.futex(WAIT, waiting, until) == libc::ETIMEDOUT
            {
                return libc::ETIMEDOUT;
            }
        }
        musl::pthread_rwlock_timedrdlock(self, until)
    }

    unsafe fn write(&self, until: Option<&timespec>) -> c_int {
        if self.kind != PREFERS_WRITERS {
            return self.written(musl::pthread_rwlock_timedwrlock(self, until));
        }
        if pthread_rwlock_trywrlock(self) == 0 {
            return 0;
        }
        self.waiting_writers.fetch_add(1, SeqCst);
        let status = self.written(musl::pthread_rwlock_timedwrlock(self, until));
        if self.waiting_writers.fetch_sub(1, SeqCst) == 1 {
            self.futex(libc::FUTEX_WAKE, i32::MAX as u32, None);
        }
        status
    }

    fn written(&self, status: c_int) -> c_int {
        if status == 0 {
            self.writer.store(own_id(), Relaxed);
        }
        status
    }
}

macro_rules! waits {
    ($($method:ident: $plain:ident $timed:ident $clocked:ident;)*) => {$(
        unsafe extern "C" fn $plain(lock: &Lock) -> c_int {
            $timed(lock, None)
        }

        unsafe extern "C" fn $timed(lock: &Lock, until: Option<&timespec>) -> c_int {
            $clocked(lock, CLOCK_REALTIME, until)
        }

        unsafe extern "C" fn $clocked(lock: &Lock, clock: clockid_t, until: Option<&timespec>) -> c_int {
            lock.acquire(clock, until, |until| lock.$method(until))
        }
    )*};
}

waits! {
    read: pthread_rwlock_rdlock pthread_rwlock_timedrdlock pthread_rwlock_clockrdlock;
    write: pthread_rwlock_wrlock pthread_rwlock_timedwrlock pthread_rwlock_clockwrlock;
}

unsafe extern "C" fn pthread_rwlock_tryrdlock(lock: &Lock) -> c_int {
    match lock.waiting_writers.load(SeqCst) {
        0 => musl::pthread_rwlock_tryrdlock(lock),
        _ => libc::EBUSY,
    }
}

unsafe extern "C" fn pthread_rwlock_trywrlock(lock: &Lock) -> c_int {
    lock.written(musl::pthread_rwlock_trywrlock(lock))
}

unsafe extern "C" fn pthread_rwlock_unlock(lock: *const Lock) -> c_int {
    if (*lock).writer.load(Relaxed) != 0 {
        (*lock).writer.store(0, Relaxed);
    }
    musl::pthread_rwlock_unlock(lock)
}

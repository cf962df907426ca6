//! What libraries built before glibc 2.34 import and no static libc has: names that were
//! withdrawn, and versions whose ABI differs from today's.

use core::ffi::{c_char, c_int};
use core::ptr::{null, null_mut};
use core::sync::atomic::{AtomicI32, AtomicPtr, AtomicUsize, Ordering::Relaxed};

use libc::{dev_t, mode_t};

use crate::export::{Adapter, EARLY_GLIBC, until};

pub(super) const EXPORTS: &[Adapter] = &[
    until(EARLY_GLIBC, "__xmknod", xmknod as _),
    until(EARLY_GLIBC, "__xmknodat", xmknodat as _),
    until(EARLY_GLIBC, "pthread_kill", pthread_kill as _),
    until(EARLY_GLIBC, "stime", stime as _),
    until(EARLY_GLIBC, "matherr", matherr as _),
    until(EARLY_GLIBC, "_LIB_VERSION", (&raw const MATH_ERRORS).cast()),
    until(EARLY_GLIBC, "sys_errlist", (&raw const ERRORS).cast()),
    until(EARLY_GLIBC, "_sys_errlist", (&raw const ERRORS).cast()),
    until(EARLY_GLIBC, "sys_nerr", (&raw const ERROR_COUNT).cast()),
    until(EARLY_GLIBC, "_sys_nerr", (&raw const ERROR_COUNT).cast()),
    until(EARLY_GLIBC, "sys_siglist", (&raw const SIGNALS).cast()),
    until(EARLY_GLIBC, "_sys_siglist", (&raw const SIGNALS).cast()),
    until(EARLY_GLIBC, "__malloc_hook", (&raw const HOOKS[0]).cast()),
    until(EARLY_GLIBC, "__realloc_hook", (&raw const HOOKS[1]).cast()),
    until(EARLY_GLIBC, "__memalign_hook", (&raw const HOOKS[2]).cast()),
    until(EARLY_GLIBC, "__free_hook", (&raw const HOOKS[3]).cast()),
    // These took their operands by value until 2.31, and by address since.
    until("2.27", "totalorder", totalorder as _),
    until("2.27", "totalorderf", totalorderf as _),
    until("2.27", "totalordermag", totalordermag as _),
    until("2.27", "totalordermagf", totalordermagf as _),
    until("2.27", "totalorderl", null()),
    until("2.27", "totalordermagl", null()),
    until("2.27", "totalorderf32", totalorderf as _),
    until("2.27", "totalorderf32x", totalorder as _),
    until("2.27", "totalorderf64", totalorder as _),
    until("2.27", "totalorderf64x", null()),
    until("2.27", "totalorderf128", null()),
    until("2.27", "totalordermagf32", totalordermagf as _),
    until("2.27", "totalordermagf32x", totalordermag as _),
    until("2.27", "totalordermagf64", totalordermag as _),
    until("2.27", "totalordermagf64x", null()),
    until("2.27", "totalordermagf128", null()),
];

static ERRORS: [AtomicPtr<c_char>; 135] = [const { AtomicPtr::new(null_mut()) }; 135];
static ERROR_COUNT: c_int = ERRORS.len() as c_int;
static SIGNALS: [AtomicPtr<c_char>; 65] = [const { AtomicPtr::new(null_mut()) }; 65];
/// Since 2.34 glibc too keeps the malloc hooks only as variables that nothing calls.
static HOOKS: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];
/// How libm reports errors. It starts as `_POSIX_`, through `errno`, and a change has no effect.
static MATH_ERRORS: AtomicI32 = AtomicI32::new(2);

pub(super) fn fill(variable: *const ()) {
    if variable == (&raw const ERRORS).cast() {
        // Numbers with no message are skipped: glibc formats theirs in a buffer that it reuses.
        let codes = (0..=libc::EHWPOISON).filter(|code| ![41, 58].contains(code));
        // SAFETY: the message of a known code is a constant string.
        let store = |code| ERRORS[code as usize].store(unsafe { libc::strerror(code) }, Relaxed);
        super::in_c_locale(|| codes.for_each(store));
    } else if variable == (&raw const SIGNALS).cast() {
        // SAFETY: the message of a known signal is a constant string.
        let store = |it| SIGNALS[it as usize].store(unsafe { libc::strsignal(it) }, Relaxed);
        super::in_c_locale(|| (1..=libc::SIGSYS).for_each(store));
    }
}

unsafe extern "C" fn xmknod(_: c_int, path: *const c_char, mode: mode_t, dev: &dev_t) -> c_int {
    libc::mknod(path, mode, *dev)
}

unsafe extern "C" fn xmknodat(
    _: c_int,
    dir: c_int,
    path: *const c_char,
    mode: mode_t,
    dev: &dev_t,
) -> c_int {
    libc::mknodat(dir, path, mode, *dev)
}

/// Callers send signal 0 to learn whether a thread has ended, which today's does not report.
unsafe extern "C" fn pthread_kill(thread: libc::pthread_t, signal: c_int) -> c_int {
    /// The clock of thread 0. musl gives this for a thread that has ended, where glibc fails.
    const NO_THREADS_CLOCK: libc::clockid_t = -2;
    let mut clock = NO_THREADS_CLOCK;
    libc::pthread_getcpuclockid(thread, &mut clock);
    match libc::pthread_kill(thread, signal) {
        0 if clock == NO_THREADS_CLOCK => libc::ESRCH,
        status => status,
    }
}

/// The default handler of System V's libm, which handles nothing.
extern "C" fn matherr() -> c_int {
    0
}

unsafe extern "C" fn stime(seconds: &i64) -> c_int {
    libc::clock_settime(
        libc::CLOCK_REALTIME,
        &libc::timespec {
            tv_sec: *seconds,
            tv_nsec: 0,
        },
    )
}

extern "C" fn totalorder(x: f64, y: f64) -> c_int {
    x.total_cmp(&y).is_le().into()
}

extern "C" fn totalorderf(x: f32, y: f32) -> c_int {
    x.total_cmp(&y).is_le().into()
}

extern "C" fn totalordermag(x: f64, y: f64) -> c_int {
    totalorder(x.abs(), y.abs())
}

extern "C" fn totalordermagf(x: f32, y: f32) -> c_int {
    totalorderf(x.abs(), y.abs())
}

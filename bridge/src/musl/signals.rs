//! Signal functions from GNU and BSD that musl lacks.

use core::ffi::{c_int, c_uint};

use crate::errno::{errno, fail};

exports! { pthread_sigqueue __sigpause __xpg_sigpause sigstack }
withdrawn_exports! { sigvec }

served_functions! {
    fn sigsuspend(mask: *const [u64; 16]) -> c_int;
}

/// The `siginfo_t` of a signal that this process queues with a value.
#[repr(C)]
pub(super) struct Queued {
    signal: c_int,
    _error: c_int,
    code: c_int,
    _padding: c_int,
    process: libc::pid_t,
    user: libc::uid_t,
    value: usize,
    _rest: [usize; 12],
}

pub(super) fn queued(signal: c_int, code: c_int, value: usize) -> Queued {
    Queued {
        signal,
        _error: 0,
        code,
        _padding: 0,
        process: std::process::id() as libc::pid_t,
        user: rustix::process::getuid().as_raw(),
        value,
        _rest: [0; 12],
    }
}

unsafe extern "C" fn pthread_sigqueue(
    thread: libc::pthread_t,
    signal: c_int,
    value: usize,
) -> c_int {
    let id = crate::releases::pthread_gettid_np(thread);
    if id < 0 {
        return libc::ESRCH;
    }
    // libc keeps the first real-time signals for itself.
    if (32..libc::SIGRTMIN()).contains(&signal) {
        return libc::EINVAL;
    }
    let info = queued(signal, libc::SI_QUEUE, value);
    match libc::syscall(libc::SYS_rt_tgsigqueueinfo, info.process, id, signal, &info) {
        0 => 0,
        _ => errno(),
    }
}

/// Waits with one signal unblocked, as X/Open has it, or with a whole mask, as BSD has it.
unsafe extern "C-unwind" fn __sigpause(signal_or_mask: c_int, is_signal: c_int) -> c_int {
    let mut mask = [0; 16];
    if is_signal == 0 {
        mask[0] = u64::from(signal_or_mask as c_uint);
    } else {
        let set = mask.as_mut_ptr().cast();
        libc::sigprocmask(libc::SIG_BLOCK, core::ptr::null(), set);
        if libc::sigdelset(set, signal_or_mask) != 0 {
            return -1;
        }
    }
    sigsuspend(&mask)
}

unsafe extern "C-unwind" fn __xpg_sigpause(signal: c_int) -> c_int {
    __sigpause(signal, 1)
}

/// Linux cannot use a stack of unknown size, so glibc's too only fails.
extern "C" fn sigstack() -> c_int {
    fail(libc::ENOSYS, -1)
}

/// `struct sigvec`.
#[repr(C)]
struct Vector {
    handler: usize,
    mask: c_uint,
    flags: c_int,
}

unsafe extern "C" fn sigvec(signal: c_int, new: *const Vector, old: *mut Vector) -> c_int {
    // Each of BSD's flags, with today's. BSD's second asks for calls not to restart.
    const FLAGS: [(c_int, c_int); 3] = [
        (1, libc::SA_ONSTACK),
        (2, libc::SA_RESTART),
        (4, libc::SA_RESETHAND),
    ];
    // SAFETY: zero is valid for every field.
    let (mut action, mut before): (libc::sigaction, libc::sigaction) = core::mem::zeroed();
    let wanted = new.as_ref().map_or(core::ptr::null(), |new| {
        action.sa_sigaction = new.handler;
        *(&raw mut action.sa_mask).cast() = u64::from(new.mask);
        action.sa_flags = FLAGS
            .iter()
            .filter(|it| (new.flags ^ 2) & it.0 != 0)
            .map(|it| it.1)
            .sum();
        &raw const action
    });
    let status = libc::sigaction(signal, wanted, &mut before);
    if status == 0 && !old.is_null() {
        let flags = FLAGS
            .iter()
            .filter(|it| before.sa_flags & it.1 != 0)
            .map(|it| it.0);
        old.write(Vector {
            handler: before.sa_sigaction,
            mask: *(&raw const before.sa_mask).cast::<u64>() as c_uint,
            flags: flags.sum::<c_int>() ^ 2,
        });
    }
    status
}

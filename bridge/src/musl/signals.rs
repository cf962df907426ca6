//! Signal functions from GNU and BSD that musl lacks.

use core::ffi::{c_int, c_uint};

use crate::errno::{errno, fail};

exports! { pthread_sigqueue __sigpause __xpg_sigpause sigstack }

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

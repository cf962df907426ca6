//! Interfaces that glibc has retired, most of them because Linux has no such call.

use core::ffi::{c_int, c_uint};
use core::sync::atomic::AtomicUsize;

use crate::errno::fail;

withdrawn_exports! {
    sigvec isastream pthread_kill_other_threads_np sysctl __sysctl bdflush create_module fattach fdetach
    get_kernel_syms getmsg getpmsg nfsservctl putmsg putpmsg query_module sstk;
    __after_morecore_hook __malloc_initialize_hook __morecore mallwatch
}

// Like the other hooks of `malloc`, these are only variables that nothing reads.
static __after_morecore_hook: AtomicUsize = AtomicUsize::new(0);
static __malloc_initialize_hook: AtomicUsize = AtomicUsize::new(0);
static __morecore: AtomicUsize = AtomicUsize::new(0);
static mallwatch: AtomicUsize = AtomicUsize::new(0);

/// What glibc's too do.
pub(crate) extern "C" fn unsupported() -> c_int {
    fail(libc::ENOSYS, -1)
}

use {unsupported as fattach, unsupported as fdetach, unsupported as get_kernel_syms};
use {unsupported as getmsg, unsupported as getpmsg, unsupported as nfsservctl};
use {
    unsupported as sysctl, unsupported as __sysctl, unsupported as bdflush,
    unsupported as create_module,
};
use {
    unsupported as putmsg, unsupported as putpmsg, unsupported as query_module, unsupported as sstk,
};

/// No open file is a STREAMS device.
unsafe extern "C" fn isastream(fd: c_int) -> c_int {
    libc::fcntl(fd, libc::F_GETFD).min(0)
}

/// LinuxThreads needed this before `exec`, which now ends the other threads by itself.
extern "C" fn pthread_kill_other_threads_np() {}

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

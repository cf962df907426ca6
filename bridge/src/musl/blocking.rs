//! The calls that may block, as points at which a thread can be cancelled and unwound.

use core::ffi::{c_int, c_long};

use crate::errno::fail;

/// Those that musl can cancel too.
macro_rules! points {
    ($($name:ident)*) => {
        pub(crate) const POINTS: &[crate::export::Adapter] = {
            $(define_point!($name = $name);)*
            exports! { $($name)* }
            EXPORTS
        };
    };
}

points! {
    accept accept4 aio_suspend clock_nanosleep close cnd_timedwait cnd_wait connect creat
    epoll_pwait epoll_wait fcntl fdatasync fsync getrandom lockf mq_receive mq_send mq_timedreceive
    mq_timedsend msgrcv msgsnd msync nanosleep open openat pause poll ppoll pread preadv pselect
    pthread_testcancel pwrite pwritev read readv recv
    recvfrom sem_timedwait sem_wait send sendto sigsuspend sigwait
    sleep tcdrain thrd_sleep usleep wait waitid waitpid write writev
}

exports! {
    wait3 wait4 sigtimedwait sigwaitinfo preadv2 pwritev2 splice tee vmsplice
    copy_file_range sync_file_range fallocate open_by_handle_at recvmsg recvmmsg sendmsg sendmmsg
}

/// The size of the kernel's signal set.
const SIGNAL_SET: usize = 8;

/// Makes a system call in which the thread can be cancelled.
pub(super) unsafe fn system_call(number: c_long, arguments: [usize; 6]) -> isize {
    let [a, b, c, d, e, f] = arguments;
    match point!(__syscall_cp(number, a, b, c, d, e, f)) {
        error @ -4095..0 => fail(-error as c_int, -1),
        result => result,
    }
}

/// Defines adapters that give the kernel the listed arguments, and zeros after them.
macro_rules! cancellable {
    ($($name:ident($($parameter:ident),*) = $number:ident $arguments:expr;)*) => {$(
        unsafe extern "C-unwind" fn $name($($parameter: usize),*) -> isize {
            let (mut all, given) = ([0; 6], $arguments);
            all[..given.len()].copy_from_slice(&given);
            system_call(libc::$number, all)
        }
    )*};
}

cancellable! {
    wait3(status, options, usage) = SYS_wait4 [usize::MAX, status, options, usage];
    wait4(child, status, options, usage) = SYS_wait4 [child, status, options, usage];
    splice(a, b, c, d, e, f) = SYS_splice [a, b, c, d, e, f];
    tee(a, b, c, d) = SYS_tee [a, b, c, d];
    vmsplice(a, b, c, d) = SYS_vmsplice [a, b, c, d];
    copy_file_range(a, b, c, d, e, f) = SYS_copy_file_range [a, b, c, d, e, f];
    sync_file_range(a, b, c, d) = SYS_sync_file_range [a, b, c, d];
    fallocate(a, b, c, d) = SYS_fallocate [a, b, c, d];
    open_by_handle_at(a, b, c) = SYS_open_by_handle_at [a, b, c];
    // glibc's headers are the kernel's. musl copies them, and limits the control data to 1 KiB.
    recvmsg(a, b, c) = SYS_recvmsg [a, b, c];
    recvmmsg(a, b, c, d, e) = SYS_recvmmsg [a, b, c, d, e];
    sendmsg(a, b, c) = SYS_sendmsg [a, b, c];
    sendmmsg(a, b, c, d) = SYS_sendmmsg [a, b, c, d];
}

/// Without flags, the older calls do, which every kernel has. An offset of -1 is the file's own.
macro_rules! with_flags {
    ($($name:ident = $newest:ident $at_offset:ident $plain:ident;)*) => {$(
        unsafe extern "C-unwind" fn $name(fd: usize, parts: usize, count: usize, at: isize, flags: c_int) -> isize {
            let number = match (flags, at) {
                (0, -1) => libc::$plain,
                (0, _) => libc::$at_offset,
                _ => libc::$newest,
            };
            // The kernel takes the offset in two words, of which a 64-bit CPU needs one.
            system_call(number, [fd, parts, int(count), at as usize, 0, flags as usize])
        }
    )*};
}

with_flags! {
    preadv2 = SYS_preadv2 SYS_preadv SYS_readv;
    pwritev2 = SYS_pwritev2 SYS_pwritev SYS_writev;
}

/// Widens an `int`, the upper half of whose register is undefined.
fn int(register: usize) -> usize {
    register as c_int as usize
}

/// musl waits again after a handler has run, and glibc reports that.
unsafe extern "C-unwind" fn sigtimedwait(
    set: usize,
    info: *mut libc::siginfo_t,
    time: usize,
) -> c_int {
    let arguments = [set, info as usize, time, SIGNAL_SET, 0, 0];
    let signal = system_call(libc::SYS_rt_sigtimedwait, arguments) as c_int;
    // A signal from `raise` counts as one from `kill`.
    if signal > 0 && !info.is_null() && (*info).si_code == libc::SI_TKILL {
        (*info).si_code = libc::SI_USER;
    }
    signal
}

unsafe extern "C-unwind" fn sigwaitinfo(set: usize, info: *mut libc::siginfo_t) -> c_int {
    sigtimedwait(set, info, 0)
}

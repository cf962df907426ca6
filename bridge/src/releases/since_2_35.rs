//! Names from glibc 2.35 and 2.36. They are written here, not linked, so that a program still
//! builds against the `libc.a` of glibc 2.34.

use core::ffi::c_int;

use libc::memcmp as __memcmpeq;

use crate::abort::fatal;
use crate::errno::errno;

exports! {
    __memcmpeq arc4random arc4random_buf arc4random_uniform epoll_pwait2 fsconfig fsmount fsopen
    fspick mount_setattr move_mount open_tree pidfd_getfd pidfd_open pidfd_send_signal
    process_madvise process_mrelease fmaximum fmaximumf fmaximum_num fmaximum_numf fminimum
    fminimumf fminimum_num fminimum_numf;
    __rseq_flags __rseq_offset __rseq_size
}

// A size of zero says that libc has registered no area for restartable sequences, so a library may
// register its own. A static glibc that does register one answers with its own variables.
static __rseq_size: u32 = 0;
static __rseq_offset: isize = 0;
static __rseq_flags: u32 = 0;

system_calls! {
    fsconfig = libc::SYS_fsconfig,
    fsmount = libc::SYS_fsmount,
    fsopen = libc::SYS_fsopen,
    fspick = libc::SYS_fspick,
    mount_setattr = libc::SYS_mount_setattr,
    move_mount = libc::SYS_move_mount,
    open_tree = libc::SYS_open_tree,
    pidfd_getfd = libc::SYS_pidfd_getfd,
    pidfd_open = libc::SYS_pidfd_open,
    pidfd_send_signal = libc::SYS_pidfd_send_signal,
    process_madvise = libc::SYS_process_madvise,
    process_mrelease = libc::SYS_process_mrelease,
}

/// A cancellation point, made as glibc makes its own: cancellation is asynchronous during the call.
unsafe extern "C-unwind" fn epoll_pwait2(
    set: c_int,
    events: usize,
    count: c_int,
    timeout: usize,
    mask: usize,
) -> c_int {
    unsafe extern "C-unwind" {
        fn pthread_setcanceltype(kind: c_int, previous: *mut c_int) -> c_int;
        fn pthread_testcancel();
        fn syscall(number: i64, ...) -> i64;
    }
    const ASYNCHRONOUS: c_int = 1;
    const MASK_SIZE: usize = 8;
    let mut kind = 0;
    pthread_setcanceltype(ASYNCHRONOUS, &raw mut kind);
    pthread_testcancel();
    let ready = syscall(
        libc::SYS_epoll_pwait2,
        set,
        events,
        count,
        timeout,
        mask,
        MASK_SIZE,
    );
    pthread_setcanceltype(kind, &raw mut kind);
    ready as c_int
}

unsafe extern "C" fn arc4random_buf(mut to: *mut u8, mut len: usize) {
    while len > 0 {
        // Not through libc's wrapper, which is a cancellation point.
        match usize::try_from(libc::syscall(libc::SYS_getrandom, to, len, 0)) {
            Ok(got) => (to, len) = (to.add(got), len - got),
            Err(_) if errno() == libc::EINTR => {}
            Err(_) => fatal("arc4random: the kernel gives no random bytes\n"),
        }
    }
}

extern "C" fn arc4random() -> u32 {
    let mut bytes = [0; 4];
    // SAFETY: the buffer is `bytes`.
    unsafe { arc4random_buf(bytes.as_mut_ptr(), bytes.len()) };
    u32::from_ne_bytes(bytes)
}

extern "C" fn arc4random_uniform(bound: u32) -> u32 {
    if bound < 2 {
        return 0;
    }
    // Values below this would make the small results more likely.
    let least = bound.wrapping_neg() % bound;
    loop {
        let value = arc4random();
        if value >= least {
            return value % bound;
        }
    }
}

/// IEEE 754's extremes, in which -0 is below +0. The `_num` forms prefer a number to a NaN.
macro_rules! extremes {
    ($($name:ident $numeric:ident: $type:ty, $first_wins:ident;)*) => {$(
        extern "C" fn $name(x: $type, y: $type) -> $type {
            match x.partial_cmp(&y) {
                None => x + y,
                Some(_) if x.total_cmp(&y).$first_wins() => x,
                Some(_) => y,
            }
        }

        extern "C" fn $numeric(x: $type, y: $type) -> $type {
            $name(if x.is_nan() { y } else { x }, if y.is_nan() { x } else { y })
        }
    )*};
}

extremes! {
    fmaximum fmaximum_num: f64, is_gt;
    fmaximumf fmaximum_numf: f32, is_gt;
    fminimum fminimum_num: f64, is_lt;
    fminimumf fminimum_numf: f32, is_lt;
}

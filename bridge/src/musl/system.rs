//! The process: its variables, options and signals, and system calls that musl lacks or alters.

use core::ffi::{c_int, c_uint, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use core::time::Duration;
use std::time::Instant;

exports! {
    select __cmsg_nxthdr __sched_cpualloc __sched_cpufree sigblock sigsetmask siggetmask
    group_member timespec_getres sched_getparam sched_setparam sched_getscheduler sched_setscheduler
    close_range execveat getcpu pkey_alloc pkey_free pkey_mprotect renameat2 statx tgkill
    sigaltstack epoll_create mremap clock_getcpuclockid;
    __libc_stack_end
}

static __libc_stack_end: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn prepare() {
    // Users want an address on the main stack above every frame, and the kernel's random bytes are.
    // SAFETY: `getauxval` has no preconditions.
    __libc_stack_end.store(
        unsafe { libc::getauxval(libc::AT_RANDOM) } as usize & !15,
        Relaxed,
    );
}

system_calls! {
    // musl has these four, but makes them fail because Linux applies them to a thread.
    sched_getparam = libc::SYS_sched_getparam,
    sched_setparam = libc::SYS_sched_setparam,
    sched_getscheduler = libc::SYS_sched_getscheduler,
    sched_setscheduler = libc::SYS_sched_setscheduler,
    // musl refuses `SS_ONSTACK`, which Linux takes for no flag and callers pass by mistake.
    sigaltstack = libc::SYS_sigaltstack,
    close_range = libc::SYS_close_range,
    execveat = libc::SYS_execveat,
    getcpu = libc::SYS_getcpu,
    pkey_alloc = libc::SYS_pkey_alloc,
    pkey_free = libc::SYS_pkey_free,
    pkey_mprotect = libc::SYS_pkey_mprotect,
    renameat2 = libc::SYS_renameat2,
    statx = libc::SYS_statx,
    tgkill = libc::SYS_tgkill,
}

/// musl ignores the size, and so accepts a bad one.
unsafe extern "C" fn epoll_create(size: c_int) -> c_int {
    match size {
        1.. => libc::epoll_create1(0),
        _ => crate::errno::fail(libc::EINVAL, -1),
    }
}

/// musl passes the new address on only for `MREMAP_FIXED`.
unsafe extern "C" fn mremap(
    old: usize,
    old_size: usize,
    size: usize,
    flags: c_int,
    new: usize,
) -> isize {
    const KEEP_OLD: c_int = 4;
    let new = if flags & (libc::MREMAP_FIXED | KEEP_OLD) == 0 {
        0
    } else {
        new
    };
    libc::syscall(libc::SYS_mremap, old, old_size, size, flags as usize, new) as isize
}

/// Leaves the time that remains in `timeout`, as Linux does. musl hands the kernel a copy, so a
/// caller that retries after each signal might never finish.
unsafe extern "C-unwind" fn select(
    count: c_int,
    readable: usize,
    writable: usize,
    exceptional: usize,
    timeout: *mut libc::timeval,
) -> c_int {
    let allowed = timeout.as_ref().and_then(|it| {
        let fraction = Duration::from_micros(it.tv_usec.try_into().ok()?);
        Duration::from_secs(it.tv_sec.try_into().ok()?).checked_add(fraction)
    });
    let clock = allowed.map(|allowed| (allowed, Instant::now()));
    let ready = point!(select(count, readable, writable, exceptional, timeout)) as c_int;
    if let Some((allowed, start)) = clock {
        let left = allowed.saturating_sub(start.elapsed());
        (*timeout).tv_sec = left.as_secs().try_into().unwrap_or(i64::MAX);
        (*timeout).tv_usec = left.subsec_micros().into();
    }
    ready
}

/// What `CMSG_NXTHDR` calls when the compiler does not inline it. A header is its length, then two
/// `int`s.
unsafe extern "C" fn __cmsg_nxthdr(message: &libc::msghdr, header: *const usize) -> *const usize {
    const HEADER: usize = size_of::<libc::cmsghdr>();
    let end = message.msg_control.addr() + message.msg_controllen as usize;
    let next = (*header).checked_next_multiple_of(align_of::<usize>());
    match next
        .filter(|&next| *header >= HEADER && next <= (end - header.addr()).saturating_sub(HEADER))
    {
        Some(next) => header.byte_add(next),
        None => core::ptr::null(),
    }
}

unsafe extern "C" fn __sched_cpualloc(cpus: usize) -> *mut c_void {
    libc::calloc(cpus.div_ceil(64), 8)
}

unsafe extern "C" fn __sched_cpufree(set: *mut c_void) {
    libc::free(set);
}

/// BSD's signal masks are the first 32 bits of a `sigset_t`.
fn change_mask(how: c_int, mask: c_uint) -> c_uint {
    let (mut new, mut old) = ([0u64; 16], [0u64; 16]);
    new[0] = mask.into();
    // SAFETY: both arrays are as large as a `sigset_t`.
    unsafe { libc::sigprocmask(how, new.as_ptr().cast(), old.as_mut_ptr().cast()) };
    old[0] as c_uint
}

extern "C" fn sigblock(mask: c_uint) -> c_uint {
    change_mask(libc::SIG_BLOCK, mask)
}

extern "C" fn sigsetmask(mask: c_uint) -> c_uint {
    change_mask(libc::SIG_SETMASK, mask)
}

extern "C" fn siggetmask() -> c_uint {
    sigblock(0)
}

extern "C" fn group_member(group: libc::gid_t) -> c_int {
    rustix::process::getgroups()
        .is_ok_and(|all| all.iter().any(|it| it.as_raw() == group))
        .into()
}

unsafe extern "C" fn timespec_getres(resolution: *mut libc::timespec, base: c_int) -> c_int {
    const TIME_UTC: c_int = 1;
    if base == TIME_UTC && libc::clock_getres(libc::CLOCK_REALTIME, resolution) == 0 {
        base
    } else {
        0
    }
}

/// musl 1.2.3 passes on the kernel's `EINVAL` for a process that does not exist.
unsafe extern "C" fn clock_getcpuclockid(
    process: libc::pid_t,
    clock: *mut libc::clockid_t,
) -> c_int {
    match libc::clock_getcpuclockid(process, clock) {
        libc::EINVAL => libc::ESRCH,
        status => status,
    }
}

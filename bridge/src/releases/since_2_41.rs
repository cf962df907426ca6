//! Names from glibc 2.41, 2.42 and 2.43.

use core::ffi::{c_char, c_int, c_void};

use libc::{AF_INET, AF_INET6, socklen_t};

use crate::abort::fits;

later_exports! {
    "2.41": sched_getattr, sched_setattr;
    "2.42": __inet_ntop_chk = inet_ntop_checked, __inet_pton_chk = inet_pton_checked,
        pthread_gettid_np, uabs, ulabs, ullabs = ulabs, uimaxabs = ulabs;
    "2.43": memalignment, mseal, openat2, umaxabs = ulabs;
}

system_calls! {
    mseal = 462,
    openat2 = libc::SYS_openat2,
    sched_getattr = libc::SYS_sched_getattr,
    sched_setattr = libc::SYS_sched_setattr,
}

unsafe extern "C" {
    fn inet_ntop(
        family: c_int,
        from: *const c_void,
        to: *mut c_char,
        size: socklen_t,
    ) -> *const c_char;
    fn inet_pton(family: c_int, from: *const c_char, to: *mut c_void) -> c_int;
}

unsafe extern "C" fn inet_ntop_checked(
    family: c_int,
    from: *const c_void,
    to: *mut c_char,
    size: socklen_t,
    room: usize,
) -> *const c_char {
    fits(size as usize, room);
    inet_ntop(family, from, to, size)
}

unsafe extern "C" fn inet_pton_checked(
    family: c_int,
    from: *const c_char,
    to: *mut c_void,
    room: usize,
) -> c_int {
    match family {
        AF_INET => fits(4, room),
        AF_INET6 => fits(16, room),
        _ => {}
    }
    inet_pton(family, from, to)
}

extern "C" fn uabs(number: c_int) -> u32 {
    number.unsigned_abs()
}

extern "C" fn ulabs(number: i64) -> u64 {
    number.unsigned_abs()
}

extern "C" fn memalignment(address: usize) -> usize {
    address & address.wrapping_neg()
}

/// Both libcs make a thread's CPU clock from its ID, which neither offers otherwise.
pub(crate) unsafe extern "C" fn pthread_gettid_np(thread: libc::pthread_t) -> libc::pid_t {
    let mut clock = 0;
    libc::pthread_getcpuclockid(thread, &mut clock);
    match !(clock >> 3) {
        id @ 1.. => id,
        _ => -1,
    }
}

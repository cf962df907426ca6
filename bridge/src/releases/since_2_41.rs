//! What common libraries import once they are rebuilt for glibc 2.41, 2.42 or 2.43.

use core::ffi::{c_char, c_int, c_void};

use libc::{AF_INET, AF_INET6, CBAUD, socklen_t, speed_t, termios};

use crate::abort::fits;
use crate::errno::fail;

later_exports! {
    "2.41": sched_getattr, sched_setattr;
    "2.42": __inet_ntop_chk = inet_ntop_checked, __inet_pton_chk = inet_pton_checked,
        cfgetispeed = speed, cfgetospeed = speed, cfsetispeed = set_input_speed,
        cfsetospeed = set_speed, cfsetspeed = set_speed;
    "2.43": openat2;
}

system_calls! {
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

/// Each of the kernel's codes for a speed, with its bits per second. A `speed_t` was the first
/// until 2.42, and is the second since.
fn speeds() -> impl Iterator<Item = (speed_t, speed_t)> {
    const RATES: [speed_t; 31] = [
        0, 50, 75, 110, 134, 150, 200, 300, 600, 1200, 1800, 2400, 4800, 9600, 19200, 38400, 57600,
        115200, 230400, 460800, 500000, 576000, 921600, 1000000, 1152000, 1500000, 2000000,
        2500000, 3000000, 3500000, 4000000,
    ];
    (libc::B0..=libc::B38400)
        .chain(libc::B57600..=libc::B4000000)
        .zip(RATES)
}

extern "C" fn speed(line: &termios) -> speed_t {
    speeds()
        .find(|&(code, _)| code == line.c_cflag & CBAUD)
        .map_or(0, |(_, rate)| rate)
}

/// Refuses a rate that has no code, which the host's `tcsetattr` could not pass on.
extern "C" fn set_speed(line: &mut termios, wanted: speed_t) -> c_int {
    let Some((code, _)) = speeds().find(|&(_, rate)| rate == wanted) else {
        return fail(libc::EINVAL, -1);
    };
    line.c_cflag = line.c_cflag & !CBAUD | code;
    0
}

/// Zero asks for the speed of the output.
extern "C" fn set_input_speed(line: &mut termios, wanted: speed_t) -> c_int {
    if wanted == 0 {
        0
    } else {
        set_speed(line, wanted)
    }
}

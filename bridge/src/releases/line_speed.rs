//! A serial line's speed. A `speed_t` was one of the kernel's codes until glibc 2.42, and is bits
//! per second since. The host's functions take whichever its release does, so both sets are here.

use core::ffi::c_int;

use libc::{BOTHER, CBAUD, CIBAUD, IBSHIFT, speed_t, termios2};

use crate::errno::fail;

exports! { cfgetispeed cfgetospeed cfsetispeed cfsetospeed cfsetspeed tcgetattr tcsetattr }

later_exports! {
    "2.42": cfgetispeed = input_rate, cfgetibaud = input_rate, cfgetospeed = output_rate,
        cfgetobaud = output_rate, cfsetispeed = set_input_rate, cfsetibaud = set_input_rate,
        cfsetospeed = set_output_rate, cfsetobaud = set_output_rate, cfsetspeed = set_rates,
        cfsetbaud = set_rates;
}

/// `struct termios`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Line {
    input_modes: u32,
    output_modes: u32,
    control: u32,
    local_modes: u32,
    discipline: u8,
    characters: [u8; 32],
    /// These two count only if the code in `control` is `BOTHER`.
    input_speed: speed_t,
    output_speed: speed_t,
}

const _: () = assert!(size_of::<Line>() == size_of::<libc::termios>());

/// The input mode with which glibc before 2.42 remembers an input speed of zero.
const NO_INPUT_SPEED: u32 = 1 << 31;

/// Each of the kernel's codes, with its bits per second.
fn speeds() -> impl Iterator<Item = (speed_t, speed_t)> {
    const RATES: [speed_t; 31] = [
        0, 50, 75, 110, 134, 150, 200, 300, 600, 1200, 1800, 2400, 4800, 9600, 19200, 38400, 57600,
        115200, 230400, 460800, 500000, 576000, 921600, 1000000, 1152000, 1500000, 2000000,
        2500000, 3000000, 3500000, 4000000,
    ];
    // Not the `B` constants, whose values depend on the release too.
    (0..=15).chain(BOTHER + 1..=BOTHER + 15).zip(RATES)
}

fn code_of(rate: speed_t) -> speed_t {
    speeds().find(|it| it.1 == rate).map_or(BOTHER, |it| it.0)
}

fn rate_of(code: speed_t) -> Option<speed_t> {
    speeds().find(|it| it.0 == code).map(|it| it.1)
}

impl Line {
    /// Zero stands for the speed of the output.
    fn input_code(&self) -> speed_t {
        (self.control & CIBAUD) >> IBSHIFT
    }

    fn has_rate_without_code(&self) -> bool {
        [self.input_code(), cfgetospeed(self)].contains(&BOTHER)
    }
}

// In codes. As before 2.42, a line has one speed for both directions.

extern "C" fn cfgetospeed(line: &Line) -> speed_t {
    line.control & CBAUD
}

extern "C" fn cfgetispeed(line: &Line) -> speed_t {
    match line.input_modes & NO_INPUT_SPEED {
        0 => cfgetospeed(line),
        _ => 0,
    }
}

extern "C" fn cfsetospeed(line: &mut Line, code: speed_t) -> c_int {
    if code & !CBAUD != 0 {
        return fail(libc::EINVAL, -1);
    }
    line.control = line.control & !(CBAUD | CIBAUD) | code;
    line.output_speed = code;
    0
}

extern "C" fn cfsetispeed(line: &mut Line, code: speed_t) -> c_int {
    if code & !CBAUD != 0 {
        return fail(libc::EINVAL, -1);
    }
    if code == 0 {
        line.input_modes |= NO_INPUT_SPEED;
    } else {
        line.input_modes &= !NO_INPUT_SPEED;
        line.control = line.control & !(CBAUD | CIBAUD) | code;
    }
    line.input_speed = code;
    0
}

/// This one always took a rate as well as a code.
extern "C" fn cfsetspeed(line: &mut Line, speed: speed_t) -> c_int {
    match speeds().find(|&(code, rate)| speed == code || speed == rate) {
        Some((code, _)) => cfsetispeed(line, code) | cfsetospeed(line, code),
        None => fail(libc::EINVAL, -1),
    }
}

// In bits per second.

extern "C" fn output_rate(line: &Line) -> speed_t {
    rate_of(cfgetospeed(line)).unwrap_or(line.output_speed)
}

extern "C" fn input_rate(line: &Line) -> speed_t {
    match line.input_code() {
        0 if line.input_modes & NO_INPUT_SPEED != 0 => 0,
        0 => output_rate(line),
        code => rate_of(code).unwrap_or(line.input_speed),
    }
}

extern "C" fn set_output_rate(line: &mut Line, rate: speed_t) -> c_int {
    // The input keeps its speed, where that was implied by the output's.
    set_input_rate(line, input_rate(line));
    line.control = line.control & !CBAUD | code_of(rate);
    line.output_speed = rate;
    0
}

extern "C" fn set_input_rate(line: &mut Line, rate: speed_t) -> c_int {
    line.input_modes &= !NO_INPUT_SPEED;
    line.input_modes |= if rate == 0 { NO_INPUT_SPEED } else { 0 };
    line.control = line.control & !CIBAUD | code_of(rate) << IBSHIFT;
    line.input_speed = rate;
    0
}

extern "C" fn set_rates(line: &mut Line, rate: speed_t) -> c_int {
    set_output_rate(line, rate) | set_input_rate(line, rate)
}

// Most hosts' own functions use the kernel's first interface, which has codes alone.

unsafe extern "C" fn tcgetattr(fd: c_int, line: *mut Line) -> c_int {
    if libc::tcgetattr(fd, line.cast()) != 0 {
        return -1;
    }
    // SAFETY: zero is valid for every field.
    let mut kernel: termios2 = core::mem::zeroed();
    if (*line).has_rate_without_code() && libc::ioctl(fd, libc::TCGETS2, &raw mut kernel) == 0 {
        ((*line).input_speed, (*line).output_speed) = (kernel.c_ispeed, kernel.c_ospeed);
    }
    0
}

unsafe extern "C" fn tcsetattr(fd: c_int, when: c_int, line: &Line) -> c_int {
    let mut line = *line;
    if input_rate(&line) == output_rate(&line) {
        line.control &= !CIBAUD;
    }
    line.input_modes &= !NO_INPUT_SPEED;
    if !line.has_rate_without_code() {
        return libc::tcsetattr(fd, when, (&raw const line).cast());
    }
    let request = match when {
        libc::TCSANOW => libc::TCSETS2,
        libc::TCSADRAIN => libc::TCSETSW2,
        libc::TCSAFLUSH => libc::TCSETSF2,
        _ => return fail(libc::EINVAL, -1),
    };
    let kernel = termios2 {
        c_iflag: line.input_modes,
        c_oflag: line.output_modes,
        c_cflag: line.control,
        c_lflag: line.local_modes,
        c_line: line.discipline,
        c_cc: core::array::from_fn(|index| line.characters[index]),
        c_ispeed: input_rate(&line),
        c_ospeed: output_rate(&line),
    };
    libc::ioctl(fd, request, &raw const kernel)
}

//! `getdate`, which reads a date by the formats in the file `$DATEMSK`. musl's does not take the
//! missing parts from the present.

use core::ffi::{c_char, c_int};
use core::mem::{MaybeUninit, zeroed};
use core::ptr::null_mut;

use libc::tm;

use crate::c_text::bytes;

exports! { getdate getdate_r dysize }

served_functions! {
    fn strptime(text: *const u8, format: *const u8, date: *mut tm) -> *const u8;
    fn localtime_r(time: *const i64, date: *mut tm) -> *mut tm;
    fn mktime(date: *mut tm) -> i64;
}

const MISSING: c_int = c_int::MIN;

// The codes of `getdate_err`.
const NO_VARIABLE: c_int = 1;
const CANNOT_OPEN: c_int = 2;
const NO_FILE: c_int = 3;
const NOT_REGULAR: c_int = 4;
const NO_MATCH: c_int = 7;
const NO_SUCH_DATE: c_int = 8;

extern "C" fn dysize(year: c_int) -> c_int {
    365 + c_int::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0))
}

unsafe fn read(text: &[u8]) -> Result<tm, c_int> {
    let path = std::env::var_os("DATEMSK")
        .filter(|it| !it.is_empty())
        .ok_or(NO_VARIABLE)?;
    if !std::fs::metadata(&path).or(Err(NO_FILE))?.is_file() {
        return Err(NOT_REGULAR);
    }
    let text = [text.trim_ascii(), b"\0"].concat();
    let matching = |format: &[u8]| {
        // SAFETY: zero is valid for every field.
        let mut date = tm {
            tm_isdst: -1,
            ..zeroed()
        };
        [date.tm_year, date.tm_mon, date.tm_mday, date.tm_wday] = [MISSING; 4];
        [date.tm_hour, date.tm_min, date.tm_sec] = [MISSING; 3];
        let rest = strptime(text.as_ptr(), [format, b"\0"].concat().as_ptr(), &mut date);
        (rest.as_ref() == Some(&0)).then_some(date)
    };
    let formats = std::fs::read(&path).or(Err(CANNOT_OPEN))?;
    let lines = formats.split_inclusive(|&byte| byte == b'\n');
    lines
        .map(|line| line.strip_suffix(b"\n").unwrap_or(line))
        .find_map(matching)
        .ok_or(NO_MATCH)
}

/// Gives each missing part the value that makes the date the nearest one to come.
unsafe fn complete(mut date: tm) -> Result<tm, c_int> {
    // SAFETY: zero is valid for every field.
    let mut now: tm = zeroed();
    localtime_r(&libc::time(null_mut()), &mut now);
    let or = |given, default| if given == MISSING { default } else { given };
    let is_timed = [date.tm_hour, date.tm_min, date.tm_sec] != [MISSING; 3];
    let default = if is_timed {
        [0; 3]
    } else {
        [now.tm_hour, now.tm_min, now.tm_sec]
    };
    date.tm_hour = or(date.tm_hour, default[0]);
    (date.tm_min, date.tm_sec) = (or(date.tm_min, default[1]), or(date.tm_sec, default[2]));

    let (given_day, is_month_only) = (
        date.tm_mday,
        date.tm_mon != MISSING && date.tm_mday == MISSING,
    );
    let has_passed = is_month_only && date.tm_mon < now.tm_mon;
    date.tm_year = or(date.tm_year, now.tm_year + c_int::from(has_passed));
    date.tm_mon = or(date.tm_mon, now.tm_mon);
    if given_day == MISSING {
        let mut start = now;
        if is_month_only {
            start = tm { tm_mday: 1, ..date };
            mktime(&mut start);
        }
        date.tm_mday = start.tm_mday
            + match date.tm_wday {
                MISSING => (!is_month_only && date.tm_hour < now.tm_hour).into(),
                weekday => (weekday - start.tm_wday).rem_euclid(7),
            };
    }
    let is_valid = mktime(&mut date) != -1 && [MISSING, date.tm_mday].contains(&given_day);
    if is_valid {
        Ok(date)
    } else {
        Err(NO_SUCH_DATE)
    }
}

unsafe extern "C" fn getdate_r(text: *const c_char, to: *mut tm) -> c_int {
    let date = read(bytes(text)).and_then(|date| complete(date));
    date.map(|date| to.write(date)).err().unwrap_or(0)
}

unsafe extern "C" fn getdate(text: *const c_char) -> *mut tm {
    unsafe extern "C" {
        static mut getdate_err: c_int;
    }
    // SAFETY: callers of this function must not race, as in glibc. The same holds for the variable.
    static mut SHARED: MaybeUninit<tm> = MaybeUninit::uninit();
    let date = (&raw mut SHARED).cast();
    match getdate_r(text, date) {
        0 => return date,
        error => getdate_err = error,
    }
    null_mut()
}

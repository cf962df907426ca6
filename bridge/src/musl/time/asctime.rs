//! `asctime` and `ctime`. musl's crash on a year after 9999, which a file's date may well be.

use core::ffi::{c_char, c_int};
use core::ptr::null_mut;

use libc::tm;

use crate::errno::fail;

exports! { asctime asctime_r ctime ctime_r }

unsafe fn print(time: Option<&tm>, to: *mut c_char, size: usize) -> *mut c_char {
    let Some(time) = time else {
        return fail(libc::EINVAL, null_mut());
    };
    let Some(year) = time.tm_year.checked_add(1900) else {
        return fail(libc::EOVERFLOW, null_mut());
    };
    let name = |first: libc::nl_item, count: c_int, index: c_int| match (0..count).contains(&index)
    {
        true => libc::nl_langinfo(first + index).cast_const(),
        false => c"???".as_ptr(),
    };
    let len = libc::snprintf(
        to,
        size,
        c"%.3s %.3s%3d %.2d:%.2d:%.2d %d\n".as_ptr(),
        name(libc::ABDAY_1, 7, time.tm_wday),
        name(libc::ABMON_1, 12, time.tm_mon),
        time.tm_mday,
        time.tm_hour,
        time.tm_min,
        time.tm_sec,
        year,
    );
    if (len as usize) < size {
        to
    } else {
        fail(libc::EOVERFLOW, null_mut())
    }
}

unsafe extern "C" fn asctime(time: Option<&tm>) -> *mut c_char {
    const ANY_TIME: usize = 80;
    // SAFETY: only its address is taken, and callers of this function must not race, as in glibc.
    static mut TEXT: [c_char; ANY_TIME] = [0; ANY_TIME];
    print(time, (&raw mut TEXT).cast(), ANY_TIME)
}

/// The caller's buffer need only hold a year of four digits.
unsafe extern "C" fn asctime_r(time: Option<&tm>, to: *mut c_char) -> *mut c_char {
    print(time, to, 26)
}

unsafe extern "C" fn ctime(seconds: &i64) -> *mut c_char {
    asctime(super::convert::localtime(seconds).as_ref())
}

unsafe extern "C" fn ctime_r(seconds: &i64, to: *mut c_char) -> *mut c_char {
    let mut time = core::mem::MaybeUninit::uninit();
    asctime_r(
        super::convert::localtime_r(seconds, time.as_mut_ptr()).as_ref(),
        to,
    )
}

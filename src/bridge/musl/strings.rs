//! GNU's string functions, and standard ones that musl defines otherwise.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;

use libc::wchar_t;

use super::variadic::VaList;
use crate::bridge::util::bytes;

exports! {
    strerror_r basename rawmemchr wmempcpy wcschrnul memfrob rpmatch qsort qsort_r
    strfromd strfromf strfroml
}

/// GNU's returns the message, and uses the buffer only for an unknown code.
unsafe extern "C" fn strerror_r(code: c_int, buffer: *mut c_char, size: usize) -> *mut c_char {
    let message = libc::strerror(code);
    if code == 0 {
        return c"Success".as_ptr().cast_mut();
    }
    if message != libc::strerror(-1) {
        return message;
    }
    libc::snprintf(buffer, size, c"Unknown error %d".as_ptr(), code);
    buffer
}

/// GNU's never writes to the path, so a trailing slash gives an empty name.
unsafe extern "C" fn basename(path: *const c_char) -> *const c_char {
    path.add(
        bytes(path)
            .iter()
            .rposition(|&byte| byte == b'/')
            .map_or(0, |slash| slash + 1),
    )
}

unsafe extern "C" fn rawmemchr(memory: *const c_void, byte: c_int) -> *mut c_void {
    libc::memchr(memory, byte, isize::MAX as usize)
}

pub(super) unsafe extern "C" fn wmempcpy(
    to: *mut wchar_t,
    from: *const wchar_t,
    count: usize,
) -> *mut wchar_t {
    libc::memcpy(to.cast(), from.cast(), count * size_of::<wchar_t>());
    to.add(count)
}

unsafe extern "C" fn wcschrnul(mut text: *const wchar_t, wanted: wchar_t) -> *const wchar_t {
    while *text != 0 && *text != wanted {
        text = text.add(1);
    }
    text
}

unsafe extern "C" fn memfrob(memory: *mut u8, len: usize) -> *mut u8 {
    (0..len).for_each(|index| *memory.add(index) ^= 42);
    memory
}

unsafe extern "C" fn rpmatch(answer: *const u8) -> c_int {
    match *answer {
        b'y' | b'Y' => 1,
        b'n' | b'N' => 0,
        _ => -1,
    }
}

pub(super) type Compare = unsafe extern "C-unwind" fn(*const u8, *const u8, *mut c_void) -> c_int;

/// A merge sort, as in glibc: callers have come to rely on equal elements keeping their order, and
/// C++ may throw from `compare`.
pub(super) unsafe extern "C-unwind" fn qsort_r(
    base: *mut u8,
    count: usize,
    size: usize,
    compare: Compare,
    extra: *mut c_void,
) {
    unsafe fn merge(
        base: *mut u8,
        count: usize,
        size: usize,
        spare: *mut u8,
        in_order: &impl Fn(*const u8, *const u8) -> bool,
    ) {
        if count < 2 {
            return;
        }
        let (middle, end) = (base.add(count / 2 * size), base.add(count * size));
        merge(base, count / 2, size, spare, in_order);
        merge(middle, count - count / 2, size, spare, in_order);
        // Elements are compared where they lie in the array, as the standard requires.
        let (mut left, mut right, mut merged) = (base, middle, 0);
        while left < middle && right < end {
            let next = if in_order(left, right) {
                &mut left
            } else {
                &mut right
            };
            spare.add(merged).copy_from_nonoverlapping(*next, size);
            (*next, merged) = (next.add(size), merged + size);
        }
        base.add(merged)
            .copy_from(left, middle.offset_from_unsigned(left));
        base.copy_from_nonoverlapping(spare, merged);
    }
    unsafe extern "C" {
        #[link_name = "qsort_r"]
        fn in_place(base: *mut u8, count: usize, size: usize, compare: Compare, extra: *mut c_void);
    }
    let mut small = core::mem::MaybeUninit::<[u8; 1024]>::uninit();
    let mut large = Vec::<u8>::new();
    let spare = match count * size {
        0 => return,
        1..=1024 => small.as_mut_ptr().cast(),
        bytes if large.try_reserve_exact(bytes).is_ok() => large.as_mut_ptr(),
        _ => return in_place(base, count, size, compare, extra),
    };
    merge(base, count, size, spare, &|left, right| {
        compare(left, right, extra) <= 0
    });
}

/// A comparison of two arguments ignores the third.
unsafe extern "C-unwind" fn qsort(base: *mut u8, count: usize, size: usize, compare: Compare) {
    qsort_r(base, count, size, compare, null_mut());
}

unsafe extern "C" fn strfromd(
    to: *mut c_char,
    size: usize,
    format: *const c_char,
    value: f64,
) -> c_int {
    libc::snprintf(to, size, format, value)
}

unsafe extern "C" fn strfromf(
    to: *mut c_char,
    size: usize,
    format: *const c_char,
    value: f32,
) -> c_int {
    strfromd(to, size, format, value.into())
}

// A `long double` is passed as a variable argument would be.
variadic!(strfroml(3) => print_long_double);

unsafe extern "C" fn print_long_double(
    to: *mut c_char,
    size: usize,
    format: *const c_char,
    list: &mut VaList,
) -> c_int {
    let (start, letter) = bytes(format).split_at(bytes(format).len().saturating_sub(1));
    super::native_printf::vsnprintf(
        to,
        size,
        [start, b"L", letter, b"\0"].concat().as_ptr().cast(),
        list,
    )
}

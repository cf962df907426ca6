//! The `printf` family: narrow and wide, plain and fortified.

use core::ffi::{c_char, c_int};
use core::mem::MaybeUninit;
use core::ptr::null_mut;

use libc::FILE;

use super::c;
use super::native_printf::Format;
use super::printf_hooks::print;
use super::stdio::{Orientation, Stream};
use super::unit::Unit;
use super::variadic::VaList;
use crate::abort::fits;
use crate::errno::fail;

exports! {
    printf fprintf dprintf sprintf snprintf asprintf wprintf fwprintf swprintf syslog
    vprintf vfprintf vdprintf vsprintf vsnprintf vasprintf vwprintf vfwprintf vswprintf vsyslog
    __printf_chk __fprintf_chk __dprintf_chk __sprintf_chk __snprintf_chk __asprintf_chk
    __vprintf_chk __vfprintf_chk __vdprintf_chk __vsprintf_chk __vsnprintf_chk __vasprintf_chk
    __wprintf_chk __fwprintf_chk __swprintf_chk __vwprintf_chk __vfwprintf_chk __vswprintf_chk
    __syslog_chk __vsyslog_chk
}

type WideFormat = *const u32;

/// Prints for `send`, which has no buffer, in few pieces, so that a line stays whole.
unsafe fn print_gathered(
    flag: c_int,
    format: Format,
    list: &mut VaList,
    mut send: impl FnMut(&[u8]) -> bool,
) -> c_int {
    const SIZE: usize = 2048;
    let mut room = MaybeUninit::<[u8; SIZE]>::uninit();
    let (start, mut len) = (room.as_mut_ptr().cast::<u8>(), 0);
    let written = print(flag, format.cast(), list, &mut |text: &[u8]| {
        if text.len() > SIZE - len {
            let gathered = core::slice::from_raw_parts(start, core::mem::take(&mut len));
            let is_sent = send(gathered);
            if !is_sent || text.len() > SIZE {
                return is_sent && send(text);
            }
        }
        start.add(len).copy_from(text.as_ptr(), text.len());
        len += text.len();
        true
    });
    if send(core::slice::from_raw_parts(start, len)) {
        written
    } else {
        -1
    }
}

/// Prints to a stream of either orientation, which the caller has locked.
unsafe fn print_to(stream: &Stream, flag: c_int, format: Format, list: &mut VaList) -> c_int {
    let mut put = |text: &[u8]| stream.put(text) == text.len();
    match stream.is_unbuffered() {
        true => print_gathered(flag, format, list, put),
        false => print(flag, format.cast(), list, &mut put),
    }
}

/// For libc's own reports, which reach a wide stream too and leave a new one undecided.
pub(super) unsafe fn report(stream: &Stream, format: Format, list: &mut VaList) -> c_int {
    stream.locked(|| print_to(stream, 0, format, list))
}

unsafe extern "C-unwind" fn __vfprintf_chk(
    stream: *mut FILE,
    flag: c_int,
    format: Format,
    list: &mut VaList,
) -> c_int {
    let stream = Stream::of(stream);
    stream.locked(
        || match stream.orient(Orientation::Narrow) && stream.is_writable() {
            true => print_to(stream, flag, format, list),
            false => -1,
        },
    )
}

unsafe extern "C-unwind" fn __vfwprintf_chk(
    stream: *mut FILE,
    flag: c_int,
    format: WideFormat,
    list: &mut VaList,
) -> c_int {
    let stream = Stream::of(stream);
    stream.locked(
        || match stream.orient(Orientation::Wide) && stream.is_writable() {
            true => print(flag, format, list, &mut |text| stream.put_wide(text)),
            false => -1,
        },
    )
}

unsafe extern "C-unwind" fn __vasprintf_chk(
    to: &mut *mut c_char,
    flag: c_int,
    format: Format,
    list: &mut VaList,
) -> c_int {
    let (mut text, mut len, mut capacity) = (null_mut::<u8>(), 0, 0);
    let mut append = |more: &[u8]| {
        if more.len() >= capacity - len {
            capacity = (len + more.len() + 1).next_power_of_two().max(64);
            match libc::realloc(text.cast(), capacity).cast::<u8>() {
                grown if grown.is_null() => return false,
                grown => text = grown,
            }
        }
        text.add(len).copy_from(more.as_ptr(), more.len());
        len += more.len();
        true
    };
    let written = print(flag, format.cast(), list, &mut append);
    if written < 0 || !append(b"") {
        libc::free(text.cast());
        return -1;
    }
    *text.add(len) = 0;
    *to = text.cast();
    written
}

/// Formats into the heap and lends the text, which may hold zeros, to `deliver`.
pub(super) unsafe fn with_text(
    flag: c_int,
    format: Format,
    list: &mut VaList,
    deliver: impl FnOnce(&[u8]) -> bool,
) -> c_int {
    let mut text = null_mut();
    let len = __vasprintf_chk(&mut text, flag, format, list);
    if len < 0 {
        return len;
    }
    // SAFETY: `vasprintf` has allocated `len` bytes there.
    let delivered = deliver(core::slice::from_raw_parts(text.cast(), len as usize));
    libc::free(text.cast());
    if delivered { len } else { -1 }
}

unsafe extern "C-unwind" fn __vdprintf_chk(
    fd: c_int,
    flag: c_int,
    format: Format,
    list: &mut VaList,
) -> c_int {
    print_gathered(flag, format, list, |mut text| {
        while !text.is_empty() {
            match point!(write(fd, text.as_ptr(), text.len())) {
                ..=0 => return false,
                count => text = &text[count as usize..],
            }
        }
        true
    })
}

/// Stores what fits with a terminator. That comes last: code such as `sprintf(text, "%s, more",
/// text)` is undefined, yet so common that glibc keeps it working.
unsafe fn print_into<U: Unit>(
    to: *mut U,
    size: usize,
    flag: c_int,
    format: *const U,
    list: &mut VaList,
) -> c_int {
    let mut len = 0;
    let written = print(flag, format, list, &mut |text: &[U]| {
        let count = text.len().min(size.saturating_sub(1) - len);
        let start = to.wrapping_add(len).cast();
        libc::memmove(start, text.as_ptr().cast(), count * size_of::<U>());
        len += count;
        true
    });
    if size != 0 {
        *to.add(len) = 0.into();
    }
    written
}

unsafe extern "C-unwind" fn __vsnprintf_chk(
    to: *mut c_char,
    size: usize,
    flag: c_int,
    room: usize,
    format: Format,
    list: &mut VaList,
) -> c_int {
    fits(size, room);
    // Only `sprintf` lets a buffer be its own argument.
    libc::memset(to.cast(), 0, size.min(1));
    print_into(to.cast::<u8>(), size, flag, format.cast(), list)
}

unsafe extern "C-unwind" fn __vsprintf_chk(
    to: *mut c_char,
    flag: c_int,
    room: usize,
    format: Format,
    list: &mut VaList,
) -> c_int {
    let len = __vsnprintf_chk(to, room, flag, room, format, list);
    fits(len.max(0) as usize + 1, room);
    len
}

unsafe extern "C-unwind" fn __vswprintf_chk(
    to: *mut u32,
    size: usize,
    flag: c_int,
    room: usize,
    format: WideFormat,
    list: &mut VaList,
) -> c_int {
    fits(size, room);
    match print_into(to, size, flag, format, list) {
        len if len >= 0 && len as usize >= size => fail(libc::E2BIG, -1),
        len => len,
    }
}

unsafe extern "C-unwind" fn __vsyslog_chk(
    priority: c_int,
    flag: c_int,
    format: Format,
    list: &mut VaList,
) {
    with_text(flag, format, list, |text| {
        libc::syslog(priority, c"%s".as_ptr(), text.as_ptr());
        true
    });
}

/// Defines functions that take a list as calls of more general ones.
macro_rules! forward {
    ($($name:ident($($parameter:ident: $type:ty),*) = $target:ident($($argument:expr),*);)*) => {$(
        pub(super) unsafe extern "C-unwind" fn $name(
            $($parameter: $type,)*
            list: &mut VaList,
        ) -> c_int {
            $target($($argument,)* list)
        }
    )*};
}

forward! {
    vprintf(format: Format) = __vfprintf_chk(c::stdout, 0, format);
    vfprintf(stream: *mut FILE, format: Format) = __vfprintf_chk(stream, 0, format);
    vdprintf(fd: c_int, format: Format) = __vdprintf_chk(fd, 0, format);
    vsprintf(to: *mut c_char, format: Format) = print_into(to.cast::<u8>(), usize::MAX, 0, format.cast());
    vsnprintf(to: *mut c_char, size: usize, format: Format) = __vsnprintf_chk(to, size, 0, size, format);
    vasprintf(to: &mut *mut c_char, format: Format) = __vasprintf_chk(to, 0, format);
    vwprintf(format: WideFormat) = __vfwprintf_chk(c::stdout, 0, format);
    vfwprintf(stream: *mut FILE, format: WideFormat) = __vfwprintf_chk(stream, 0, format);
    vswprintf(to: *mut u32, size: usize, format: WideFormat) = __vswprintf_chk(to, size, 0, size, format);
    __vprintf_chk(flag: c_int, format: Format) = __vfprintf_chk(c::stdout, flag, format);
    __vwprintf_chk(flag: c_int, format: WideFormat) = __vfwprintf_chk(c::stdout, flag, format);
}

unsafe extern "C-unwind" fn vsyslog(priority: c_int, format: Format, list: &mut VaList) {
    __vsyslog_chk(priority, 0, format, list);
}

variadic!(printf(1) => vprintf);
variadic!(fprintf(2) => vfprintf);
variadic!(dprintf(2) => vdprintf);
variadic!(sprintf(2) => vsprintf);
variadic!(snprintf(3) => vsnprintf);
variadic!(asprintf(2) => vasprintf);
variadic!(wprintf(1) => vwprintf);
variadic!(fwprintf(2) => vfwprintf);
variadic!(swprintf(3) => vswprintf);
variadic!(syslog(2) => vsyslog);
variadic!(__printf_chk(2) => __vprintf_chk);
variadic!(__fprintf_chk(3) => __vfprintf_chk);
variadic!(__dprintf_chk(3) => __vdprintf_chk);
variadic!(__sprintf_chk(4) => __vsprintf_chk);
variadic!(__snprintf_chk(5) => __vsnprintf_chk);
variadic!(__asprintf_chk(3) => __vasprintf_chk);
variadic!(__wprintf_chk(2) => __vwprintf_chk);
variadic!(__fwprintf_chk(3) => __vfwprintf_chk);
variadic!(__swprintf_chk(5) => __vswprintf_chk);
variadic!(__syslog_chk(3) => __vsyslog_chk);

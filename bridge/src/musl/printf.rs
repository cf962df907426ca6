//! The `printf` family, plain and fortified. A format that musl understands goes straight to musl.

use core::ffi::{c_char, c_int};
use core::ptr::null_mut;

use libc::{FILE, wchar_t};

use super::native_printf::{self as musl, Format};
use super::printf_syntax::Pieces;
use super::variadic::VaList;
use super::{c, printf_hooks};
use crate::abort::{fatal, fits};
use crate::c_text::{bytes, wide};

exports! {
    printf fprintf dprintf sprintf snprintf asprintf
    vprintf vfprintf vdprintf vsprintf vsnprintf vasprintf
    __printf_chk __fprintf_chk __dprintf_chk __sprintf_chk __snprintf_chk __asprintf_chk
    __vprintf_chk __vfprintf_chk __vdprintf_chk __vsprintf_chk __vsnprintf_chk __vasprintf_chk
    __wprintf_chk __fwprintf_chk __swprintf_chk __vwprintf_chk __vfwprintf_chk __vswprintf_chk
    __syslog_chk __vsyslog_chk
}

/// At `_FORTIFY_SOURCE=2`, which sets `flag`, `%n` is allowed only in a read-only format.
fn refuse_writable(format: usize) {
    if super::maps::mapping_of(format).is_some_and(|mapping| mapping.writable) {
        fatal("*** %n in writable segment detected ***\n")
    }
}

/// Makes the checks that `flag` asks for, and says whether musl can print the format.
unsafe fn suits_musl(flag: c_int, format: Format) -> bool {
    let mut suits = true;
    for spec in Pieces(bytes(format)).filter_map(|(_, spec)| spec) {
        if flag > 0 && spec.info.conversion == b'n'.into() {
            refuse_writable(format.addr());
        }
        suits &= printf_hooks::suits_musl(&spec);
    }
    suits
}

unsafe fn check_wide(flag: c_int, format: *const wchar_t) {
    let wide = wide(format);
    if flag > 0 && wide.contains(&b'n'.into()) {
        let narrow: alloc::vec::Vec<u8> = wide.iter().map(|&unit| unit.min(0x7f) as u8).collect();
        if Pieces(&narrow)
            .filter_map(|(_, spec)| spec)
            .any(|it| it.info.conversion == b'n'.into())
        {
            refuse_writable(format.addr());
        }
    }
}

unsafe extern "C" fn __vfprintf_chk(
    stream: *mut FILE,
    flag: c_int,
    format: Format,
    list: &mut VaList,
) -> c_int {
    if suits_musl(flag, format) {
        return musl::vfprintf(stream, format, list);
    }
    c::flockfile(stream);
    let written = printf_hooks::print(stream, bytes(format), list);
    c::funlockfile(stream);
    written
}

unsafe extern "C" fn __vasprintf_chk(
    to: &mut *mut c_char,
    flag: c_int,
    format: Format,
    list: &mut VaList,
) -> c_int {
    if suits_musl(flag, format) {
        return musl::vasprintf(to, format, list);
    }
    let (mut text, mut len) = (null_mut(), 0);
    let stream = libc::open_memstream(&raw mut text, &raw mut len);
    if stream.is_null() {
        return -1;
    }
    let written = printf_hooks::print(stream, bytes(format), list);
    if libc::fclose(stream) != 0 || written < 0 {
        libc::free(text.cast());
        return -1;
    }
    *to = text;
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

unsafe extern "C" fn __vdprintf_chk(
    fd: c_int,
    flag: c_int,
    format: Format,
    list: &mut VaList,
) -> c_int {
    if suits_musl(flag, format) {
        return musl::vdprintf(fd, format, list);
    }
    with_text(0, format, list, |text| {
        // SAFETY: the descriptor is only borrowed, since the file is never dropped.
        let file = core::mem::ManuallyDrop::new(std::os::fd::FromRawFd::from_raw_fd(fd));
        std::io::Write::write_all(&mut &*file as &mut &std::fs::File, text).is_ok()
    })
}

unsafe extern "C" fn __vsnprintf_chk(
    to: *mut c_char,
    size: usize,
    flag: c_int,
    room: usize,
    format: Format,
    list: &mut VaList,
) -> c_int {
    fits(size, room);
    // musl refuses a size that no result could fill.
    let size = size.min(c_int::MAX as usize);
    if suits_musl(flag, format) {
        return musl::vsnprintf(to, size, format, list);
    }
    with_text(0, format, list, |text| {
        if let Some(len) = size.checked_sub(1).map(|most| most.min(text.len())) {
            to.copy_from(text.as_ptr().cast(), len);
            *to.add(len) = 0;
        }
        true
    })
}

unsafe extern "C" fn __vsprintf_chk(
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

unsafe extern "C" fn __vprintf_chk(flag: c_int, format: Format, list: &mut VaList) -> c_int {
    __vfprintf_chk(c::stdout, flag, format, list)
}

unsafe extern "C" fn __vsyslog_chk(
    priority: c_int,
    flag: c_int,
    format: Format,
    list: &mut VaList,
) {
    if suits_musl(flag, format) {
        return musl::vsyslog(priority, format, list);
    }
    with_text(0, format, list, |text| {
        libc::syslog(
            priority,
            c"%.*s".as_ptr(),
            text.len() as c_int,
            text.as_ptr(),
        );
        true
    });
}

unsafe extern "C" fn __vfwprintf_chk(
    stream: *mut FILE,
    flag: c_int,
    format: *const wchar_t,
    list: &mut VaList,
) -> c_int {
    check_wide(flag, format);
    musl::vfwprintf(stream, format, list)
}

unsafe extern "C" fn __vwprintf_chk(
    flag: c_int,
    format: *const wchar_t,
    list: &mut VaList,
) -> c_int {
    __vfwprintf_chk(c::stdout, flag, format, list)
}

unsafe extern "C" fn __vswprintf_chk(
    to: *mut wchar_t,
    size: usize,
    flag: c_int,
    room: usize,
    format: *const wchar_t,
    list: &mut VaList,
) -> c_int {
    fits(size, room);
    check_wide(flag, format);
    musl::vswprintf(to, size, format, list)
}

unsafe extern "C" fn vprintf(format: Format, list: &mut VaList) -> c_int {
    __vprintf_chk(0, format, list)
}

pub(super) unsafe extern "C" fn vfprintf(
    stream: *mut FILE,
    format: Format,
    list: &mut VaList,
) -> c_int {
    __vfprintf_chk(stream, 0, format, list)
}

unsafe extern "C" fn vdprintf(fd: c_int, format: Format, list: &mut VaList) -> c_int {
    __vdprintf_chk(fd, 0, format, list)
}

/// Formats elsewhere first. Code such as `sprintf(text, "%s, more", text)` is undefined, yet so
/// common that glibc keeps it working, and musl would begin by emptying `text`.
unsafe extern "C" fn vsprintf(to: *mut c_char, format: Format, list: &mut VaList) -> c_int {
    const SHORT: usize = 512;
    let deliver = |text: &[u8]| {
        to.copy_from(text.as_ptr().cast(), text.len());
        *to.add(text.len()) = 0;
        true
    };
    // Short text needs no heap, which a signal handler cannot use.
    let mut short = [0u8; SHORT];
    let len = vsnprintf(short.as_mut_ptr().cast(), SHORT, format, &mut list.clone());
    match usize::try_from(len) {
        Ok(SHORT..) => return with_text(0, format, list, deliver),
        len => deliver(&short[..len.unwrap_or(0)]),
    };
    len
}

unsafe extern "C" fn vsnprintf(
    to: *mut c_char,
    size: usize,
    format: Format,
    list: &mut VaList,
) -> c_int {
    __vsnprintf_chk(to, size, 0, size, format, list)
}

unsafe extern "C" fn vasprintf(to: &mut *mut c_char, format: Format, list: &mut VaList) -> c_int {
    __vasprintf_chk(to, 0, format, list)
}

variadic!(printf(1) => vprintf);
variadic!(fprintf(2) => vfprintf);
variadic!(dprintf(2) => vdprintf);
variadic!(sprintf(2) => vsprintf);
variadic!(snprintf(3) => vsnprintf);
variadic!(asprintf(2) => vasprintf);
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

//! GNU's error reporters: `error`, and failed assertions.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_uint};
use std::sync::Mutex;

use libc::{FILE, fprintf};

use super::native_printf::Format;
use super::printf::vfprintf;
use super::variadic::VaList;
use super::{c, lock};
use crate::c_text::bytes;

exports! {
    error error_at_line __assert __assert_perror_fail;
    error_message_count error_one_per_line error_print_progname
}

// SAFETY: these are C's own variables, which loaded code reads and writes as it does glibc's. They
// are only ever copied here, and the count changes under `stderr`'s lock.
static mut error_message_count: c_uint = 0;
static mut error_one_per_line: c_int = 0;
static mut error_print_progname: Option<unsafe extern "C" fn()> = None;

variadic!(error(3) => report);
variadic!(error_at_line(5) => report_at_line);

unsafe fn end_line(stream: *mut FILE, code: c_int) {
    if code != 0 {
        fprintf(stream, c": %s".as_ptr(), libc::strerror(code));
    }
    libc::fputc(b'\n'.into(), stream);
}

/// Writes the program's name, then what `place` writes, then the message.
unsafe fn report_with(
    status: c_int,
    code: c_int,
    name: Format,
    place: impl FnOnce(),
    format: Format,
    list: &mut VaList,
) {
    libc::fflush(c::stdout);
    c::flockfile(c::stderr);
    match error_print_progname {
        Some(print) => print(),
        None => _ = fprintf(c::stderr, name, c::program_invocation_name),
    }
    place();
    vfprintf(c::stderr, format, list);
    error_message_count = error_message_count.wrapping_add(1);
    end_line(c::stderr, code);
    libc::fflush(c::stderr);
    c::funlockfile(c::stderr);
    if status != 0 {
        libc::exit(status)
    }
}

unsafe extern "C" fn report(status: c_int, code: c_int, format: Format, list: &mut VaList) {
    report_with(status, code, c"%s: ".as_ptr(), || (), format, list);
}

unsafe extern "C" fn report_at_line(
    status: c_int,
    code: c_int,
    file: *const c_char,
    line: c_uint,
    format: Format,
    list: &mut VaList,
) {
    static LAST: Mutex<(Option<Vec<u8>>, c_uint)> = Mutex::new((None, 0));
    if error_one_per_line != 0 {
        let place = ((!file.is_null()).then(|| bytes(file).to_vec()), line);
        if core::mem::replace(&mut *lock(&LAST), place.clone()) == place {
            return;
        }
    }
    let place = if file.is_null() { c" " } else { c"%s:%u: " };
    let place = || _ = fprintf(c::stderr, place.as_ptr(), file, line);
    report_with(status, code, c"%s:".as_ptr(), place, format, list);
}

unsafe extern "C" fn __assert(condition: *const c_char, file: *const c_char, line: c_int) -> ! {
    let format = c"%s: %s:%d: Assertion `%s' failed.\n".as_ptr();
    fprintf(
        c::stderr,
        format,
        c::program_invocation_short_name,
        file,
        line,
        condition,
    );
    libc::abort()
}

unsafe extern "C" fn __assert_perror_fail(
    code: c_int,
    file: *const c_char,
    line: c_uint,
    function: *const c_char,
) -> ! {
    let format = c"%s: %s:%u: %s: Unexpected error: %s.\n".as_ptr();
    fprintf(
        c::stderr,
        format,
        c::program_invocation_short_name,
        file,
        line,
        function,
        libc::strerror(code),
    );
    libc::abort()
}

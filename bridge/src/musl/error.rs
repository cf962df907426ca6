//! GNU's error reporters: `error`, failed assertions, and the two that `argp` parsers call.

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
    error error_at_line argp_error argp_failure __assert __assert_perror_fail;
    error_message_count error_one_per_line error_print_progname argp_err_exit_status
}

// SAFETY: these are C's own variables, which loaded code reads and writes as it does glibc's. They
// are only ever copied here, and the count changes under `stderr`'s lock.
static mut error_message_count: c_uint = 0;
static mut error_one_per_line: c_int = 0;
static mut error_print_progname: Option<unsafe extern "C" fn()> = None;
static mut argp_err_exit_status: c_int = 64;

variadic!(error(3) => report);
variadic!(error_at_line(5) => report_at_line);
variadic!(argp_error(2) => report_usage);
variadic!(argp_failure(4) => report_failure);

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

/// `struct argp_state`, as far as the reporters read it.
#[repr(C)]
struct State {
    _parser: [c_int; 7],
    flags: c_uint,
    _progress: [usize; 4],
    name: *const c_char,
    errors: *mut FILE,
}

/// Writes a line as the parser's flags ask, follows it with `advice`, and exits if they allow.
unsafe fn report_for_parser(
    state: Option<&State>,
    status: Option<c_int>,
    code: c_int,
    advice: Format,
    format: Format,
    list: &mut VaList,
) {
    const NO_ERRORS: c_uint = 2;
    const NO_EXIT: c_uint = 0x20;
    let (flags, name, stream) = match state {
        Some(state) => (state.flags, state.name, state.errors),
        None => (0, c::program_invocation_short_name, c::stderr),
    };
    if flags & NO_ERRORS != 0 || stream.is_null() {
        return;
    }
    c::flockfile(stream);
    libc::fputs(name, stream);
    if !format.is_null() {
        libc::fputs(c": ".as_ptr(), stream);
        vfprintf(stream, format, list);
    }
    end_line(stream, code);
    fprintf(stream, advice, name, name);
    c::funlockfile(stream);
    if let Some(status) = status.filter(|_| flags & NO_EXIT == 0) {
        libc::exit(status)
    }
}

unsafe extern "C" fn report_usage(state: Option<&State>, format: Format, list: &mut VaList) {
    let advice = c"Try `%s --help' or `%s --usage' for more information.\n".as_ptr();
    report_for_parser(state, Some(argp_err_exit_status), 0, advice, format, list);
}

unsafe extern "C" fn report_failure(
    state: Option<&State>,
    status: c_int,
    code: c_int,
    format: Format,
    list: &mut VaList,
) {
    report_for_parser(
        state,
        (status != 0).then_some(status),
        code,
        c"".as_ptr(),
        format,
        list,
    );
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

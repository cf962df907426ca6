//! GNU's error reporters: `error`, and failed assertions.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_uint};
use std::sync::Mutex;

use super::cancel::uncancellable;
use super::messages::{__assert_fail, complain, give_up, strerror};
use super::native_printf::Format;
use super::stdio::Stream;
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

/// Writes the program's name and `separator`, then `place`, then the message.
unsafe fn report_with(
    status: c_int,
    code: c_int,
    (separator, place): (&[u8], &[u8]),
    format: Format,
    list: &mut VaList,
) {
    let write = || {
        match error_print_progname {
            Some(print) => print(),
            None => complain(&[bytes(c::program_invocation_name), separator]),
        }
        complain(&[place]);
        super::printf::report(Stream::errors(), format, list);
        error_message_count = error_message_count.wrapping_add(1);
        match code {
            0 => complain(&[b"\n"]),
            _ => complain(&[b": ", bytes(strerror(code)), b"\n"]),
        }
        libc::fflush(c::stderr);
    };
    uncancellable(|| {
        libc::fflush(c::stdout);
        Stream::errors().locked(write);
        if status != 0 {
            super::exit::exit(status)
        }
    });
}

unsafe extern "C" fn report(status: c_int, code: c_int, format: Format, list: &mut VaList) {
    report_with(status, code, (b": ", b""), format, list);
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
    let place = match file.is_null() {
        true => b" ".to_vec(),
        false => [bytes(file), alloc::format!(":{line}: ").as_bytes()].concat(),
    };
    report_with(status, code, (b":", &place), format, list);
}

unsafe extern "C" fn __assert(condition: *const c_char, file: *const c_char, line: c_uint) -> ! {
    __assert_fail(condition, file, line, core::ptr::null())
}

unsafe extern "C" fn __assert_perror_fail(
    code: c_int,
    file: *const c_char,
    line: c_uint,
    function: *const c_char,
) -> ! {
    give_up(
        file,
        line,
        function,
        &[b"Unexpected error: ", bytes(strerror(code)), b".\n"],
    )
}

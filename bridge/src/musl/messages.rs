//! Errors and signals in glibc's words, and the functions that report them on standard error.

use core::cell::Cell;
use core::ffi::{CStr, c_char, c_int, c_uint};

use super::c;
use super::message_texts::{ADDRESS_ERRORS, ERRORS, HOST_ERRORS, LOOKUP_STATES, SIGNALS};
use super::native_printf::Format;
use super::stdio::Stream;
use super::variadic::VaList;
use crate::c_text::bytes;
use crate::errno::{errno, set_errno};

exports! {
    strerror strerror_l strerror_r __xpg_strerror_r strsignal gai_strerror hstrerror perror psignal
    herror warn warnx vwarn vwarnx err errx verr verrx __assert_fail __stack_chk_fail
}

fn text_of(texts: &[&'static CStr], number: c_int) -> Option<&'static CStr> {
    texts
        .get(number as usize)
        .copied()
        .filter(|it| !it.is_empty())
}

/// GNU's returns the message, and uses the buffer only for an unknown code.
pub(super) unsafe extern "C" fn strerror_r(
    code: c_int,
    to: *mut c_char,
    size: usize,
) -> *const c_char {
    text_of(ERRORS, code).map_or_else(
        || {
            libc::snprintf(to, size, c"Unknown error %d".as_ptr(), code);
            to.cast_const()
        },
        CStr::as_ptr,
    )
}

unsafe extern "C" fn __xpg_strerror_r(code: c_int, to: *mut c_char, size: usize) -> c_int {
    let Some(text) = text_of(ERRORS, code) else {
        strerror_r(code, to, size);
        return libc::EINVAL;
    };
    let len = libc::snprintf(to, size, c"%s".as_ptr(), text.as_ptr());
    if (len as usize) < size {
        0
    } else {
        libc::ERANGE
    }
}

/// Room for a message with any number in it.
const SIZE: usize = 32;

std::thread_local! {
    static ERROR_TEXT: Cell<[c_char; SIZE]> = const { Cell::new([0; SIZE]) };
    static SIGNAL_TEXT: Cell<[c_char; SIZE]> = const { Cell::new([0; SIZE]) };
}

pub(super) unsafe extern "C" fn strerror(code: c_int) -> *const c_char {
    strerror_r(code, ERROR_TEXT.with(Cell::as_ptr).cast(), SIZE)
}

use strerror as strerror_l;

unsafe extern "C" fn strsignal(signal: c_int) -> *const c_char {
    let (format, number) = match text_of(SIGNALS, signal) {
        Some(text) => return text.as_ptr(),
        None if (libc::SIGRTMIN()..=libc::SIGRTMAX()).contains(&signal) => {
            (c"Real-time signal %d", signal - libc::SIGRTMIN())
        }
        None => (c"Unknown signal %d", signal),
    };
    let to = SIGNAL_TEXT.with(Cell::as_ptr).cast();
    libc::snprintf(to, SIZE, format.as_ptr(), number);
    to
}

extern "C" fn gai_strerror(code: c_int) -> *const c_char {
    let text = text_of(ADDRESS_ERRORS, !code).or(text_of(LOOKUP_STATES, (!code).wrapping_sub(99)));
    text.unwrap_or(c"Unknown error").as_ptr()
}

extern "C" fn hstrerror(code: c_int) -> *const c_char {
    let other = if code < 0 {
        c"Resolver internal error"
    } else {
        c"Unknown resolver error"
    };
    text_of(HOST_ERRORS, code).unwrap_or(other).as_ptr()
}

/// Writes the parts to standard error at once, whatever its orientation.
pub(super) unsafe fn complain(parts: &[&[u8]]) {
    let stream = Stream::errors();
    stream.locked(|| stream.put(&parts.concat()));
}

unsafe fn complain_of(subject: *const c_char, text: *const c_char) {
    match subject.as_ref() {
        None | Some(0) => complain(&[bytes(text), b"\n"]),
        Some(_) => complain(&[bytes(subject), b": ", bytes(text), b"\n"]),
    }
}

unsafe extern "C-unwind" fn perror(subject: *const c_char) {
    complain_of(subject, strerror_r(errno(), [0; SIZE].as_mut_ptr(), SIZE));
}

unsafe extern "C-unwind" fn psignal(signal: c_int, subject: *const c_char) {
    complain_of(subject, strsignal(signal));
}

unsafe extern "C-unwind" fn herror(subject: *const c_char) {
    complain_of(subject, hstrerror(*c::__h_errno_location()));
}

unsafe fn warning(code: Option<c_int>, format: Format, list: &mut VaList) {
    let error = errno();
    Stream::errors().locked(|| {
        complain(&[bytes(c::program_invocation_short_name), b": "]);
        set_errno(error);
        if !format.is_null() {
            super::printf::report(Stream::errors(), format, list);
        }
        let separator: &[u8] = if format.is_null() || code.is_none() {
            b""
        } else {
            b": "
        };
        complain(&[
            separator,
            code.map_or(b"", |code| bytes(strerror(code))),
            b"\n",
        ]);
    });
}

unsafe extern "C-unwind" fn vwarn(format: Format, list: &mut VaList) {
    warning(Some(errno()), format, list);
}

unsafe extern "C-unwind" fn vwarnx(format: Format, list: &mut VaList) {
    warning(None, format, list);
}

unsafe extern "C-unwind" fn verr(status: c_int, format: Format, list: &mut VaList) -> ! {
    vwarn(format, list);
    super::exit::exit(status)
}

unsafe extern "C-unwind" fn verrx(status: c_int, format: Format, list: &mut VaList) -> ! {
    vwarnx(format, list);
    super::exit::exit(status)
}

variadic!(warn(1) => vwarn);
variadic!(warnx(1) => vwarnx);
variadic!(err(2) => verr);
variadic!(errx(2) => verrx);

/// Reports what went wrong at a place in the source, and aborts.
pub(super) unsafe fn give_up(
    file: *const c_char,
    line: c_uint,
    function: *const c_char,
    what: &[&[u8]],
) -> ! {
    let (program, line) = (
        bytes(c::program_invocation_short_name),
        alloc::format!(":{line}: "),
    );
    let function = match function.is_null() {
        true => alloc::vec::Vec::new(),
        false => [bytes(function), b": "].concat(),
    };
    super::cancel::uncancellable(|| {
        complain(&[
            program,
            b": ",
            bytes(file),
            line.as_bytes(),
            &function,
            &what.concat(),
        ]);
        libc::fflush(c::stderr);
        libc::abort()
    })
}

pub(super) unsafe extern "C" fn __assert_fail(
    condition: *const c_char,
    file: *const c_char,
    line: c_uint,
    function: *const c_char,
) -> ! {
    give_up(
        file,
        line,
        function,
        &[b"Assertion `", bytes(condition), b"' failed.\n"],
    )
}

/// musl's crashes without a word.
extern "C" fn __stack_chk_fail() -> ! {
    crate::abort::fatal("*** stack smashing detected ***: terminated\n")
}

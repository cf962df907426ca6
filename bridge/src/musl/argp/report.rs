//! The functions with which a parser prints help or an error, and perhaps ends the program.

use core::ffi::{c_char, c_int, c_uint};

use libc::FILE;

use super::help::Help;
use super::{Argp, NO_ERRS, NO_EXIT, State, Text, argp_err_exit_status};
use crate::musl::c;
use crate::musl::variadic::VaList;

// What to print, and how to end.
pub(super) const USAGE: c_uint = 0x01;
pub(super) const SHORT_USAGE: c_uint = 0x02;
pub(super) const SEE: c_uint = 0x04;
pub(super) const LONG: c_uint = 0x08;
pub(super) const PRE_DOC: c_uint = 0x10;
pub(super) const POST_DOC: c_uint = 0x20;
pub(super) const BUG_ADDRESS: c_uint = 0x40;
const EXIT_ERR: c_uint = 0x100;
pub(super) const EXIT_OK: c_uint = 0x200;
pub(super) const STD_ERR: c_uint = SEE | EXIT_ERR;
pub(super) const STD_HELP: c_uint = SHORT_USAGE | LONG | PRE_DOC | POST_DOC | BUG_ADDRESS | EXIT_OK;

served_functions! {
    fn strerror(code: c_int) -> *const c_char;
    fn vfprintf(stream: *mut FILE, format: *const c_char, list: *mut VaList) -> c_int;
}

/// The flags, the program's name and the stream for errors, of which a null state has defaults.
unsafe fn settings(state: *const State) -> (c_uint, Text, *mut FILE) {
    match state.as_ref() {
        Some(state) => (state.flags, state.name, state.errors),
        None => (0, Text(c::program_invocation_short_name), c::stderr),
    }
}

unsafe fn may_print(state: *const State, stream: *mut FILE) -> bool {
    settings(state).0 & NO_ERRS == 0 && !stream.is_null()
}

unsafe fn write(text: &[u8], stream: *mut FILE) {
    libc::fwrite(text.as_ptr().cast(), 1, text.len(), stream);
}

/// Writes `name: message` as a line, unless the parser is to be silent.
pub(super) unsafe fn complain(state: *const State, stream: *mut FILE, name: Text, message: &[u8]) {
    if may_print(state, stream) {
        write(
            &[name.get().unwrap_or_default(), b": ", message, b"\n"].concat(),
            stream,
        );
    }
}

pub(super) unsafe extern "C-unwind" fn argp_help(
    argp: Option<&Argp>,
    stream: *mut FILE,
    parts: c_uint,
    name: Text,
) {
    if !stream.is_null() {
        write(&Help::new(argp, &[]).compose(parts, name), stream);
    }
}

pub(super) unsafe extern "C-unwind" fn argp_state_help(
    state: *const State,
    stream: *mut FILE,
    parts: c_uint,
) {
    if !may_print(state, stream) {
        return;
    }
    let (flags, name, _) = settings(state);
    let root = state.as_ref().and_then(|state| state.root.as_ref());
    let members = state.as_ref().and_then(|state| state.members.as_ref());
    write(
        &Help::new(root, members.map_or(&[], |it| it)).compose(parts, name),
        stream,
    );
    if flags & NO_EXIT == 0 && parts & (EXIT_ERR | EXIT_OK) != 0 {
        crate::musl::exit::exit(if parts & EXIT_ERR != 0 {
            argp_err_exit_status
        } else {
            0
        })
    }
}

pub(super) unsafe extern "C-unwind" fn argp_usage(state: *const State) {
    argp_state_help(state, c::stderr, SHORT_USAGE | STD_ERR);
}

mod entries {
    variadic!(argp_error(2) => super::error);
    variadic!(argp_failure(4) => super::failure);

    pub(in super::super) const ERROR: unsafe extern "C" fn() = argp_error;
    pub(in super::super) const FAILURE: unsafe extern "C" fn() = argp_failure;
}

pub(super) use entries::{ERROR as argp_error, FAILURE as argp_failure};

unsafe extern "C-unwind" fn error(state: *const State, format: *const c_char, list: &mut VaList) {
    failure(state, 0, 0, format, list);
    argp_state_help(state, settings(state).2, STD_ERR);
}

unsafe extern "C-unwind" fn failure(
    state: *const State,
    status: c_int,
    code: c_int,
    format: *const c_char,
    list: &mut VaList,
) {
    let (flags, name, stream) = settings(state);
    if !may_print(state, stream) {
        return;
    }
    c::flockfile(stream);
    libc::fputs(name.0, stream);
    if !format.is_null() {
        write(b": ", stream);
        vfprintf(stream, format, list);
    }
    if code != 0 {
        libc::fprintf(stream, c": %s".as_ptr(), strerror(code));
    }
    write(b"\n", stream);
    c::funlockfile(stream);
    if status != 0 && flags & NO_EXIT == 0 {
        crate::musl::exit::exit(status)
    }
}

//! GNU's `argp`: parsers of command lines that describe themselves.

mod help;
mod layout;
mod listing;
mod parse;
mod report;
mod scan;

use core::ffi::{c_char, c_int, c_uint, c_void};
use core::ptr::null;

use libc::FILE;

use crate::c_text::bytes;
use parse::argp_parse;
use report::{argp_error, argp_failure, argp_help, argp_state_help, argp_usage};

exports! {
    argp_parse argp_help argp_state_help argp_usage argp_error argp_failure;
    argp_program_version argp_program_version_hook argp_program_bug_address argp_err_exit_status
}

// SAFETY: these are C's own variables, which loaded code reads and writes as it does glibc's. They
// are only ever copied here.
static mut argp_program_version: Text = Text::NONE;
static mut argp_program_version_hook: Option<unsafe extern "C-unwind" fn(*mut FILE, *mut State)> =
    None;
static mut argp_program_bug_address: Text = Text::NONE;
static mut argp_err_exit_status: c_int = 64;

// Flags of `argp_parse`.
const PARSE_ARGV0: c_uint = 0x01;
const NO_ERRS: c_uint = 0x02;
const NO_ARGS: c_uint = 0x04;
const IN_ORDER: c_uint = 0x08;
const NO_HELP: c_uint = 0x10;
const NO_EXIT: c_uint = 0x20;
const LONG_ONLY: c_uint = 0x40;

// Flags of an option.
const ARG_OPTIONAL: c_int = 0x01;
const HIDDEN: c_int = 0x02;
const ALIAS: c_int = 0x04;
const DOC: c_int = 0x08;
const NO_USAGE: c_int = 0x10;

/// A string in the caller's description of its parser, or null.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    const NONE: Text = Text(null());

    fn get(self) -> Option<&'static [u8]> {
        // SAFETY: the description outlives the call of the adapter, which keeps nothing.
        (!self.0.is_null()).then(|| unsafe { bytes(self.0) })
    }

    fn or(self, other: Text) -> Text {
        if self.0.is_null() { other } else { self }
    }
}

/// `struct argp_option`.
#[repr(C)]
struct Choice {
    name: Text,
    key: c_int,
    argument: Text,
    flags: c_int,
    doc: Text,
    group: c_int,
}

impl Choice {
    const END: Choice = Choice {
        name: Text::NONE,
        key: 0,
        argument: Text::NONE,
        flags: 0,
        doc: Text::NONE,
        group: 0,
    };

    fn is_end(&self) -> bool {
        (self.name, self.key, self.doc, self.group) == (Text::NONE, 0, Text::NONE, 0)
    }

    fn has(&self, flag: c_int) -> bool {
        self.flags & flag != 0
    }

    fn letter(&self) -> Option<u8> {
        let letter = u8::try_from(self.key).ok();
        letter.filter(|it| matches!(it, b' '..=b'~') && !self.has(DOC))
    }
}

type Parser = unsafe extern "C-unwind" fn(c_int, *mut c_char, *mut State) -> c_int;

/// `struct argp`.
#[repr(C)]
struct Argp {
    options: *const Choice,
    parser: Option<Parser>,
    operands: Text,
    doc: Text,
    children: *const Child,
    help_filter: Option<unsafe extern "C-unwind" fn(c_int, Text, *mut c_void) -> Text>,
    domain: Text,
}

/// `struct argp_child`.
#[repr(C)]
struct Child {
    argp: *const Argp,
    _flags: c_int,
    header: Text,
    group: c_int,
}

/// The elements of a C array before the one that ends it. A null array is empty.
unsafe fn until_end<'a, T>(first: *const T, is_end: impl Fn(&T) -> bool) -> &'a [T] {
    if first.is_null() {
        return &[];
    }
    let len = (0..)
        .take_while(|&index| !is_end(&*first.add(index)))
        .count();
    core::slice::from_raw_parts(first, len)
}

// An `Argp` is only ever borrowed from an adapter's caller, or built to the same rules.
impl Argp {
    const EMPTY: Argp = Argp {
        options: null(),
        parser: None,
        operands: Text::NONE,
        doc: Text::NONE,
        children: null(),
        help_filter: None,
        domain: Text::NONE,
    };

    /// Each option, followed by its aliases.
    fn options(&self) -> impl Iterator<Item = &[Choice]> {
        // SAFETY: see above.
        unsafe { until_end(self.options, Choice::is_end) }.chunk_by(|_, next| next.has(ALIAS))
    }

    fn children(&self) -> impl Iterator<Item = (&Child, &Argp)> {
        // SAFETY: see above.
        let children = unsafe { until_end(self.children, |child| child.argp.is_null()) };
        // SAFETY: see above.
        children
            .iter()
            .map(|child| (child, unsafe { &*child.argp }))
    }
}

/// `struct argp_state`. Parsers write to it, so it is reached through raw pointers.
#[repr(C)]
struct State {
    root: *const Argp,
    count: c_int,
    words: *mut *mut c_char,
    next: c_int,
    flags: c_uint,
    operands_taken: c_uint,
    /// The index after `--`, once that has been seen.
    quoted: c_int,
    input: *mut c_void,
    child_inputs: *mut *mut c_void,
    hook: *mut c_void,
    name: Text,
    errors: *mut FILE,
    output: *mut FILE,
    members: *const alloc::vec::Vec<parse::Member>,
}

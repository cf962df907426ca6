//! Regular expressions: POSIX's functions here, and GNU's in `gnu`.
//!
//! The two share glibc's `regex_t`, and GNU's need syntaxes and searches that musl's matcher lacks,
//! so both use the one in this folder.

mod compile;
pub(super) mod gnu;
mod program;
mod search;
mod syntax;

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use core::ptr::null_mut;

use crate::c_text::bytes;
use program::{Alphabet, Program};
use search::{Subject, UNSET, search};
use syntax::Error;

exports! { regcomp regexec regerror regfree }

/// `regex_t`, which is `struct re_pattern_buffer`. Its pointers are from `malloc`.
#[repr(C)]
struct Regex {
    program: *mut Program,
    allocated: usize,
    used: usize,
    syntax: u64,
    first_bytes: *mut [u8; 256],
    translation: *mut [u8; 256],
    groups: usize,
    bits: u8,
}

// The bit-fields.
const MAY_BE_EMPTY: u8 = 0x01;
const REGISTERS: u8 = 0x06;
const HAS_FIRST_BYTES: u8 = 0x08;
const NO_GROUPS: u8 = 0x10;
const NOT_LINE_START: u8 = 0x20;
const NOT_LINE_END: u8 = 0x40;
const HAS_LINES: u8 = 0x80;

impl Regex {
    const EMPTY: Regex = Regex {
        program: null_mut(),
        allocated: 0,
        used: 0,
        syntax: 0,
        first_bytes: null_mut(),
        translation: null_mut(),
        groups: 0,
        bits: 0,
    };

    /// A caller may have provided memory for the program.
    unsafe fn compile(&mut self, pattern: &[u8], syntax: u64, bits: u8) -> Result<(), Error> {
        let alphabet = Alphabet::new(syntax & syntax::IGNORE_CASE != 0, self.translation.as_ref());
        let program = compile::compile(pattern, syntax, alphabet)?;
        if self.allocated < size_of::<Program>() {
            let memory = libc::realloc(self.program.cast(), size_of::<Program>());
            if memory.is_null() {
                return Err(Error::Memory);
            }
            (self.program, self.allocated) = (memory.cast(), size_of::<Program>());
        }
        (self.syntax, self.groups, self.bits) = (syntax, program.groups, bits);
        self.used = size_of::<Program>();
        self.program.write(program);
        Ok(())
    }

    /// The bounds of the first match and its groups. `edges` holds the bits for the ends of `text`.
    unsafe fn search(
        &self,
        text: &[u8],
        stop: usize,
        starts: [usize; 2],
        edges: u8,
        is_test: bool,
    ) -> Option<Vec<usize>> {
        let subject = Subject {
            text,
            stop,
            starts_line: edges & NOT_LINE_START == 0,
            ends_line: edges & NOT_LINE_END == 0,
            has_lines: self.bits & HAS_LINES != 0,
            is_test,
        };
        let program = self.program.as_ref().filter(|_| self.used != 0)?;
        search(program, &subject, starts)
    }
}

/// The start and end of a group, as C has them.
fn offsets(bounds: &[usize], group: usize) -> [c_int; 2] {
    match bounds.get(2 * group..2 * group + 2) {
        Some(&[start, end]) if start != UNSET && end != UNSET => [start as c_int, end as c_int],
        _ => [-1, -1],
    }
}

unsafe extern "C" fn regcomp(regex: *mut Regex, pattern: *const c_char, flags: c_int) -> c_int {
    let has = |flag| flags & flag != 0;
    let mut syntax = if has(libc::REG_EXTENDED) {
        syntax::EXTENDED
    } else {
        syntax::BASIC
    };
    let mut bits = if has(libc::REG_NOSUB) { NO_GROUPS } else { 0 };
    if has(libc::REG_ICASE) {
        syntax |= syntax::IGNORE_CASE;
    }
    if has(libc::REG_NEWLINE) {
        syntax = syntax & !syntax::DOT_MATCHES_NEWLINE | syntax::LISTS_SKIP_NEWLINE;
        bits |= HAS_LINES;
    }
    regex.write(Regex::EMPTY);
    match (*regex).compile(bytes(pattern), syntax, bits) {
        Ok(()) => 0,
        // POSIX has one code for both.
        Err(Error::CloseParenthesis) => Error::OpenParenthesis as c_int,
        Err(error) => error as c_int,
    }
}

unsafe extern "C" fn regexec(
    regex: &Regex,
    text: *const c_char,
    count: usize,
    matches: *mut [c_int; 2],
    flags: c_int,
) -> c_int {
    const START_END: c_int = 4;
    if flags & !(libc::REG_NOTBOL | libc::REG_NOTEOL | START_END) != 0 {
        return Error::Pattern as c_int;
    }
    let (start, text) = if flags & START_END != 0 {
        let [start, end] = (*matches).map(|it| it.max(0) as usize);
        (start, core::slice::from_raw_parts(text.cast(), end))
    } else {
        (0, bytes(text))
    };
    let edge = |flag, bit| if flags & flag != 0 { bit } else { 0 };
    let edges = edge(libc::REG_NOTBOL, NOT_LINE_START) | edge(libc::REG_NOTEOL, NOT_LINE_END);
    let count = if regex.bits & NO_GROUPS == 0 {
        count
    } else {
        0
    };
    if start > text.len() {
        return libc::REG_NOMATCH;
    }
    let Some(bounds) = regex.search(text, text.len(), [start, text.len()], edges, count == 0)
    else {
        return libc::REG_NOMATCH;
    };
    (0..count).for_each(|group| *matches.add(group) = offsets(&bounds, group));
    0
}

unsafe extern "C" fn regfree(regex: &mut Regex) {
    if !regex.program.is_null() && regex.used != 0 {
        // SAFETY: only `compile` marks the memory as used, having put a program there.
        regex.program.drop_in_place();
    }
    libc::free(regex.program.cast());
    libc::free(regex.first_bytes.cast());
    libc::free(regex.translation.cast());
    *regex = Regex {
        groups: regex.groups,
        ..Regex::EMPTY
    };
}

/// glibc's message for each code.
const MESSAGES: [&CStr; 17] = [
    c"Success",
    c"No match",
    c"Invalid regular expression",
    c"Invalid collation character",
    c"Invalid character class name",
    c"Trailing backslash",
    c"Invalid back reference",
    c"Unmatched [, [^, [:, [., or [=",
    c"Unmatched ( or \\(",
    c"Unmatched \\{",
    c"Invalid content of \\{\\}",
    c"Invalid range end",
    c"Memory exhausted",
    c"Invalid preceding regular expression",
    c"Premature end of regular expression",
    c"Regular expression too big",
    c"Unmatched ) or \\)",
];

unsafe extern "C" fn regerror(code: c_int, _: *const Regex, to: *mut c_char, size: usize) -> usize {
    let message = MESSAGES.get(code as usize).unwrap_or(&c"Unknown error");
    libc::snprintf(to, size, c"%s".as_ptr(), message.as_ptr()) as usize + 1
}

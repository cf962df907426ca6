//! One of glibc's character set modules as a step, through the interface of `<gconv.h>`.
//!
//! Each step is told that it is the last of its chain, so no module calls another.

use core::ffi::{c_char, c_int};
use core::mem::transmute;
use core::ptr::{null, null_mut};
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;

use super::catalogue::{self, INTERNAL};
use super::step::{Direction, Progress, Step, Stop};
use crate::export::{Adapter, KNOWN_GLIBC};
use crate::machine::Module;
use crate::version::Audience;

const OK: c_int = 0;
const EMPTY_INPUT: c_int = 4;
const FULL_OUTPUT: c_int = 5;
const ILLEGAL_INPUT: c_int = 6;
const INCOMPLETE_INPUT: c_int = 7;

const IS_LAST: c_int = 1;
const IGNORE_ERRORS: c_int = 2;

/// What the modules import from glibc, and musl lacks.
pub(crate) const IMPORTS: &[Adapter] = &[
    Adapter::new(
        "__gconv_transliterate",
        Audience::Private,
        no_replacement as _,
    ),
    Adapter::new(
        "_dl_mcount_wrapper_check",
        Audience::current(KNOWN_GLIBC),
        not_profiled as _,
    ),
];

/// No module is asked to transliterate: the converter does that for every kind of step.
extern "C" fn no_replacement() -> c_int {
    ILLEGAL_INPUT
}

extern "C" fn not_profiled() {}

/// `struct __gconv_step`.
#[repr(C)]
struct Description {
    _library_and_counter: [usize; 3],
    from: *const c_char,
    to: *const c_char,
    /// Functions, sizes and data, which the module fills in for itself.
    _own: [usize; 8],
}

/// `struct __gconv_step_data`.
#[repr(C)]
#[derive(Clone, Copy)]
struct State {
    output: *mut u8,
    output_end: *mut u8,
    flags: c_int,
    calls: c_int,
    is_internal: c_int,
    shift_pointer: *mut [u32; 2],
    shift: [u32; 2],
}

/// What a call is to do.
#[repr(i32)]
enum Task {
    Convert = 0,
    Finish = 1,
    Reset = 2,
}

type Convert = unsafe extern "C" fn(
    description: *mut Description,
    state: *mut State,
    input: *mut *const u8,
    input_end: *const u8,
    error_output: *mut *mut u8,
    inexact: *mut usize,
    task: Task,
    keeps_incomplete: c_int,
) -> c_int;
type Begin = unsafe extern "C" fn(*mut Description) -> c_int;
type End = unsafe extern "C" fn(*mut Description);

struct ModuleStep {
    convert: Convert,
    end: Option<End>,
    description: Description,
    /// What `description` points to.
    _names: [CString; 2],
    state: State,
    marked: State,
}

pub(super) fn open(name: &[u8], direction: Direction) -> Option<Box<dyn Step>> {
    let module = Module::open(catalogue::module(name, direction)?.as_os_str().as_bytes())?;
    let (from, to, flags) = match direction {
        Direction::Decode {
            skips_invalid: true,
        } => (name, INTERNAL, IS_LAST | IGNORE_ERRORS),
        Direction::Decode { .. } => (name, INTERNAL, IS_LAST),
        Direction::Encode => (INTERNAL, name, IS_LAST),
    };
    let names = [CString::new(from).ok()?, CString::new(to).ok()?];
    let function = |name: &[u8]| module.find(name).unwrap_or(0);
    // SAFETY: these are the types that `<gconv.h>` gives the three names.
    let (convert, begin, end) = unsafe {
        (
            transmute::<usize, Option<Convert>>(function(b"gconv"))?,
            transmute::<usize, Option<Begin>>(function(b"gconv_init")),
            transmute::<usize, Option<End>>(function(b"gconv_end")),
        )
    };
    let state = State {
        output: null_mut(),
        output_end: null_mut(),
        flags,
        calls: 0,
        is_internal: 0,
        shift_pointer: null_mut(),
        shift: [0; 2],
    };
    let mut step = Box::new(ModuleStep {
        convert,
        end: None,
        description: Description {
            _library_and_counter: [0; 3],
            from: names[0].as_ptr(),
            to: names[1].as_ptr(),
            _own: [0; 8],
        },
        _names: names,
        state,
        marked: state,
    });
    // SAFETY: the description has both names, and stays in its box.
    if begin.is_some_and(|begin| unsafe { begin(&raw mut step.description) } != OK) {
        return None;
    }
    step.end = end;
    Some(step)
}

impl ModuleStep {
    fn call(&mut self, task: Task, input: &[u8], output: &mut [u8]) -> Progress {
        let (input, output) = (input.as_ptr_range(), output.as_mut_ptr_range());
        let (mut next, mut inexact) = (input.start, 0);
        let (cursor, end) = match task {
            Task::Convert => (&raw mut next, input.end),
            Task::Finish | Task::Reset => (null_mut(), null()),
        };
        (self.state.output, self.state.output_end) = (output.start, output.end);
        self.state.shift_pointer = &raw mut self.state.shift;
        let (description, state) = (&raw mut self.description, &raw mut self.state);
        // SAFETY: the module has accepted the description, and keeps within both buffers.
        let status = unsafe {
            (self.convert)(
                description,
                state,
                cursor,
                end,
                null_mut(),
                &mut inexact,
                task,
                0,
            )
        };
        Progress {
            read: next.addr() - input.start.addr(),
            written: self.state.output.addr() - output.start.addr(),
            inexact,
            stop: match status {
                OK | EMPTY_INPUT => Stop::Done,
                FULL_OUTPUT => Stop::Full,
                INCOMPLETE_INPUT => Stop::Incomplete,
                _ => Stop::Illegal,
            },
        }
    }
}

impl Step for ModuleStep {
    fn run(&mut self, input: &[u8], output: &mut [u8]) -> Progress {
        self.call(Task::Convert, input, output)
    }

    fn mark(&mut self) {
        self.marked = self.state;
    }

    fn rewind(&mut self) {
        self.state = self.marked;
    }

    fn finish(&mut self, output: &mut [u8]) -> Progress {
        let progress = self.call(Task::Finish, &[], output);
        if progress.stop == Stop::Done {
            // The next text begins with a byte-order mark again.
            self.state.calls = 0;
        }
        progress
    }

    fn reset(&mut self) {
        self.call(Task::Reset, &[], &mut []);
        self.state.calls = 0;
    }
}

impl Drop for ModuleStep {
    fn drop(&mut self) {
        if let Some(end) = self.end {
            // SAFETY: the module has accepted this description.
            unsafe { end(&raw mut self.description) }
        }
    }
}

//! `load` and `run`.

use std::ffi::{OsStr, c_char, c_int};
use std::mem::ManuallyDrop;

use sograft::{Library, Options};

use crate::Outcome;
use crate::args::{Load, Run};

type Strings = *mut *mut c_char;

/// Opens a library for one of the verbs that are documented to run its code.
pub fn open(options: &Options, lib: &OsStr) -> sograft::Result<Library> {
    // SAFETY: the user asked for this library's code to run, and answers for it.
    unsafe { options.open(lib) }
}

pub fn load(load: &Load) -> Outcome {
    open(&load.mode.options(), &load.lib)?.close()?;
    Ok(0)
}

/// Calls the library's `main`.
///
/// # Safety
///
/// `argv` must hold the strings of `run.words` and a null pointer; `envp` is the environment.
pub unsafe fn run(run: &Run, argv: Strings, envp: Strings) -> Outcome {
    // Never closed: the guest's threads and exit handlers outlive its `main`.
    let library = ManuallyDrop::new(open(&run.mode.options(), &run.words[0])?);
    // SAFETY: this is C's signature of `main`, and the caller vouches for the arguments.
    unsafe {
        let main =
            library.sym::<unsafe extern "C-unwind" fn(c_int, Strings, Strings) -> c_int>("main")?;
        Ok(main(run.words.len() as c_int, argv, envp))
    }
}

//! `load`, `run` and `exec`.

use std::ffi::{OsStr, c_char, c_int};
use std::mem::ManuallyDrop;

use sograft::{ErrorKind, Library, Options, Program};

use crate::args::{Exec, Load, Run};
use crate::{Outcome, output};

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

/// Becomes the program. If it cannot, the status is the one that a shell would give.
pub fn exec(exec: &Exec) -> Outcome {
    let (name, arguments) = (&exec.words[0], &exec.words[1..]);
    let program = Program::new(name).args(arguments).options(exec.options());
    let program = program.arg0(exec.argv0.as_ref().unwrap_or(name));
    // SAFETY: the user asked for this program to run, and answers for it. There is one thread.
    let error = unsafe { program.keep_sigpipe(true).exec() };
    output::complain(&error);
    Ok(match error.kind() {
        ErrorKind::NotFound | ErrorKind::MissingSymbols | ErrorKind::MissingVersion => 127,
        _ => 126,
    })
}

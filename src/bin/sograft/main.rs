//! The `sograft` command.

// Rust's own start-up ignores SIGPIPE and installs a SIGSEGV handler with an alternate stack.
// A library that is run should find the process as a C program would leave it.
#![cfg_attr(not(test), no_main)]
#![deny(unsafe_code)]

mod args;
#[allow(unsafe_code)]
mod call;
mod check;
mod dynamic;
mod explain;
#[allow(unsafe_code)]
mod file;
mod inspect;
mod output;
#[allow(unsafe_code)]
mod run;
mod stubs;
mod survey;
mod text;
mod trace;
mod tree;

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;

use clap::Parser;

use args::Verb;

/// The exit status of a verb, or the message with which it fails.
type Outcome = Result<c_int, Box<dyn std::error::Error>>;

/// A guest's `pthread_exit` unwinds through this function.
#[allow(unsafe_code)]
#[cfg_attr(not(test), unsafe(no_mangle))]
#[cfg_attr(test, allow(dead_code))]
unsafe extern "C-unwind" fn main(
    argc: c_int,
    argv: *mut *mut c_char,
    envp: *mut *mut c_char,
) -> c_int {
    // SAFETY: the C runtime passes `argc` strings. They are copied before a guest can write them.
    let verb = Verb::parse_from(unsafe {
        let words = std::slice::from_raw_parts(argv, argc as usize).iter();
        words.map(|&word| OsStr::from_bytes(CStr::from_ptr(word).to_bytes()))
    });
    let outcome = match verb {
        Verb::Load(load) => run::load(&load),
        // SAFETY: the guest's words are the last of `argv`, so its null pointer ends them too.
        Verb::Run(run) => unsafe {
            run::run(&run, argv.add(argc as usize - run.words.len()), envp)
        },
        Verb::Exec(exec) => run::exec(&exec),
        Verb::Call(call) => call::call(&call),
        Verb::Check(check) => check::check(&check),
        Verb::Tree(tree) => tree::tree(&tree),
        Verb::Explain(explain) => explain::explain(&explain),
        Verb::Inspect(inspect) => inspect::inspect(&inspect),
        Verb::Trace(trace) => trace::trace(&trace),
        Verb::Stubs(stubs) => stubs::stubs(&stubs),
    };
    // Returning from here is a call of C's `exit`.
    outcome.unwrap_or_else(|error| {
        // A reader that has left wants no more output, and no complaint either.
        let io_kind = error.downcast_ref().map(io::Error::kind);
        if io_kind != Some(ErrorKind::BrokenPipe) {
            output::complain(&*error);
        }
        1
    })
}

//! The same `no_std` build of sograft in an ordinary program, which also has threads.

extern crate alloc;

#[allow(dead_code, reason = "the heap here is libc's")]
mod bump;
mod host;

use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;
use std::{env, process, thread};

fn main() {
    let arguments: Vec<_> = env::args_os()
        .map(|argument| CString::new(argument.into_vec()).unwrap())
        .collect();
    let arguments: Vec<_> = arguments.iter().map(CString::as_c_str).collect();
    process::exit(host::run(&arguments, |plugin_main| {
        plugin_main() | thread::spawn(move || plugin_main()).join().unwrap()
    }));
}

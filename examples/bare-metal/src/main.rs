//! A kernel that loads a plugin and its dependency from bytes, calls it and closes it.
//!
//! This file is the part that uses sograft. The other modules stand in for an operating system.
#![no_std]
#![no_main]

extern crate alloc;

mod arena;
#[macro_use]
mod machine;

use arena::Arena;
use core::ffi::{CStr, c_char};
use sograft::{Options, Source};

#[global_allocator]
static HEAP: Arena = Arena;

/// The library that `build.rs` has left under this name.
macro_rules! built {
    ($name:literal) => {
        Source::bytes($name, include_bytes!(concat!(env!("OUT_DIR"), "/", $name)))
    };
}

fn main() -> sograft::Result<()> {
    let options = Options::new()
        .memory(Arena)
        .import("host_print", host_print as *const _)
        .resolver(|name| (name == b"libbase.so").then(|| built!("libbase.so")));

    // SAFETY: the plugins are ours, and that is the function's type.
    unsafe {
        let plugin = options.open(built!("libplugin.so"))?;
        let answer = plugin.sym::<extern "C" fn() -> i32>("answer")?;
        println!("the answer is {}", answer());
        plugin.close()?;
    }

    // What needs an operating system is an error: a file, memory to map, thread-local storage.
    let refused = [
        options.dry_run("libz.so.1"),
        Options::new().dry_run(built!("libbase.so")),
        options.dry_run(built!("libtls.so")),
    ];
    for error in refused.iter().filter_map(|outcome| outcome.as_ref().err()) {
        println!("{error:?}");
    }
    Ok(())
}

/// What plugins import from us.
unsafe extern "C" fn host_print(line: *const c_char) {
    // SAFETY: plugins pass a C string.
    println!("{}", unsafe { CStr::from_ptr(line) }.to_string_lossy());
}

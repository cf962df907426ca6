//! A program with no libc that loads a plugin and calls its `plugin_main`.
//!
//! `host.rs` is the part that uses sograft. The other modules stand in for libc.
#![no_std]
#![no_main]

extern crate alloc;

mod bump;
mod host;
mod intrinsics;
mod start;

use core::ffi::CStr;

#[global_allocator]
static HEAP: bump::Heap = bump::Heap;

fn main(arguments: &[&CStr]) -> i32 {
    host::run(arguments, |plugin_main| plugin_main())
}

//! The thunks that are built in. Each has two words of data: its fourth argument and its target.

use super::cpu::thunk::built_in_thunk;
use core::sync::atomic::AtomicUsize;

/// Bytes of a thunk's code, and of its data.
pub const THUNK_SIZE: usize = 32;

/// Thunks that are part of the program, and so work where no memory may become executable.
pub const BUILT_IN_THUNKS: usize = 256;

pub static THUNK_DATA: [[AtomicUsize; THUNK_SIZE / 8]; BUILT_IN_THUNKS] =
    [const { [const { AtomicUsize::new(0) }; THUNK_SIZE / 8] }; BUILT_IN_THUNKS];

/// A thunk for each entry of `THUNK_DATA`, one after another.
#[unsafe(naked)]
pub extern "C" fn built_in_thunks() {
    core::arch::naked_asm!(
        ".set .Lthunk, 0",
        ".rept {count}",
        built_in_thunk!(),
        ".set .Lthunk, .Lthunk + {size}",
        ".endr",
        count = const BUILT_IN_THUNKS,
        size = const THUNK_SIZE,
        data = sym THUNK_DATA,
    )
}

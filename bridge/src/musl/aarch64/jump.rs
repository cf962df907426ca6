//! `setjmp` with glibc's `jmp_buf`, which some runtimes read to find a task's stack.
//!
//! glibc hides the return address and the stack pointer in it: each is XORed with the process's
//! pointer guard. musl's has the same layout, and hides nothing.

use core::arch::naked_asm;
use core::ffi::c_int;

exports! { setjmp _setjmp __sigsetjmp }

/// No secret. No address has this bit, so it tells our buffers from musl's.
const GUARD: usize = 1 << 63;
const RETURN_ADDRESS: usize = 11;
const STACK_POINTER: usize = 13;

/// The part of a `jmp_buf` that holds registers: x19 to x30, a gap, sp, and d8 to d15.
#[repr(C)]
pub(in crate::musl) struct Registers([usize; 22]);

/// Applies `ldp` or `stp` to the registers that are not hidden, but for x29, in the buffer at x0.
macro_rules! for_plain_pairs {
    ($instruction:literal) => {
        for_plain_pairs!($instruction, "x19, x20" 0 "x21, x22" 16 "x23, x24" 32 "x25, x26" 48
            "x27, x28" 64 "d8, d9" 112 "d10, d11" 128 "d12, d13" 144 "d14, d15" 160)
    };
    ($instruction:literal, $($pair:literal $offset:literal)*) => {
        concat!($($instruction, " ", $pair, ", [x0, ", $offset, "]\n"),*)
    };
}

impl Registers {
    /// Whether musl's own `setjmp` filled it, in the host.
    pub(in crate::musl) fn is_plain(&self) -> bool {
        self.0[STACK_POINTER] & GUARD == 0
    }

    pub(in crate::musl) fn stack_pointer(&self) -> usize {
        self.0[STACK_POINTER] & !GUARD
    }

    /// Makes the `setjmp` return again, with `value`.
    pub(in crate::musl) unsafe fn resume(&self, value: c_int) -> ! {
        /// Reads everything before it changes stacks, after which a signal may overwrite the buffer.
        #[unsafe(naked)]
        unsafe extern "C" fn restore(_: &Registers, value: c_int, pc: usize, sp: usize) -> ! {
            naked_asm!(
                for_plain_pairs!("ldp"),
                "ldr x29, [x0, 80]",
                "mov w0, w1",
                "mov x30, x2",
                "mov sp, x3",
                "ret",
            )
        }
        let value = if value == 0 { 1 } else { value };
        let pc = self.0[RETURN_ADDRESS] & !GUARD;
        restore(self, value, pc, self.stack_pointer())
    }
}

#[unsafe(naked)]
unsafe extern "C" fn __sigsetjmp() {
    naked_asm!(
        ".cfi_startproc",
        for_plain_pairs!("stp"),
        "eor x9, x30, {guard}",
        "stp x29, x9, [x0, 80]",
        "mov x9, sp",
        "eor x9, x9, {guard}",
        "str x9, [x0, 104]",
        "b {save_mask}",
        ".cfi_endproc",
        guard = const GUARD,
        save_mask = sym crate::musl::longjmp::save_mask,
    )
}

/// What the macro `setjmp` calls.
#[unsafe(naked)]
unsafe extern "C" fn _setjmp() {
    naked_asm!("mov w1, 0", "b {}", sym __sigsetjmp)
}

/// The function of this name is BSD's, which saves the signal mask.
#[unsafe(naked)]
unsafe extern "C" fn setjmp() {
    naked_asm!("mov w1, 1", "b {}", sym __sigsetjmp)
}

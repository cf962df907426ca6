//! `setjmp` with glibc's `jmp_buf`, which some runtimes read to find a task's stack.
//!
//! glibc hides the three addresses in it: each is XORed with the thread's pointer guard and
//! rotated left by 17 bits. The guard here is [`Thread::constant`].

use core::arch::naked_asm;
use core::ffi::c_int;
use core::mem::offset_of;

use crate::musl::thread::Thread;

exports! { setjmp _setjmp __sigsetjmp }

/// The part of a `jmp_buf` that holds registers: rbx, rbp, r12 to r15, rsp and rip.
#[repr(C)]
pub(in crate::musl) struct Registers([usize; 8]);

impl Registers {
    /// Whether musl's own `setjmp` filled it, in the host. No rotated address of a stack or of a
    /// library is as low as an address.
    pub(in crate::musl) fn is_plain(&self) -> bool {
        (self.0[6] | self.0[7]) >> 47 == 0
    }

    fn reveal(&self, index: usize) -> usize {
        match self.is_plain() {
            true => self.0[index],
            false => self.0[index].rotate_right(17) ^ Thread::current().constant,
        }
    }

    pub(in crate::musl) fn stack_pointer(&self) -> usize {
        self.reveal(6)
    }

    /// Makes the `setjmp` return again, with `value`.
    pub(in crate::musl) unsafe fn resume(&self, value: c_int) -> ! {
        let mut plain = self.0;
        for index in [1, 6, 7] {
            plain[index] = self.reveal(index);
        }
        /// Reads everything before it changes stacks, after which a signal may overwrite the copy.
        #[unsafe(naked)]
        unsafe extern "C" fn restore(registers: &[usize; 8], value: c_int) -> ! {
            naked_asm!(
                "mov eax, esi",
                "mov rbx, [rdi]",
                "mov rbp, [rdi + 8]",
                "mov r12, [rdi + 16]",
                "mov r13, [rdi + 24]",
                "mov r14, [rdi + 32]",
                "mov r15, [rdi + 40]",
                "mov rdx, [rdi + 56]",
                "mov rsp, [rdi + 48]",
                "jmp rdx",
            )
        }
        restore(&plain, if value == 0 { 1 } else { value })
    }
}

#[unsafe(naked)]
unsafe extern "C" fn __sigsetjmp() {
    naked_asm!(
        ".cfi_startproc",
        "mov [rdi], rbx",
        "mov [rdi + 16], r12",
        "mov [rdi + 24], r13",
        "mov [rdi + 32], r14",
        "mov [rdi + 40], r15",
        "mov rax, rbp",
        "lea rcx, [rsp + 8]",
        "mov rdx, [rsp]",
        ".irp register, rax, rcx, rdx",
        "xor \\register, fs:[{guard}]",
        "rol \\register, 17",
        ".endr",
        "mov [rdi + 8], rax",
        "mov [rdi + 48], rcx",
        "mov [rdi + 56], rdx",
        "jmp {save_mask}",
        ".cfi_endproc",
        guard = const offset_of!(Thread, constant),
        save_mask = sym crate::musl::longjmp::save_mask,
    )
}

/// What the macro `setjmp` calls.
#[unsafe(naked)]
unsafe extern "C" fn _setjmp() {
    naked_asm!("xor esi, esi", "jmp {}", sym __sigsetjmp)
}

/// The function of this name is BSD's, which saves the signal mask.
#[unsafe(naked)]
unsafe extern "C" fn setjmp() {
    naked_asm!("mov esi, 1", "jmp {}", sym __sigsetjmp)
}

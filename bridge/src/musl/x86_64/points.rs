//! Cancellation points that a cancelled thread can unwind from.
//!
//! glibc cancels a thread by unwinding it, which runs C++ destructors. musl only calls a chain of
//! handlers, and its own frames have no unwind tables. So each call is made from a frame that has
//! tables and a handler on that chain; the handler drops musl's frames and unwinds from there.

use core::arch::naked_asm;
use core::ffi::c_int;

use crate::musl::cancel::{__pthread_unwind_next, _pthread_cleanup_pop, _pthread_cleanup_push};

/// Calls the function in `r11` with up to seven integer arguments.
#[unsafe(naked)]
pub(in crate::musl) unsafe extern "C" fn call_cancellable() {
    naked_asm!(
        ".cfi_startproc",
        // The unwinder finds the caller's registers here, whatever musl has done to them.
        ".irp register, rbx, rbp, r12, r13, r14, r15",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_rel_offset \\register, 0",
        ".endr",
        // The seventh argument at 0, the handler's record at 8, the function at 32.
        "sub rsp, 40",
        ".cfi_adjust_cfa_offset 40",
        "mov [rsp + 32], r11",
        "mov rax, [rsp + 96]",
        "mov [rsp], rax",
        "mov rbx, rdi",
        "mov rbp, rsi",
        "mov r12, rdx",
        "mov r13, rcx",
        "mov r14, r8",
        "mov r15, r9",
        "lea rdi, [rsp + 8]",
        "lea rsi, [rip + 2f]",
        "mov rdx, rsp",
        "call {push}",
        "mov rdi, rbx",
        "mov rsi, rbp",
        "mov rdx, r12",
        "mov rcx, r13",
        "mov r8, r14",
        "mov r9, r15",
        "xor eax, eax",
        "call [rsp + 32]",
        "mov rbx, rax",
        "lea rdi, [rsp + 8]",
        "xor esi, esi",
        "call {pop}",
        "mov rax, rbx",
        ".cfi_remember_state",
        "add rsp, 40",
        ".cfi_adjust_cfa_offset -40",
        ".irp register, r15, r14, r13, r12, rbp, rbx",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".cfi_restore \\register",
        ".endr",
        "ret",
        ".cfi_restore_state",
        "2:",
        "mov rsp, rdi",
        "call {unwind}",
        "ud2",
        ".cfi_endproc",
        push = sym _pthread_cleanup_push,
        pop = sym _pthread_cleanup_pop,
        unwind = sym __pthread_unwind_next,
    )
}

/// Defines `$name`, which calls musl's `$function` through [`call_cancellable`].
macro_rules! define_point {
    ($name:ident = $function:ident) => {
        #[unsafe(naked)]
        unsafe extern "C-unwind" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                concat!("mov r11, [rip + ", stringify!($function), "@GOTPCREL]"),
                "jmp {call}",
                ".cfi_endproc",
                call = sym crate::musl::points::call_cancellable,
            )
        }
    };
}

/// Where a signal interrupted its thread.
pub(in crate::musl) fn program_counter(context: &mut libc::ucontext_t) -> &mut i64 {
    &mut context.uc_mcontext.gregs[libc::REG_RIP as usize]
}

/// Installs a handler for one of musl's own signals, out of which the thread can unwind.
pub(in crate::musl) unsafe fn install_handler(signal: c_int, handler: usize) {
    const SA_RESTORER: c_int = 0x0400_0000;
    let flags = libc::SA_SIGINFO | libc::SA_RESTART | SA_RESTORER;
    let restorer = return_from_signal as *const () as usize + 1;
    let action = [handler, flags as usize, restorer, 0];
    libc::syscall(libc::SYS_rt_sigaction, signal, &action, 0usize, 8usize);
}

/// A signal handler returns to the second byte of this, with the `ucontext_t` on top of the stack.
#[unsafe(naked)]
unsafe extern "C" fn return_from_signal() {
    naked_asm!(
        ".cfi_startproc simple",
        ".cfi_signal_frame",
        // DW_CFA_def_cfa_expression: the word at rsp + 160.
        ".cfi_escape 0x0f, 4, 0x77, 0xa0, 0x01, 0x06",
        // DW_CFA_expression: each register, by its DWARF number, is in a word from rsp + 40 on.
        ".set .Lsaved, 40",
        ".irp register, 8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16",
        ".cfi_escape 0x10, \\register, 3, 0x77, (.Lsaved & 0x7f) | 0x80, .Lsaved >> 7",
        ".set .Lsaved, .Lsaved + 8",
        ".endr",
        // An unwinder looks up the byte before a return address.
        "nop",
        "mov rax, {number}",
        "syscall",
        ".cfi_endproc",
        number = const libc::SYS_rt_sigreturn,
    )
}

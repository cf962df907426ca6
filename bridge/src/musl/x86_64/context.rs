//! `getcontext` and its family, which musl declares but does not define.
//!
//! Only the first 456 bytes of a `ucontext_t` are touched, and there both libcs agree: registers
//! from 40, the `fpregs` pointer at 224, the signal mask at 296 and floating-point state at 424.

use core::arch::naked_asm;
use core::ffi::c_int;

use libc::{REG_R8, REG_R9, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};

use crate::musl::variadic::VaList;

exports! { getcontext setcontext swapcontext makecontext }

/// The registers that a context keeps, as `name, offset` pairs for an assembler loop.
macro_rules! for_each_register {
    ($instruction:literal) => {
        concat!(
            ".macro sograft_one register, offset\n",
            $instruction,
            "\n.endm\n",
            "sograft_one r8, 40\n sograft_one r9, 48\n sograft_one r12, 72\n",
            "sograft_one r13, 80\n sograft_one r14, 88\n sograft_one r15, 96\n",
            "sograft_one rsi, 112\n sograft_one rbp, 120\n sograft_one rbx, 128\n",
            "sograft_one rdx, 136\n sograft_one rcx, 152\n sograft_one rdi, 104\n",
            ".purgem sograft_one",
        )
    };
}

#[unsafe(naked)]
unsafe extern "C" fn getcontext(context: *mut libc::ucontext_t) -> c_int {
    naked_asm!(
        for_each_register!("mov [rdi + \\offset], \\register"),
        "lea rax, [rsp + 8]",
        "mov [rdi + 160], rax",
        "mov rax, [rsp]",
        "mov [rdi + 168], rax",
        "lea rax, [rdi + 424]",
        "mov [rdi + 224], rax",
        "fnstcw [rax]",
        "stmxcsr [rax + 24]",
        "lea rdx, [rdi + 296]",
        "xor esi, esi",
        "mov edi, {block}",
        "jmp {sigprocmask}",
        block = const libc::SIG_BLOCK,
        sigprocmask = sym libc::sigprocmask,
    )
}

#[unsafe(naked)]
unsafe extern "C" fn setcontext(context: *const libc::ucontext_t) -> c_int {
    naked_asm!(
        "push rdi",
        "lea rsi, [rdi + 296]",
        "xor edx, edx",
        "mov edi, {set_mask}",
        "call {sigprocmask}",
        "pop rdi",
        "test eax, eax",
        "jz 2f",
        "ret",
        "2:",
        "mov rax, [rdi + 224]",
        "fldcw [rax]",
        "ldmxcsr [rax + 24]",
        "mov r10, [rdi + 160]",
        "mov r11, [rdi + 168]",
        for_each_register!("mov \\register, [rdi + \\offset]"),
        // Last, because the context may lie in the part of a stack that this gives up.
        "mov rsp, r10",
        "xor eax, eax",
        "jmp r11",
        set_mask = const libc::SIG_SETMASK,
        sigprocmask = sym libc::sigprocmask,
    )
}

#[unsafe(naked)]
unsafe extern "C" fn swapcontext(
    old: *mut libc::ucontext_t,
    new: *const libc::ucontext_t,
) -> c_int {
    naked_asm!(
        "push rdi",
        "call {getcontext}",
        "pop rcx",
        // The old context must resume in our caller, not here.
        "mov rax, [rsp]",
        "mov [rcx + 168], rax",
        "lea rax, [rsp + 8]",
        "mov [rcx + 160], rax",
        "mov rdi, [rcx + 112]",
        "jmp {setcontext}",
        getcontext = sym getcontext,
        setcontext = sym setcontext,
    )
}

/// A new context's outermost frame: calls the function in `r12`, then follows the link in `rbx`.
#[unsafe(naked)]
unsafe extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "call r12",
        "mov rdi, rbx",
        "test rdi, rdi",
        "jz 2f",
        "call {setcontext}",
        "mov edi, eax",
        "2:",
        "call {exit}",
        ".cfi_endproc",
        setcontext = sym setcontext,
        exit = sym libc::exit,
    )
}

variadic!(makecontext(3) => make);

unsafe extern "C" fn make(
    context: *mut libc::ucontext_t,
    function: i64,
    count: c_int,
    list: &mut VaList,
) {
    const IN_REGISTERS: [c_int; 6] = [REG_RDI, REG_RSI, REG_RDX, REG_RCX, REG_R8, REG_R9];
    let count = count.max(0) as usize;
    let top = (*context)
        .uc_stack
        .ss_sp
        .byte_add((*context).uc_stack.ss_size)
        .cast::<i64>();
    // SAFETY: the caller provides the stack, and the arguments beyond six go at its top.
    let stack = top
        .sub(count.saturating_sub(IN_REGISTERS.len()))
        .map_addr(|address| address & !15);
    let link = (*context).uc_link;
    let registers = &mut (*context).uc_mcontext.gregs;
    for index in 0..count {
        match IN_REGISTERS.get(index) {
            Some(&register) => registers[register as usize] = list.integer() as i64,
            None => *stack.add(index - IN_REGISTERS.len()) = list.integer() as i64,
        }
    }
    registers[libc::REG_R12 as usize] = function;
    registers[REG_RBX as usize] = link as i64;
    registers[REG_RSP as usize] = stack as i64;
    registers[REG_RIP as usize] = enter as *const () as i64;
}

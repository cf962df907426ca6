//! x86-64: the registers, saving and installing them, and the kernel's signal frame.

mod instructions;

pub use instructions::read_instruction;

use super::context::{Context, Snapshot};
use super::frames::Tables;
use core::arch::naked_asm;

/// As many as libgcc has: the integer registers, the return address and a spare.
pub const COLUMNS: usize = 18;
pub const FRAME_POINTER: usize = 6;
pub const STACK_POINTER: usize = 7;
pub const RETURN_ADDRESS: usize = 16;
/// rax and rdx.
pub const LANDING_PAD_ARGUMENTS: [usize; 2] = [0, 1];
/// What a landing pad gets: its arguments, then rbx, rbp and r12 to r15.
pub const KEPT: [usize; 8] = [0, 1, 3, 6, 12, 13, 14, 15];
pub const PUSHED_BY_CALL: i32 = 8;

/// The body of a naked function. It calls `$function` with a [`Snapshot`] of its caller and then
/// its own arguments, of which there may be three.
macro_rules! call_with_snapshot {
    ($function:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "sub rsp, 88",
            ".cfi_adjust_cfa_offset 88",
            "mov [rsp], rax",
            "mov [rsp + 8], rdx",
            "mov [rsp + 16], rbx",
            "mov [rsp + 24], rbp",
            "mov [rsp + 32], r12",
            "mov [rsp + 40], r13",
            "mov [rsp + 48], r14",
            "mov [rsp + 56], r15",
            "mov rax, [rsp + 88]",
            "mov [rsp + 64], rax",
            "lea rax, [rsp + 96]",
            "mov [rsp + 72], rax",
            "mov rcx, rdx",
            "mov rdx, rsi",
            "mov rsi, rdi",
            "mov rdi, rsp",
            "call {function}",
            "add rsp, 88",
            ".cfi_adjust_cfa_offset -88",
            "ret",
            ".cfi_endproc",
            function = sym $function,
        )
    };
}

/// # Safety
/// The snapshot must be of a place where this thread can go on.
#[unsafe(naked)]
pub unsafe extern "C" fn install(snapshot: &Snapshot) -> ! {
    naked_asm!(
        ".cfi_startproc",
        // A backtrace from a signal handler ends here, among two frames' registers.
        ".cfi_undefined rip",
        "mov rax, [rdi]",
        "mov rdx, [rdi + 8]",
        "mov rbx, [rdi + 16]",
        "mov rbp, [rdi + 24]",
        "mov r12, [rdi + 32]",
        "mov r13, [rdi + 40]",
        "mov r14, [rdi + 48]",
        "mov r15, [rdi + 56]",
        "mov rcx, [rdi + 64]",
        // Last, because a signal may then overwrite the snapshot.
        "mov rsp, [rdi + 72]",
        "jmp rcx",
        ".cfi_endproc",
    )
}

/// The code address that a saved return address stands for.
#[inline]
pub fn plain_address(return_address: usize) -> usize {
    return_address
}

/// The value of a column that is no register.
pub fn computed_register(_column: usize) -> Option<usize> {
    None
}

/// Whether `ip` is at one of the two instructions that call `rt_sigreturn`.
pub fn is_signal_return(code: &Tables, ip: usize) -> bool {
    const MOVE_AND_SYSCALL: [u8; 9] = [0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05];
    let starts_at = |address| code.at(address)?.array();
    [ip, ip - 7]
        .map(starts_at)
        .contains(&Some(MOVE_AND_SYSCALL))
}

/// Turns `context` into that of the function which the signal interrupted.
///
/// # Safety
/// It must be a live frame at the call of `rt_sigreturn`.
pub unsafe fn leave_signal_frame(context: &mut Context) -> Option<()> {
    /// Where a `ucontext_t`, which is on top of the stack, has the registers, and their columns.
    const OFFSET: usize = 40;
    const SAVED: [usize; 17] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16];
    let registers = context.get(STACK_POINTER)? + OFFSET;
    for (index, column) in SAVED.into_iter().enumerate() {
        // SAFETY: the kernel has saved it there.
        unsafe { context.set_place(column, registers + 8 * index) };
    }
    context.cfa = context.get(STACK_POINTER)?;
    context.ip = context.get(RETURN_ADDRESS)?;
    Some(())
}

//! The assembly that a program needs: stubs that stand before functions of any type, and the jump
//! to its entry point.

use super::calls;
use core::arch::naked_asm;
use core::mem::offset_of;

/// Enough for every name in [`calls`] to have an old version and one for musl as well.
pub const COUNT: usize = 512;
const STUB_SIZE: usize = 16;

/// A call that has reached a stub.
#[repr(C)]
pub struct Call {
    pub arguments: [usize; 6],
    /// On entry it holds a variadic call's count of vector registers.
    pub result: usize,
    pub target: usize,
    /// How many words of the caller's stack [`Next::Call`] passes on. It must be even.
    pub stack_words: usize,
    _padding: usize,
    vectors: [[u64; 2]; 8],
}

#[repr(u32)]
pub enum Next {
    /// Give the caller `result`.
    Return = 0,
    /// Go on to `target`, which returns to the caller.
    Jump = 1,
    /// Call `target`, and then [`calls::after`].
    Call = 2,
}

pub fn address(index: usize) -> usize {
    table as *const () as usize + index * STUB_SIZE
}

/// Each puts its index in `r11`, which no call uses.
#[unsafe(naked)]
unsafe extern "C" fn table() {
    naked_asm!(
        ".set .Lsograft_stub, 0",
        ".rept {count}",
        "endbr64",
        ".byte 0x41, 0xbb",
        ".long .Lsograft_stub",
        // A jump whose size does not depend on the distance.
        ".byte 0xe9",
        ".long {shared} - . - 4",
        "int3",
        ".set .Lsograft_stub, .Lsograft_stub + 1",
        ".endr",
        count = const COUNT,
        shared = sym shared,
    )
}

#[unsafe(naked)]
unsafe extern "C" fn shared() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "sub rsp, {size}",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx",
        "mov [rsp + 32], r8",
        "mov [rsp + 40], r9",
        "mov [rsp + {result}], rax",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups [rsp + {vectors} + 16 * \\n], xmm\\n",
        ".endr",
        "mov rdi, rsp",
        "mov rsi, r11",
        "call {before}",
        "mov r10d, eax",
        "mov rdi, [rsp]",
        "mov rsi, [rsp + 8]",
        "mov rdx, [rsp + 16]",
        "mov rcx, [rsp + 24]",
        "mov r8, [rsp + 32]",
        "mov r9, [rsp + 40]",
        "mov rax, [rsp + {result}]",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups xmm\\n, [rsp + {vectors} + 16 * \\n]",
        ".endr",
        "mov r11, [rsp + {target}]",
        "cmp r10d, {jump}",
        "jb 4f",
        "je 5f",
        "mov r10, [rsp + {stack_words}]",
        "2:",
        "sub r10, 1",
        "jb 3f",
        "push qword ptr [rbp + 16 + 8 * r10]",
        "jmp 2b",
        "3:",
        "call r11",
        "mov [rbp - 8], rax",
        "movups [rbp - 24], xmm0",
        "call {after}",
        "mov rax, [rbp - 8]",
        "movups xmm0, [rbp - 24]",
        "4:",
        ".cfi_remember_state",
        "leave",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "ret",
        ".cfi_restore_state",
        "5:",
        "leave",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "jmp r11",
        ".cfi_endproc",
        size = const size_of::<Call>(),
        result = const offset_of!(Call, result),
        target = const offset_of!(Call, target),
        stack_words = const offset_of!(Call, stack_words),
        vectors = const offset_of!(Call, vectors),
        jump = const Next::Jump as u32,
        before = sym calls::before,
        after = sym calls::after,
    )
}

/// Puts `count` words on this thread's stack and jumps to `entry`, as the kernel starts a program.
///
/// # Safety
/// `entry` must be that of a relocated program, and the words its initial stack.
#[unsafe(naked)]
pub unsafe extern "C" fn enter(entry: usize, words: *const usize, count: usize) -> ! {
    naked_asm!(
        "mov rax, rdi",
        "and rsp, -16",
        "test dl, 1",
        "jz 2f",
        "push 0",
        // A word at a time, so that a long list meets the stack's guard and does not leap it.
        "2:",
        "push qword ptr [rsi + 8 * rdx - 8]",
        "sub rdx, 1",
        "jnz 2b",
        // `rdx` is now zero, which says that there is no function to call at exit.
        "jmp rax",
    )
}

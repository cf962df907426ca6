//! AArch64: the registers, saving and installing them, and the kernel's signal frame.

mod instructions;

pub use instructions::read_instruction;

use super::context::{Context, Snapshot};
use super::frames::Tables;
use core::arch::{asm, naked_asm};

/// As many as libgcc has. x0 to x30 come first, and the vector registers start at [`FIRST_VECTOR`].
pub const COLUMNS: usize = 98;
pub const FRAME_POINTER: usize = 29;
pub const RETURN_ADDRESS: usize = 30;
pub const STACK_POINTER: usize = 31;
const FIRST_VECTOR: usize = 64;
pub const LANDING_PAD_ARGUMENTS: [usize; 2] = [0, 1];
/// What a landing pad gets: its arguments, then x19 to x30 and d8 to d15.
pub const KEPT: [usize; 22] = [
    0, 1, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 72, 73, 74, 75, 76, 77, 78, 79,
];
pub const PUSHED_BY_CALL: i32 = 0;

/// Applies `ldp` or `stp` to each pair of [`KEPT`], at the address in x16.
macro_rules! for_kept_pairs {
    ($instruction:literal) => {
        for_kept_pairs!($instruction, "x0, x1" "x19, x20" "x21, x22" "x23, x24" "x25, x26"
            "x27, x28" "x29, x30" "d8, d9" "d10, d11" "d12, d13" "d14, d15")
    };
    ($instruction:literal, $($pair:literal)*) => {
        concat!($($instruction, " ", $pair, ", [x16], 16\n"),*)
    };
}

/// The body of a naked function. It calls `$function` with a [`Snapshot`] of its caller and then
/// its own arguments, of which there may be three.
macro_rules! call_with_snapshot {
    ($function:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "bti c",
            "mov x17, sp",
            "sub sp, sp, 192",
            ".cfi_adjust_cfa_offset 192",
            "mov x16, sp",
            for_kept_pairs!("stp"),
            "stp x30, x17, [x16]",
            ".cfi_rel_offset x30, 176",
            "mov x3, x2",
            "mov x2, x1",
            "mov x1, x0",
            "mov x0, sp",
            "bl {function}",
            "ldr x30, [sp, 176]",
            "add sp, sp, 192",
            ".cfi_adjust_cfa_offset -192",
            ".cfi_restore x30",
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
        ".cfi_undefined x30",
        "bti c",
        "mov x16, x0",
        for_kept_pairs!("ldp"),
        "ldp x16, x17, [x16]",
        // Last, because a signal may then overwrite the snapshot.
        "mov sp, x17",
        // Unlike a jump, a return needs no `bti` where it lands.
        "ret x16",
        ".cfi_endproc",
    )
}

/// The code address that a saved return address stands for. It may have been signed.
#[inline]
pub fn plain_address(mut return_address: usize) -> usize {
    // SAFETY: this is `xpaclri`, which does nothing on a CPU that cannot sign.
    unsafe { asm!("hint 7", inout("x30") return_address, options(pure, nomem, nostack)) };
    return_address
}

/// The value of a column that is no register.
pub fn computed_register(column: usize) -> Option<usize> {
    const VECTOR_LENGTH: usize = 46;
    (column == VECTOR_LENGTH).then(|| {
        let words;
        // SAFETY: this is `cntd x0`, and only code that uses SVE has tables that ask for it.
        unsafe { asm!(".inst 0x04e0e3e0", out("x0") words, options(nomem, nostack)) };
        words
    })
}

/// Whether `ip` is at one of the two instructions that call `rt_sigreturn`.
pub fn is_signal_return(code: &Tables, ip: usize) -> bool {
    const MOVE_AND_SYSCALL: usize = 0xd400_0001_d280_1168;
    let starts_at = |address| code.at(address)?.word();
    [ip, ip - 4]
        .map(starts_at)
        .contains(&Some(MOVE_AND_SYSCALL))
}

/// Turns `context` into that of the function which the signal interrupted.
///
/// # Safety
/// It must be a live frame at the call of `rt_sigreturn`.
pub unsafe fn leave_signal_frame(context: &mut Context) -> Option<()> {
    /// Where the `sigcontext` is on the stack, after a `siginfo_t` and the head of a `ucontext_t`.
    const OFFSET: usize = 128 + 176;
    // In the `sigcontext`: x0 to x30 and sp, then pc, then records of which the kernel always makes
    // the first the one with the vector registers.
    const INTEGERS: usize = 8;
    const PC: usize = 264;
    const VECTORS: usize = 288 + 16;
    let saved = context.get(STACK_POINTER)? + OFFSET;
    // SAFETY: the kernel has saved them there.
    unsafe {
        for index in 0..32 {
            context.set_place(index, saved + INTEGERS + 8 * index);
            context.set_place(FIRST_VECTOR + index, saved + VECTORS + 16 * index);
        }
        context.ip = *((saved + PC) as *const usize);
    }
    // libgcc takes this, and the two must agree on the identity of a frame.
    context.cfa = saved;
    Some(())
}

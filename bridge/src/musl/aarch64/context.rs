//! `getcontext` and its family, which musl declares but does not define.
//!
//! Both libcs have the kernel's `ucontext_t`: the signal mask at 40, x0 to x30 from 184, sp at 432,
//! pc at 440, and from 464 records of which the first holds the floating-point registers.

use core::arch::naked_asm;
use core::ffi::c_int;

use crate::musl::variadic::VaList;

exports! { getcontext setcontext swapcontext makecontext }

/// Applies `ldr` or `str` to the registers that a call keeps, in the context at x9.
macro_rules! for_kept_registers {
    ($instruction:literal) => {
        concat!(
            ".irp n, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30\n",
            $instruction,
            " x\\n, [x9, 184 + 8 * \\n]\n.endr\n",
            ".irp n, 8, 9, 10, 11, 12, 13, 14, 15\n",
            $instruction,
            " q\\n, [x9, 480 + 16 * \\n]\n.endr",
        )
    };
}

/// Saves the caller in the context at x0, but for its signal mask. Keeps x0 and x1.
macro_rules! save_caller {
    () => {
        concat!(
            "mov x9, x0\n",
            for_kept_registers!("str"),
            // The call returns 0 when the context is resumed.
            "\nstr xzr, [x9, 184]\n mov x10, sp\n stp x10, x30, [x9, 432]\n str xzr, [x9, 448]\n",
            // `struct fpsimd_context`: its magic number and size, then FPSR and FPCR.
            "mov x10, 0x8001\n movk x10, 0x4650, lsl 16\n movk x10, 528, lsl 32\n",
            "mrs x11, fpsr\n mrs x12, fpcr\n orr x11, x11, x12, lsl 32\n",
            "stp x10, x11, [x9, 464]\n",
            // An empty record ends them.
            "str xzr, [x9, 464 + 528]",
        )
    };
}

#[unsafe(naked)]
unsafe extern "C" fn getcontext(context: *mut libc::ucontext_t) -> c_int {
    naked_asm!(
        save_caller!(),
        "add x2, x0, 40",
        "mov x1, 0",
        "mov w0, {block}",
        "b {sigprocmask}",
        block = const libc::SIG_BLOCK,
        sigprocmask = sym libc::sigprocmask,
    )
}

#[unsafe(naked)]
unsafe extern "C" fn setcontext(context: *const libc::ucontext_t) -> c_int {
    naked_asm!("mov x1, x0", "mov x2, 0", "b {}", sym switch)
}

#[unsafe(naked)]
unsafe extern "C" fn swapcontext(
    old: *mut libc::ucontext_t,
    new: *const libc::ucontext_t,
) -> c_int {
    naked_asm!(save_caller!(), "add x2, x0, 40", "b {}", sym switch)
}

/// Goes on in the context at x1, and stores the old signal mask at x2 unless that is null.
#[unsafe(naked)]
unsafe extern "C" fn switch() {
    naked_asm!(
        "stp x1, x30, [sp, -16]!",
        "add x1, x1, 40",
        "mov w0, {set_mask}",
        "bl {sigprocmask}",
        "ldp x9, x30, [sp], 16",
        "cbz w0, 2f",
        "ret",
        "2:",
        "ldr x10, [x9, 472]",
        "mov w11, w10",
        "msr fpsr, x11",
        "lsr x10, x10, 32",
        "msr fpcr, x10",
        for_kept_registers!("ldr"),
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "ldr x\\n, [x9, 184 + 8 * \\n]",
        ".endr",
        "ldp x10, x16, [x9, 432]",
        // Last, because the context may lie in the part of a stack that this gives up.
        "mov sp, x10",
        // Unlike a jump, a return needs no `bti` where it lands.
        "ret x16",
        set_mask = const libc::SIG_SETMASK,
        sigprocmask = sym libc::sigprocmask,
    )
}

/// A new context's outermost frame: calls the function in x20, then follows the link in x19.
#[unsafe(naked)]
unsafe extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined x30",
        "blr x20",
        "mov x0, x19",
        "cbz x0, 2f",
        "bl {setcontext}",
        "2:",
        "bl {exit}",
        ".cfi_endproc",
        setcontext = sym setcontext,
        exit = sym libc::exit,
    )
}

variadic!(makecontext(3) => make);

unsafe extern "C" fn make(
    context: *mut libc::ucontext_t,
    function: u64,
    count: c_int,
    list: &mut VaList,
) {
    const IN_REGISTERS: usize = 8;
    let count = count.max(0) as usize;
    let (area, link) = ((*context).uc_stack, (*context).uc_link);
    // SAFETY: the caller provides the stack, and the arguments beyond eight go at its top.
    let stack = (area.ss_sp.byte_add(area.ss_size).cast::<u64>())
        .sub(count.saturating_sub(IN_REGISTERS))
        .map_addr(|address| address & !15);
    let machine = &mut (*context).uc_mcontext;
    for index in 0..count {
        match index.checked_sub(IN_REGISTERS) {
            None => machine.regs[index] = list.integer(),
            Some(slot) => *stack.add(slot) = list.integer(),
        }
    }
    (machine.regs[19], machine.regs[20]) = (link as u64, function);
    // The chain of frame records ends here.
    machine.regs[29] = 0;
    (machine.sp, machine.pc) = (stack as u64, enter as *const () as u64);
}

//! Entry points with calling conventions of their own: TLS access and lazy binding.
//!
//! Loaded code reaches each through a pointer, so each starts with a landing pad.

use crate::arch::entry::{LAZY_RESOLVER, TLS_SLOW_PATH};
use crate::arch::tls_area::{FIRST_MODULE, VECTOR_HEADER, area_symbol};
use core::arch::naked_asm;

/// The registers that the stubs save are the same on every CPU.
pub fn size_save_area() {}

/// Takes a module id in `x2` and the thread pointer in `x4`. Leaves the module's block in `x1`,
/// or goes to label 2 if the thread has none. It changes `x2` and `x3`.
macro_rules! find_block {
    () => {
        concat!(
            concat!("adrp x1, :gottprel:", area_symbol!(), "\n"),
            concat!("ldr x1, [x1, :gottprel_lo12:", area_symbol!(), "]"),
            "
            ldr x1, [x4, x1]
            sub x2, x2, {first}
            ldr x3, [x1], {header}
            cmp x2, x3
            b.hs 2f
            ldr x1, [x1, x2, lsl 3]
            cbz x1, 2f
            "
        )
    };
}

/// Loads the pointer in `{function}` into `x16`.
macro_rules! load_function {
    () => {
        "adrp x16, {function}
         ldr x16, [x16, :lo12:{function}]"
    };
}

#[unsafe(naked)]
pub extern "C" fn tls_get_addr() {
    naked_asm!(
        "
        .cfi_startproc
        bti c
        mrs x4, tpidr_el0
        ldp x2, x5, [x0]
        ",
        find_block!(),
        "
        add x0, x1, x5
        ret
    2:  ldp x0, x1, [x0]
        ",
        load_function!(),
        "br x16",
        ".cfi_endproc",
        first = const FIRST_MODULE,
        header = const VECTOR_HEADER * 8,
        function = sym TLS_SLOW_PATH,
    )
}

#[unsafe(naked)]
pub extern "C" fn static_descriptor() {
    naked_asm!(
        ".cfi_startproc",
        "bti c",
        "ldr x0, [x0, 8]",
        "ret",
        ".cfi_endproc"
    )
}

#[unsafe(naked)]
pub extern "C" fn absolute_descriptor() {
    naked_asm!(
        "
        .cfi_startproc
        bti c
        str x1, [sp, -16]!
        .cfi_def_cfa_offset 16
        ldr x0, [x0, 8]
        mrs x1, tpidr_el0
        sub x0, x0, x1
        ldr x1, [sp], 16
        .cfi_def_cfa_offset 0
        ret
        .cfi_endproc
        "
    )
}

/// Takes the descriptor in `x0`, and may change only `x0` and the flags. Of the SVE state, the ABI
/// has it keep only the 128 bits that are also the `q` registers.
#[unsafe(naked)]
pub extern "C" fn dynamic_descriptor() {
    naked_asm!(
        "
        .cfi_startproc
        bti c
        stp x1, x2, [sp, -32]!
        .cfi_def_cfa_offset 32
        stp x3, x4, [sp, 16]
        mrs x4, tpidr_el0
        ldr w2, [x0, 12]
        ",
        find_block!(),
        "
        ldrsw x0, [x0, 8]
        add x0, x0, x1
    3:  sub x0, x0, x4
        ldp x3, x4, [sp, 16]
        ldp x1, x2, [sp], 32
        .cfi_def_cfa_offset 0
        ret
    2:  .cfi_def_cfa_offset 32
        stp x29, x30, [sp, -16]!
        .cfi_def_cfa_offset 48
        .cfi_offset x29, -48
        .cfi_offset x30, -40
        mov x29, sp
        .cfi_def_cfa_register x29
        .irp number, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18
        str x\\number, [sp, -16]!
        .endr
        .irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
        str q\\number, [sp, -16]!
        .endr
        ldrsw x1, [x0, 8]
        ldr w0, [x0, 12]
        ",
        load_function!(),
        "
        blr x16
        .irp number, 31,30,29,28,27,26,25,24,23,22,21,20,19,18,17,16,15,14,13,12,11,10,9,8,7,6,5,4,3,2,1,0
        ldr q\\number, [sp], 16
        .endr
        .irp number, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4
        ldr x\\number, [sp], 16
        .endr
        ldp x29, x30, [sp], 16
        .cfi_def_cfa sp, 32
        .cfi_restore x29
        .cfi_restore x30
        b 3b
        .cfi_endproc
        ",
        first = const FIRST_MODULE,
        header = const VECTOR_HEADER * 8,
        function = sym TLS_SLOW_PATH,
    )
}

/// The PLT has pushed the slot's address and the return address, and `x16` points to `GOT[2]`.
/// Slots start at `GOT[3]`, in the order of `DT_JMPREL`. `x8` is an argument too: it points to
/// the place for a large result.
#[unsafe(naked)]
pub extern "C" fn lazy() {
    naked_asm!(
        "
        .cfi_startproc
        .cfi_def_cfa_offset 16
        .cfi_offset x30, -8
        bti c
        .irp register, x0, x1, x2, x3, x4, x5, x6, x7, x8, q0, q1, q2, q3, q4, q5, q6, q7
        str \\register, [sp, -16]!
        .cfi_adjust_cfa_offset 16
        .endr
        ldr x0, [x16, -8]
        ldr x1, [sp, 17 * 16]
        sub x1, x1, x16
        lsr x1, x1, 3
        sub x1, x1, 1
        ",
        load_function!(),
        "
        blr x16
        mov x16, x0
        .irp register, q7, q6, q5, q4, q3, q2, q1, q0, x8, x7, x6, x5, x4, x3, x2, x1, x0
        ldr \\register, [sp], 16
        .cfi_adjust_cfa_offset -16
        .endr
        ldp x17, x30, [sp], 16
        .cfi_def_cfa_offset 0
        .cfi_restore x30
        br x16
        .cfi_endproc
        ",
        function = sym LAZY_RESOLVER,
    )
}

/// Calls `function(argument)` with the stack pointer at `top`. An unwinder can follow it back.
///
/// # Safety
/// `top` must be the aligned end of a stack that nothing else uses.
#[cfg(feature = "std")]
#[unsafe(naked)]
pub unsafe extern "C-unwind" fn call_on_stack(
    argument: usize,
    function: extern "C-unwind" fn(usize),
    top: usize,
) {
    naked_asm!(
        "
        .cfi_startproc
        bti c
        stp x29, x30, [sp, -16]!
        .cfi_def_cfa_offset 16
        .cfi_offset x29, -16
        .cfi_offset x30, -8
        mov x29, sp
        .cfi_def_cfa_register x29
        mov sp, x2
        blr x1
        mov sp, x29
        ldp x29, x30, [sp], 16
        .cfi_def_cfa sp, 0
        .cfi_restore x29
        .cfi_restore x30
        ret
        .cfi_endproc
        "
    )
}

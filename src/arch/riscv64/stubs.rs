//! Entry points with calling conventions of their own: TLS access and lazy binding.

use super::TLS_BIAS;
use crate::arch::entry::{LAZY_RESOLVER, TLS_SLOW_PATH};
use crate::arch::tls_area::{FIRST_MODULE, VECTOR_HEADER, area_symbol};
use core::arch::naked_asm;

/// The registers that the stubs save are the same on every CPU.
pub fn size_save_area() {}

/// Takes a module id in `t2`. Leaves the module's block in `t1`, or goes to label 2 if the thread has
/// none. It changes `t2` and `t3`.
macro_rules! find_block {
    () => {
        concat!(
            concat!("la.tls.ie t1, ", area_symbol!()),
            "
            add t1, t1, tp
            ld t1, 0(t1)
            li t3, {first}
            sub t2, t2, t3
            ld t3, 0(t1)
            bgeu t2, t3, 2f
            slli t2, t2, 3
            add t1, t1, t2
            ld t1, {header}(t1)
            beqz t1, 2f
            "
        )
    };
}

/// Applies an instruction to each register, with one word after another from `$start(sp)` on.
macro_rules! each {
    ($instruction:literal, $start:literal, $registers:literal) => {
        concat!(
            // With link-time optimisation, assembly does not get the target's extensions.
            "\n.option push\n.option arch, +d\n",
            concat!(".set .Lslot, ", $start, "\n"),
            concat!(".irp register, ", $registers, "\n"),
            concat!($instruction, " \\register, .Lslot(sp)\n"),
            ".set .Lslot, .Lslot + 8\n.endr\n.option pop\n",
        )
    };
}

/// The registers for arguments, in 128 bytes from `16(sp)` on.
macro_rules! each_argument {
    ($integer:literal, $float:literal) => {
        concat!(
            each!($integer, 16, "a0, a1, a2, a3, a4, a5, a6, a7"),
            each!($float, 80, "fa0, fa1, fa2, fa3, fa4, fa5, fa6, fa7"),
        )
    };
}

/// The other registers that a call may change, but for `t1` to `t3`, in 128 bytes after those.
macro_rules! each_temporary {
    ($integer:literal, $float:literal) => {
        concat!(
            each!($integer, 144, "t0, t4, t5, t6"),
            each!(
                $float,
                176,
                "ft0, ft1, ft2, ft3, ft4, ft5, ft6, ft7, ft8, ft9, ft10, ft11"
            ),
        )
    };
}

#[unsafe(naked)]
pub extern "C" fn tls_get_addr() {
    naked_asm!(
        "
        .cfi_startproc
        ld a1, 8(a0)
        li t1, {bias}
        add a1, a1, t1
        ld a0, 0(a0)
        mv t2, a0
        ",
        find_block!(),
        "
        add a0, t1, a1
        ret
    2:  ld t1, {function}
        jr t1
        .cfi_endproc
        ",
        bias = const TLS_BIAS,
        first = const FIRST_MODULE,
        header = const VECTOR_HEADER * 8,
        function = sym TLS_SLOW_PATH,
    )
}

// A descriptor's function takes the descriptor in `a0`, returns through `t0`, and may change no other
// integer or floating-point register.

#[unsafe(naked)]
pub extern "C" fn static_descriptor() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_return_column t0",
        "ld a0, 8(a0)",
        "jr t0",
        ".cfi_endproc"
    )
}

#[unsafe(naked)]
pub extern "C" fn absolute_descriptor() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_return_column t0",
        "ld a0, 8(a0)",
        "sub a0, a0, tp",
        "jr t0",
        ".cfi_endproc"
    )
}

#[unsafe(naked)]
pub extern "C" fn dynamic_descriptor() {
    naked_asm!(
        "
        .cfi_startproc
        .cfi_return_column t0
        addi sp, sp, -32
        .cfi_def_cfa_offset 32
        ",
        each!("sd", 0, "t1, t2, t3"),
        "lwu t2, 12(a0)",
        find_block!(),
        "
        lw a0, 8(a0)
        add t1, t1, a0
    3:  sub a0, t1, tp
        ",
        each!("ld", 0, "t1, t2, t3"),
        "
        addi sp, sp, 32
        .cfi_def_cfa_offset 0
        jr t0
    2:  .cfi_def_cfa_offset 32
        addi sp, sp, -272
        .cfi_def_cfa_offset 304
        sd ra, 0(sp)
        .cfi_rel_offset ra, 0
        ",
        each_argument!("sd", "fsd"),
        each_temporary!("sd", "fsd"),
        "
        .cfi_rel_offset t0, 144
        lw a1, 8(a0)
        lwu a0, 12(a0)
        ld t1, {function}
        jalr t1
        mv t1, a0
        ",
        each_argument!("ld", "fld"),
        each_temporary!("ld", "fld"),
        "
        ld ra, 0(sp)
        .cfi_restore ra
        .cfi_restore t0
        addi sp, sp, 272
        .cfi_def_cfa_offset 32
        j 3b
        .cfi_endproc
        ",
        first = const FIRST_MODULE,
        header = const VECTOR_HEADER * 8,
        function = sym TLS_SLOW_PATH,
    )
}

/// The PLT has put the object's word in `t0`, and in `t1` the slot's distance in bytes from the first.
/// Slots are in the order of `DT_JMPREL`.
#[unsafe(naked)]
pub extern "C" fn lazy() {
    naked_asm!(
        "
        .cfi_startproc
        addi sp, sp, -144
        .cfi_def_cfa_offset 144
        sd ra, 0(sp)
        .cfi_rel_offset ra, 0
        ",
        each_argument!("sd", "fsd"),
        "
        mv a0, t0
        srli a1, t1, 3
        ld t1, {function}
        jalr t1
        mv t1, a0
        ",
        each_argument!("ld", "fld"),
        "
        ld ra, 0(sp)
        .cfi_restore ra
        addi sp, sp, 144
        .cfi_def_cfa_offset 0
        jr t1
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
        addi sp, sp, -16
        .cfi_def_cfa_offset 16
        sd ra, 8(sp)
        sd s0, 0(sp)
        .cfi_offset ra, -8
        .cfi_offset s0, -16
        addi s0, sp, 16
        .cfi_def_cfa s0, 0
        mv sp, a2
        jalr a1
        addi sp, s0, -16
        .cfi_def_cfa sp, 16
        ld ra, 8(sp)
        ld s0, 0(sp)
        .cfi_restore ra
        .cfi_restore s0
        addi sp, sp, 16
        .cfi_def_cfa_offset 0
        ret
        .cfi_endproc
        "
    )
}

//! The code of thunks, which add a fourth argument and jump.

use crate::arch::THUNK_SIZE;

/// Code that loads the word `distance` bytes past its own start into the fourth argument,
/// then jumps to the address in the word after that.
pub fn thunk_code(distance: usize) -> [u8; THUNK_SIZE] {
    const BTI_C: u32 = 0xd503_245f;
    // A function's landing pad accepts a jump only through `x16` or `x17`.
    const BR_X16: u32 = 0xd61f_0200;
    let load = |register: u32, ahead: usize| 0x5800_0000 | (ahead as u32 / 4) << 5 | register;
    let words = [BTI_C, load(3, distance - 4), load(16, distance), BR_X16];
    // Zero is an undefined instruction.
    let mut code = [0; THUNK_SIZE];
    code[..16].copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
    code
}

/// The same for the data at `{data} + .Lthunk`, as `{size}` bytes of assembly.
macro_rules! built_in_thunk {
    () => {
        "
        bti c
        adrp x16, {data} + .Lthunk
        add x16, x16, :lo12:{data} + .Lthunk
        ldp x3, x16, [x16]
        br x16
        .fill {size} - 20, 1, 0
        "
    };
}
pub(in crate::arch) use built_in_thunk;

/// A thunk's target that calls the fourth argument with the first three and the return address,
/// then jumps to the function which that gives. So that function sees the original caller.
#[cfg(all(feature = "std", not(target_feature = "crt-static")))]
#[unsafe(naked)]
pub extern "C" fn choose_and_jump() {
    core::arch::naked_asm!(
        "
        .cfi_startproc
        bti c
        stp x29, x30, [sp, -48]!
        .cfi_adjust_cfa_offset 48
        .cfi_offset x29, -48
        .cfi_offset x30, -40
        mov x29, sp
        stp x0, x1, [sp, 16]
        str x2, [sp, 32]
        mov x16, x3
        mov x3, x30
        blr x16
        mov x16, x0
        ldp x0, x1, [sp, 16]
        ldr x2, [sp, 32]
        ldp x29, x30, [sp], 48
        .cfi_adjust_cfa_offset -48
        .cfi_restore x29
        .cfi_restore x30
        br x16
        .cfi_endproc
        "
    )
}

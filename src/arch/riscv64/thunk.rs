//! The code of thunks, which add a fourth argument and jump.

use crate::arch::THUNK_SIZE;

/// Code that loads the word `distance` bytes past its own start into the fourth argument,
/// then jumps to the address in the word after that.
pub fn thunk_code(distance: usize) -> [u8; THUNK_SIZE] {
    const AUIPC_T1: u32 = 0x0000_0317;
    const ADDI_T1: u32 = 0x0003_0313;
    /// `ld a3, 0(t1)`, `ld t1, 8(t1)` and `jr t1`.
    const REST: [u32; 3] = [0x0003_3683, 0x0083_3303, 0x0003_0067];
    // The low twelve bits are signed.
    let (high, low) = ((distance as u32 + 0x800) & !0xfff, (distance as u32) << 20);
    let words = [AUIPC_T1 | high, ADDI_T1 | low, REST[0], REST[1], REST[2]];
    // Zero is an illegal instruction.
    let mut code = [0; THUNK_SIZE];
    code[..20].copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
    code
}

/// The same for the data at `{data} + .Lthunk`, as `{size}` bytes of assembly, which neither the
/// assembler nor the linker may shorten.
macro_rules! built_in_thunk {
    () => {
        "
        .option push
        .option norvc
        .option norelax
        lla t1, {data} + .Lthunk
        ld a3, 0(t1)
        ld t1, 8(t1)
        jr t1
        .fill {size} - 20, 1, 0
        .option pop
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
        addi sp, sp, -32
        .cfi_def_cfa_offset 32
        sd ra, 24(sp)
        .cfi_offset ra, -8
        sd a0, 0(sp)
        sd a1, 8(sp)
        sd a2, 16(sp)
        mv t1, a3
        mv a3, ra
        jalr t1
        mv t1, a0
        ld a0, 0(sp)
        ld a1, 8(sp)
        ld a2, 16(sp)
        ld ra, 24(sp)
        .cfi_restore ra
        addi sp, sp, 32
        .cfi_def_cfa_offset 0
        jr t1
        .cfi_endproc
        "
    )
}

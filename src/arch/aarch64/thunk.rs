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

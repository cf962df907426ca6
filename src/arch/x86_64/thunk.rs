//! The code of thunks, which add a fourth argument and jump.

use crate::arch::THUNK_SIZE;

/// Code that loads the word `distance` bytes past its own start into the fourth argument,
/// then jumps to the address in the word after that.
pub fn thunk_code(distance: usize) -> [u8; THUNK_SIZE] {
    let mut code = [0xcc; THUNK_SIZE];
    // endbr64; mov rcx, [rip + context]
    code[..7].copy_from_slice(&[0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0x8b, 0x0d]);
    code[7..11].copy_from_slice(&(distance as u32 - 11).to_le_bytes());
    // jmp [rip + target]
    code[11..13].copy_from_slice(&[0xff, 0x25]);
    code[13..17].copy_from_slice(&(distance as u32 + 8 - 17).to_le_bytes());
    code
}

/// The same for the data at `{data} + .Lthunk`, as `{size}` bytes of assembly.
macro_rules! built_in_thunk {
    () => {
        "
        endbr64
        mov rcx, qword ptr [rip + {data} + .Lthunk]
        jmp qword ptr [rip + {data} + .Lthunk + 8]
        .fill {size} - 17, 1, 0xcc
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
        endbr64
        mov rax, rcx
        mov rcx, [rsp]
        sub rsp, 24
        .cfi_adjust_cfa_offset 24
        mov [rsp], rdi
        mov [rsp + 8], rsi
        mov [rsp + 16], rdx
        call rax
        mov rdi, [rsp]
        mov rsi, [rsp + 8]
        mov rdx, [rsp + 16]
        add rsp, 24
        .cfi_adjust_cfa_offset -24
        jmp rax
        .cfi_endproc
        "
    )
}

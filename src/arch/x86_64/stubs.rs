//! Entry points with calling conventions of their own: TLS access and lazy binding.

use crate::arch::entry::{LAZY_RESOLVER, TLS_SLOW_PATH};
use crate::arch::tls_area::{FIRST_MODULE, VECTOR_HEADER, area_symbol};
use core::arch::naked_asm;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

static SAVE_MASK: AtomicU32 = AtomicU32::new(0);
static SAVE_SIZE: AtomicUsize = AtomicUsize::new(0);

/// Call it before a stub that saves the vector state can run.
pub fn size_save_area() {
    if SAVE_SIZE.load(Ordering::Acquire) == 0 {
        let (mask, size) = super::cpuid::save_area();
        SAVE_MASK.store(mask, Ordering::Relaxed);
        SAVE_SIZE.store(size, Ordering::Release);
    }
}

/// Calls `{function}(rdi, rsi)` with the vector and x87 state saved, and leaves the result in
/// `r11`. It moves `rsp`, which the caller restores from `rbp`.
macro_rules! call_saving_vectors {
    () => {
        "
        sub rsp, qword ptr [rip + {size}]
        and rsp, -64
        mov eax, dword ptr [rip + {mask}]
        test eax, eax
        jz 7f
        # XRSTOR faults unless the reserved part of the header is zero.
        xor edx, edx
        .irp word, 512, 520, 528, 536, 544, 552, 560, 568
        mov qword ptr [rsp + \\word], rdx
        .endr
        xsave64 [rsp]
        call qword ptr [rip + {function}]
        mov r11, rax
        mov eax, dword ptr [rip + {mask}]
        xor edx, edx
        xrstor64 [rsp]
        jmp 8f
    7:  fxsave64 [rsp]
        call qword ptr [rip + {function}]
        mov r11, rax
        fxrstor64 [rsp]
    8:
        "
    };
}

#[unsafe(naked)]
pub extern "C" fn tls_get_addr() {
    naked_asm!(
        ".cfi_startproc",
        ".p2align 6",
        "endbr64",
        concat!("mov rax, qword ptr [rip + ", area_symbol!(), "@GOTTPOFF]"),
        "
        mov rax, qword ptr fs:[rax]
        mov rcx, qword ptr [rdi]
        sub rcx, {first}
        cmp rcx, qword ptr [rax]
        jae 2f
        mov rax, qword ptr [rax + 8 * rcx + {header}]
        test rax, rax
        jz 2f
        add rax, qword ptr [rdi + 8]
        ret
        # Older compilers call this with a misaligned stack.
    2:  push rbp
        .cfi_def_cfa_offset 16
        .cfi_offset rbp, -16
        mov rbp, rsp
        .cfi_def_cfa_register rbp
        and rsp, -16
        mov rsi, qword ptr [rdi + 8]
        mov rdi, qword ptr [rdi]
        call qword ptr [rip + {function}]
        leave
        .cfi_def_cfa rsp, 8
        ret
        .cfi_endproc
        ",
        first = const FIRST_MODULE,
        header = const VECTOR_HEADER * 8,
        function = sym TLS_SLOW_PATH,
    )
}

#[unsafe(naked)]
pub extern "C" fn static_descriptor() {
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "mov rax, qword ptr [rax + 8]",
        "ret",
        ".cfi_endproc"
    )
}

#[unsafe(naked)]
pub extern "C" fn absolute_descriptor() {
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "mov rax, qword ptr [rax + 8]",
        "sub rax, qword ptr fs:0",
        "ret",
        ".cfi_endproc",
    )
}

/// Takes the descriptor in `rax`, and may change only `rax` and the flags.
#[unsafe(naked)]
pub extern "C" fn dynamic_descriptor() {
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "mov qword ptr [rsp - 8], rcx",
        "mov qword ptr [rsp - 16], rdx",
        concat!("mov rdx, qword ptr [rip + ", area_symbol!(), "@GOTTPOFF]"),
        "
        mov rdx, qword ptr fs:[rdx]
        mov ecx, dword ptr [rax + 12]
        sub rcx, {first}
        cmp rcx, qword ptr [rdx]
        jae 2f
        mov rdx, qword ptr [rdx + 8 * rcx + {header}]
        test rdx, rdx
        jz 2f
        movsxd rax, dword ptr [rax + 8]
        add rax, rdx
        sub rax, qword ptr fs:0
        mov rcx, qword ptr [rsp - 8]
        mov rdx, qword ptr [rsp - 16]
        ret
    2:  mov rcx, qword ptr [rsp - 8]
        mov rdx, qword ptr [rsp - 16]
        push rbp
        .cfi_def_cfa_offset 16
        .cfi_offset rbp, -16
        mov rbp, rsp
        .cfi_def_cfa_register rbp
        .irp register, rcx, rdx, rsi, rdi, r8, r9, r10, r11
        push \\register
        .endr
        mov edi, dword ptr [rax + 12]
        movsxd rsi, dword ptr [rax + 8]
        ",
        call_saving_vectors!(),
        "
        mov rax, r11
        sub rax, qword ptr fs:0
        lea rsp, [rbp - 64]
        .irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rbp
        pop \\register
        .endr
        .cfi_def_cfa rsp, 8
        ret
        .cfi_endproc
        ",
        first = const FIRST_MODULE,
        header = const VECTOR_HEADER * 8,
        function = sym TLS_SLOW_PATH,
        size = sym SAVE_SIZE,
        mask = sym SAVE_MASK,
    )
}

/// The PLT has pushed the slot's index and then `GOT[1]`. `rax` counts a variadic call's vector
/// arguments and `r10` is the static chain, so both are arguments too.
#[unsafe(naked)]
pub extern "C" fn lazy() {
    naked_asm!(
        "
        .cfi_startproc
        .cfi_def_cfa_offset 24
        endbr64
        push rbp
        .cfi_def_cfa_offset 32
        .cfi_offset rbp, -32
        mov rbp, rsp
        .cfi_def_cfa_register rbp
        .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10
        push \\register
        .endr
        mov rdi, qword ptr [rbp + 8]
        mov rsi, qword ptr [rbp + 16]
        ",
        call_saving_vectors!(),
        "
        lea rsp, [rbp - 64]
        .irp register, r10, r9, r8, rdi, rsi, rdx, rcx, rax, rbp
        pop \\register
        .endr
        .cfi_def_cfa rsp, 24
        .cfi_restore rbp
        add rsp, 16
        .cfi_def_cfa_offset 8
        jmp r11
        .cfi_endproc
        ",
        function = sym LAZY_RESOLVER,
        size = sym SAVE_SIZE,
        mask = sym SAVE_MASK,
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
        push rbp
        .cfi_def_cfa_offset 16
        .cfi_offset rbp, -16
        mov rbp, rsp
        .cfi_def_cfa_register rbp
        mov rsp, rdx
        call rsi
        leave
        .cfi_def_cfa rsp, 8
        ret
        .cfi_endproc
        "
    )
}

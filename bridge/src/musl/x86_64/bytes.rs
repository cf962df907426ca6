//! The commonest functions on memory and strings, 16 bytes at a time. musl's take a word or a byte
//! at a time, or start a string instruction for even the shortest copy.
//!
//! They need only SSE2, which every CPU has; a short copy and `strlen` use AVX2 where they can. A
//! search may read past its last byte, but never into another page. They are in assembly so that a
//! debug build of the host does not slow them.

use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

exports! { memmove memset memcmp memchr strlen strchr strcmp strncmp }

/// The body of a function that leaves the stack alone. Its section, and so it, starts a cache line.
macro_rules! leaf {
    ($($text:expr),+ $(; $($operand:tt)*)?) => {
        core::arch::naked_asm!(".p2align 6", ".cfi_startproc", $($text,)+ ".cfi_endproc", $($($operand)*)?)
    };
}

/// Fills `xmm0` with the low byte of `esi`.
macro_rules! spread_byte {
    () => {
        "movd xmm0, esi; punpcklbw xmm0, xmm0; punpcklwd xmm0, xmm0; pshufd xmm0, xmm0, 0"
    };
}

/// From this length on, a string instruction repays its start.
const LONG: usize = 2048;

/// The longest copy that is made with AVX2, or 0 if the CPU lacks that.
static WIDE: AtomicUsize = AtomicUsize::new(0);

pub(in crate::musl) fn prepare() {
    if std::is_x86_feature_detected!("avx2") {
        WIDE.store(256, Relaxed);
    }
}

/// Up to 128 bytes, or [`WIDE`], all is read before any is written, from both ends. Beyond that, the
/// 64 bytes that the loop comes to last are read first.
#[unsafe(naked)]
pub(in crate::musl) unsafe extern "C" fn memmove(
    to: *mut c_void,
    from: *const c_void,
    count: usize,
) -> *mut c_void {
    leaf!(
        "
        mov rax, rdi
        cmp rdx, 32; jb 23f
        cmp rdx, [rip + {wide}]; ja 21f
        vmovups ymm0, [rsi]; vmovups ymm1, [rsi + rdx - 32]
        cmp rdx, 64; ja 24f
        vmovups [rdi], ymm0; vmovups [rdi + rdx - 32], ymm1
        vzeroupper
        ret
        .p2align 4
    23: cmp edx, 16; jb 6f
        movups xmm4, [rsi]; movups xmm3, [rsi + rdx - 16]
        movups [rdi], xmm4; movups [rdi + rdx - 16], xmm3
        ret
        .p2align 4
    24: vmovups ymm2, [rsi + 32]; vmovups ymm3, [rsi + rdx - 64]
        cmp edx, 128; jbe 25f
        vmovups ymm4, [rsi + 64]; vmovups ymm5, [rsi + rdx - 96]
        vmovups ymm6, [rsi + 96]; vmovups ymm7, [rsi + rdx - 128]
        vmovups [rdi + 64], ymm4; vmovups [rdi + 96], ymm6
        vmovups [rdi + rdx - 128], ymm7; vmovups [rdi + rdx - 96], ymm5
    25: vmovups [rdi], ymm0; vmovups [rdi + 32], ymm2
        vmovups [rdi + rdx - 64], ymm3; vmovups [rdi + rdx - 32], ymm1
        vzeroupper
        ret

    21: movups xmm4, [rsi]; movups xmm3, [rsi + rdx - 16]
        movups xmm5, [rsi + 16]; movups xmm2, [rsi + rdx - 32]
        cmp rdx, 64; jbe 2f
        movups xmm6, [rsi + 32]; movups xmm1, [rsi + rdx - 48]
        movups xmm7, [rsi + 48]; movups xmm0, [rsi + rdx - 64]
        cmp rdx, 128; ja 4f
    22: movups [rdi + 48], xmm7; movups [rdi + rdx - 64], xmm0
        movups [rdi + 32], xmm6; movups [rdi + rdx - 48], xmm1
    2:  movups [rdi + 16], xmm5; movups [rdi + rdx - 32], xmm2
        movups [rdi], xmm4; movups [rdi + rdx - 16], xmm3
        ret

        // The middle goes in aligned steps of rsi from rcx, for as long as r8 says.
    4:  mov r9, rsi; sub r9, rdi
        mov r8, rdi; sub r8, rsi
        cmp r8, rdx; jb 42f
        cmp rdx, {long}; jb 41f
        cmp r9, rdx; jb 41f
        mov rcx, rdx; rep movsb
        ret
    41: lea rcx, [rdi + 64]; and rcx, -16
        mov esi, 64
        lea r8, [rdi + rdx - 65]; sub r8, rcx
        jmp 5f
    42: lea rcx, [rdi + rdx - 113]; and rcx, -16
        mov rsi, -64
        lea r8, [rcx - 1]; sub r8, rdi
    5:  movups xmm8, [rcx + r9]; movups xmm9, [rcx + r9 + 16]
        movups xmm10, [rcx + r9 + 32]; movups xmm11, [rcx + r9 + 48]
        movaps [rcx], xmm8; movaps [rcx + 16], xmm9
        movaps [rcx + 32], xmm10; movaps [rcx + 48], xmm11
        add rcx, rsi
        sub r8, 64; jae 5b
        jmp 22b

        .p2align 4
    6:  cmp edx, 8; jb 7f
        mov rcx, [rsi]; mov rsi, [rsi + rdx - 8]
        mov [rdi], rcx; mov [rdi + rdx - 8], rsi
        ret
    7:  cmp edx, 4; jb 8f
        mov ecx, [rsi]; mov esi, [rsi + rdx - 4]
        mov [rdi], ecx; mov [rdi + rdx - 4], esi
        ret
    8:  cmp edx, 1; jb 9f
        movzx ecx, byte ptr [rsi]; je 82f
        movzx esi, word ptr [rsi + rdx - 2]; mov [rdi + rdx - 2], si
    82: mov [rdi], cl
    9:  ret
        ";
        long = const LONG, wide = sym WIDE
    )
}

#[unsafe(naked)]
pub(in crate::musl) unsafe extern "C" fn memset(
    to: *mut c_void,
    byte: c_int,
    count: usize,
) -> *mut c_void {
    leaf!(
        spread_byte!(),
        "
        mov rax, rdi
        cmp rdx, 16; jb 5f
        movups [rdi], xmm0; movups [rdi + rdx - 16], xmm0
        cmp rdx, 32; jbe 3f
        cmp rdx, {long}; jae 4f
        lea rdx, [rdi + rdx - 32]
        movups [rdx], xmm0
        add rdi, 16; and rdi, -16
    2:  cmp rdi, rdx; jae 3f
        movaps [rdi], xmm0; movaps [rdi + 16], xmm0
        add rdi, 32; jmp 2b
    3:  ret
    4:  mov rcx, rdx; mov rdx, rdi; mov eax, esi
        rep stosb
        mov rax, rdx
        ret
    5:  cmp edx, 8; jb 6f
        movq [rdi], xmm0; movq [rdi + rdx - 8], xmm0
        ret
    6:  cmp edx, 4; jb 7f
        movd [rdi], xmm0; movd [rdi + rdx - 4], xmm0
        ret
    7:  test edx, edx; jz 3b
        mov [rdi], sil; mov [rdi + rdx - 1], sil
        shr edx, 1; mov [rdi + rdx], sil
        ret
        ";
        long = const LONG
    )
}

/// Compares at most `rdx` bytes of `rdi` and `rsi`, counting in `rcx`. `$vector` may clear more bytes
/// of `xmm1`, in which a zero ends the comparison, and `$byte` may leave for `9f` after an equal byte.
macro_rules! compare {
    ($vector:literal, $byte:literal) => {
        leaf!(
            "
            xor ecx, ecx
            pxor xmm2, xmm2
        2:  cmp rcx, rdx; jae 9f
            lea eax, [rdi + rcx + 16]; test eax, 0xff0; jz 4f
            lea eax, [rsi + rcx + 16]; test eax, 0xff0; jz 4f
            movups xmm0, [rdi + rcx]; movups xmm1, [rsi + rcx]
            pcmpeqb xmm1, xmm0
            ",
            $vector,
            "
            pcmpeqb xmm1, xmm2; pmovmskb eax, xmm1
            test eax, eax; jnz 3f
            add rcx, 16; jmp 2b
        3:  rep bsf eax, eax; add rcx, rax
            cmp rcx, rdx; jae 9f
            movzx eax, byte ptr [rdi + rcx]; movzx edx, byte ptr [rsi + rcx]
            sub eax, edx
            ret
            // Near the end of a page, one byte at a time.
        4:  movzx eax, byte ptr [rdi + rcx]; movzx r8d, byte ptr [rsi + rcx]
            sub eax, r8d; jz 5f
            ret
        5:
            ",
            $byte,
            "
            inc rcx; jmp 2b
        9:  xor eax, eax
            ret
            "
        )
    };
}

#[unsafe(naked)]
unsafe extern "C" fn memcmp(left: *const c_void, right: *const c_void, count: usize) -> c_int {
    compare!("", "")
}

#[unsafe(naked)]
unsafe extern "C" fn strncmp(left: *const c_char, right: *const c_char, most: usize) -> c_int {
    compare!("pand xmm1, xmm0", "test r8d, r8d; jz 9f")
}

#[unsafe(naked)]
unsafe extern "C" fn strcmp(left: *const c_char, right: *const c_char) -> c_int {
    leaf!("mov rdx, -1; jmp {bounded}"; bounded = sym strncmp)
}

// The searches read aligned blocks, and shift out of the first one's mask what lies before the start.
// Only with AVX2 is the first block unaligned, unless it would leave its page.

#[unsafe(naked)]
unsafe extern "C" fn strlen(text: *const c_char) -> usize {
    leaf!(
        "
        cmp qword ptr [rip + {wide}], 0; je 5f
        lea eax, [rdi + 32]; test eax, 0xfe0; jz 5f
        vpxor xmm0, xmm0, xmm0
        vpcmpeqb ymm1, ymm0, [rdi]; vpmovmskb eax, ymm1
        test eax, eax; jz 3f
        rep bsf eax, eax
        vzeroupper
        ret
        .p2align 4
    3:  mov rdx, rdi; and rdx, -32
    4:  vpcmpeqb ymm1, ymm0, [rdx + 32]; vpmovmskb eax, ymm1
        add rdx, 64
        test eax, eax; jz 42f
        rep bsf eax, eax
        sub rdx, rdi; lea rax, [rax + rdx - 32]
        vzeroupper
        ret
    42: vpcmpeqb ymm1, ymm0, [rdx]; vpmovmskb eax, ymm1
        test eax, eax; jz 4b
        rep bsf eax, eax
        sub rdx, rdi; add rax, rdx
        vzeroupper
        ret

    5:  pxor xmm0, xmm0
        mov ecx, edi; mov rdx, rdi; and rdx, -32
        movaps xmm1, [rdx]; pcmpeqb xmm1, xmm0; pmovmskb eax, xmm1
        movaps xmm1, [rdx + 16]; pcmpeqb xmm1, xmm0; pmovmskb esi, xmm1
        shl esi, 16; or eax, esi
        shr eax, cl; test eax, eax; jz 2f
        rep bsf eax, eax
        ret
    2:  add rdx, 32
        movaps xmm1, [rdx]; movaps xmm2, [rdx + 16]
        pminub xmm2, xmm1; pcmpeqb xmm2, xmm0; pmovmskb esi, xmm2
        test esi, esi; jz 2b
        pcmpeqb xmm1, xmm0; pmovmskb eax, xmm1
        shl esi, 16; or eax, esi
        rep bsf eax, eax
        sub rdx, rdi; add rax, rdx
        ret
        ";
        wide = sym WIDE
    )
}

/// The lesser of a byte and its XOR with the wanted one is zero both at a match and at the end.
#[unsafe(naked)]
unsafe extern "C" fn strchr(text: *const c_char, wanted: c_int) -> *mut c_char {
    leaf!(
        spread_byte!(),
        "
        pxor xmm2, xmm2
        mov ecx, edi; and ecx, 15; and rdi, -16
    2:  movaps xmm1, [rdi]; pxor xmm1, xmm0; pminub xmm1, [rdi]
        pcmpeqb xmm1, xmm2; pmovmskb eax, xmm1
        shr eax, cl; test eax, eax; jnz 3f
        add rdi, 16; xor ecx, ecx; jmp 2b
    3:  rep bsf eax, eax
        add rdi, rcx; add rax, rdi
        xor edx, edx
        cmp [rax], sil; cmovne rax, rdx
        ret
        "
    )
}

#[unsafe(naked)]
unsafe extern "C" fn memchr(memory: *const c_void, wanted: c_int, count: usize) -> *mut c_void {
    leaf!(
        spread_byte!(),
        "
        mov ecx, edi; and ecx, 15
        xor esi, esi
    2:  cmp rsi, rdx; jae 4f
        lea r8, [rdi + rsi]; and r8, -16
        movaps xmm1, [r8]; pcmpeqb xmm1, xmm0; pmovmskb eax, xmm1
        shr eax, cl; test eax, eax; jnz 3f
        sub rsi, rcx; add rsi, 16; xor ecx, ecx; jmp 2b
    3:  rep bsf eax, eax; add rax, rsi
        cmp rax, rdx; jae 4f
        add rax, rdi
        ret
    4:  xor eax, eax
        ret
        "
    )
}

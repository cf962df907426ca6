//! Linux and its libcs, as far as rustix does not cover them, on x86-64.

use core::arch::asm;

/// Words in glibc's `pthread_mutex_t`.
#[allow(dead_code, reason = "only one host reads ld.so's locks")]
pub const GLIBC_MUTEX_WORDS: usize = 5;

#[allow(dead_code, reason = "only one host opens files for glibc")]
pub const OPENAT: usize = 257;
pub const RT_SIGPROCMASK: usize = 14;
#[cfg(not(feature = "std"))]
pub const CLOCK_GETTIME: usize = 228;

/// Makes a system call that `rustix` does not offer. A failure is a negative error number.
///
/// # Safety
/// The arguments must be valid for that call.
pub unsafe fn syscall(number: usize, arguments: [usize; 4]) -> isize {
    let result;
    // SAFETY: the caller vouches for the call; the kernel clobbers only `rcx` and `r11`.
    unsafe {
        asm!(
            "syscall",
            inout("rax") number => result,
            in("rdi") arguments[0], in("rsi") arguments[1],
            in("rdx") arguments[2], in("r10") arguments[3],
            out("rcx") _, out("r11") _,
            options(nostack),
        );
    }
    result
}

/// Asks with valgrind's client request, which a real CPU runs as instructions that do nothing.
pub fn may_be_under_valgrind() -> bool {
    const RUNNING_ON_VALGRIND: usize = 0x1001;
    let (request, mut layers) = ([RUNNING_ON_VALGRIND, 0, 0, 0, 0, 0], 0_usize);
    // SAFETY: the rotations make two whole turns, and valgrind only reads the request.
    unsafe {
        asm!(
            "rol rdi, 3; rol rdi, 13; rol rdi, 61; rol rdi, 51; xchg rbx, rbx",
            in("rax") &raw const request,
            inout("rdx") layers,
            options(nostack, readonly),
        );
    }
    layers != 0
}

#[cfg(not(feature = "std"))]
const ARCH_PRCTL: usize = 158;

#[cfg(not(feature = "std"))]
pub fn has_thread_pointer() -> bool {
    const ARCH_GET_FS: usize = 0x1003;
    // Should a filter refuse the call, this value says that the embedder has seen to it.
    let mut base = usize::MAX;
    // SAFETY: the kernel writes one word to `base`.
    unsafe { syscall(ARCH_PRCTL, [ARCH_GET_FS, &raw mut base as usize, 0, 0]) };
    base != 0
}

/// # Safety
/// `pointer` must be a writable control block that lives for ever, and the thread must have none.
#[cfg(not(feature = "std"))]
pub unsafe fn set_thread_pointer(pointer: usize) {
    const ARCH_SET_FS: usize = 0x1002;
    // SAFETY: the block is writable, and nothing depends on an earlier one.
    unsafe {
        (pointer as *mut usize).write(pointer);
        syscall(ARCH_PRCTL, [ARCH_SET_FS, pointer, 0, 0]);
    }
}

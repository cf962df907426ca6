//! Linux and its libcs, as far as rustix does not cover them, on AArch64.

use core::arch::asm;

/// Words in glibc's `pthread_mutex_t`.
#[allow(dead_code, reason = "only one host reads ld.so's locks")]
pub const GLIBC_MUTEX_WORDS: usize = 6;

#[allow(dead_code, reason = "only one host opens files for glibc")]
pub const OPENAT: usize = 56;
pub const RT_SIGPROCMASK: usize = 135;
#[cfg(not(feature = "std"))]
pub const CLOCK_GETTIME: usize = 113;

/// Nothing asks valgrind here, which costs an open one `mmap` for each library.
pub fn may_be_under_valgrind() -> bool {
    true
}

/// Makes a system call that `rustix` does not offer. A failure is a negative error number.
///
/// # Safety
/// The arguments must be valid for that call.
pub unsafe fn syscall(number: usize, arguments: [usize; 4]) -> isize {
    let result;
    // SAFETY: the caller vouches for the call; the kernel changes only `x0`.
    unsafe {
        asm!(
            "svc 0",
            in("x8") number,
            inout("x0") arguments[0] => result,
            in("x1") arguments[1], in("x2") arguments[2], in("x3") arguments[3],
            options(nostack, preserves_flags),
        );
    }
    result
}

#[cfg(not(feature = "std"))]
pub fn has_thread_pointer() -> bool {
    super::thread_pointer() != 0
}

/// # Safety
/// `pointer` must be a writable control block that lives for ever, and the thread must have none.
#[cfg(not(feature = "std"))]
pub unsafe fn set_thread_pointer(pointer: usize) {
    // SAFETY: nothing depends on an earlier one.
    unsafe { asm!("msr tpidr_el0, {}", in(reg) pointer, options(nostack, preserves_flags)) };
}

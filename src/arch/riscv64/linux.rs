//! Linux and its libcs, as far as rustix does not cover them, on RISC-V.

use core::arch::asm;
use core::ffi::c_int;

/// Words in glibc's `pthread_mutex_t`.
#[allow(dead_code, reason = "only one host reads ld.so's locks")]
pub const GLIBC_MUTEX_WORDS: usize = 5;

#[allow(dead_code, reason = "only one host opens files for glibc")]
pub const OPENAT: usize = 56;
pub const RT_SIGPROCMASK: usize = 135;
#[cfg(not(feature = "std"))]
pub const CLOCK_GETTIME: usize = 113;
const HWPROBE: usize = 258;
pub(super) const FLUSH_ICACHE: usize = 259;

/// Nothing asks valgrind here, which costs an open one `mmap` for each library.
pub fn may_be_under_valgrind() -> bool {
    true
}

/// Makes a system call that `rustix` does not offer. A failure is a negative error number.
///
/// # Safety
/// The arguments must be valid for that call.
pub unsafe fn syscall(number: usize, [a, b, c, d]: [usize; 4]) -> isize {
    // SAFETY: the caller's promise.
    unsafe { with_five(number, [a, b, c, d, 0]) }
}

/// # Safety
/// As for [`syscall`].
unsafe fn with_five(number: usize, arguments: [usize; 5]) -> isize {
    let result;
    // SAFETY: the caller vouches for the call; the kernel changes only `a0`.
    unsafe {
        asm!(
            "ecall",
            in("a7") number,
            inout("a0") arguments[0] => result,
            in("a1") arguments[1], in("a2") arguments[2],
            in("a3") arguments[3], in("a4") arguments[4],
            options(nostack, preserves_flags),
        );
    }
    result
}

pub(super) type Probe = unsafe extern "C" fn(usize, usize, usize, usize, u32) -> c_int;

/// `__riscv_hwprobe`, by which an ifunc resolver asks about extensions. It gives 0 or an error number.
///
/// # Safety
/// The arguments must be valid for that function.
pub(super) unsafe extern "C" fn probe_hardware(
    pairs: usize,
    count: usize,
    set_size: usize,
    set: usize,
    flags: u32,
) -> c_int {
    // SAFETY: the caller's promise.
    -unsafe { with_five(HWPROBE, [pairs, count, set_size, set, flags as usize]) } as c_int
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
    unsafe { asm!("mv tp, {}", in(reg) pointer, options(nostack, preserves_flags)) };
}

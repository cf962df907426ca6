//! What glibc offers on AArch64 alone, and what it chooses otherwise than on other CPUs.

use core::arch::naked_asm;
use core::ffi::c_int;

use crate::errno::fail;
use crate::export::Adapter;
use crate::version::Audience;

exports! { pkey_get pkey_set _mcount; __fpu_control }

/// `PTHREAD_STACK_MIN`.
pub(in crate::musl) const SMALLEST_STACK: usize = 128 << 10;
/// `MINSIGSTKSZ`.
pub(in crate::musl) const SMALLEST_SIGNAL_STACK: i64 = 5120;
/// The TLS vector and the stack's canary are at the end of musl's record of a thread.
pub(in crate::musl) const WORDS_AT_THREAD_POINTER: usize = 0;
/// The type of the session and the time in a login record.
pub(in crate::musl) type LoginWord = i64;

/// What the machine's character sets import from ld.so. No pointer that we give them is hidden.
pub(in crate::musl) const PRIVATE: &[Adapter] = &[Adapter::new(
    "__pointer_chk_guard",
    Audience::Private,
    (&raw const NO_GUARD).cast(),
)];
static NO_GUARD: usize = 0;

/// FPCR at start-up.
static __fpu_control: u32 = 0;

/// Code built with `-pg` calls this from each function. glibc's too records nothing unless the
/// program was linked for profiling.
#[unsafe(naked)]
unsafe extern "C" fn _mcount() {
    naked_asm!("ret")
}

/// The release that the bridge stands for has no protection keys on this CPU.
extern "C" fn pkey_get() -> c_int {
    fail(libc::ENOSYS, -1)
}

use pkey_get as pkey_set;

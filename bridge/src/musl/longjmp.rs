//! `longjmp`, plain and fortified.

use core::ffi::c_int;
use core::ptr::{null, null_mut};

use super::cancel::leave_frames_below;
use super::jump::Registers;
use crate::abort::fatal;

exports! { longjmp _longjmp siglongjmp __longjmp_chk }

/// glibc's `jmp_buf`. The buffer of `pthread_cleanup_push` ends before the mask.
#[repr(C)]
pub(super) struct Buffer {
    registers: Registers,
    mask_was_saved: c_int,
    mask: libc::sigset_t,
}

/// The end of `sigsetjmp`.
pub(super) unsafe extern "C" fn save_mask(buffer: *mut Buffer, wanted: c_int) -> c_int {
    (*buffer).mask_was_saved = (wanted != 0).into();
    if wanted != 0 {
        libc::sigprocmask(libc::SIG_BLOCK, null(), &raw mut (*buffer).mask);
    }
    0
}

/// A signal handler may jump out of a cancellation point, whose handler must not stay on the chain.
unsafe extern "C" fn longjmp(buffer: *const Buffer, value: c_int) -> ! {
    let registers = &(*buffer).registers;
    leave_frames_below(registers.stack_pointer(), false);
    // musl's `sigsetjmp` restores the mask itself.
    if !registers.is_plain() && (*buffer).mask_was_saved != 0 {
        libc::sigprocmask(libc::SIG_SETMASK, &raw const (*buffer).mask, null_mut());
    }
    registers.resume(value)
}

use {longjmp as _longjmp, longjmp as siglongjmp};

/// Refuses a jump to a frame that has returned, which is one deeper than ours, unless the jump
/// leaves the alternate signal stack.
unsafe extern "C" fn __longjmp_chk(buffer: *const Buffer, value: c_int) -> ! {
    let target = (*buffer).registers.stack_pointer();
    let mut alternate: libc::stack_t = core::mem::zeroed();
    if target < (&raw const alternate).addr() && libc::sigaltstack(null(), &mut alternate) == 0 {
        // A frame whose last array is the signal stack has its stack pointer at the very bottom.
        let height = target.wrapping_sub(alternate.ss_sp.addr());
        if alternate.ss_flags & libc::SS_ONSTACK == 0 || (1..=alternate.ss_size).contains(&height) {
            fatal("*** longjmp causes uninitialized stack frame ***: terminated\n")
        }
    }
    longjmp(buffer, value)
}

//! Cancellation points that a cancelled thread can unwind from: each call is made from a frame that
//! has unwind tables and a handler on musl's chain, which drops musl's frames and unwinds from there.

use core::arch::naked_asm;
use core::ffi::c_int;

use crate::musl::cancel::{__pthread_unwind_next, _pthread_cleanup_pop, _pthread_cleanup_push};

/// Calls the function in x9 with up to eight integer arguments.
#[unsafe(naked)]
pub(in crate::musl) unsafe extern "C" fn call_cancellable() {
    naked_asm!(
        ".cfi_startproc",
        // The handler's record at 0, x19 to x30 at 32, d8 to d15 at 128. The unwinder finds the
        // caller's registers there, whatever musl has done to them.
        "sub sp, sp, 192",
        ".cfi_def_cfa_offset 192",
        ".irp n, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30",
        "str x\\n, [sp, 32 + 8 * (\\n - 19)]",
        ".cfi_rel_offset x\\n, 32 + 8 * (\\n - 19)",
        ".endr",
        ".irp n, 8, 9, 10, 11, 12, 13, 14, 15",
        "str d\\n, [sp, 128 + 8 * (\\n - 8)]",
        ".cfi_rel_offset d\\n, 128 + 8 * (\\n - 8)",
        ".endr",
        "add x29, sp, 112",
        "mov x19, x9",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "mov x2\\n, x\\n",
        ".endr",
        "mov x0, sp",
        "adr x1, 2f",
        "mov x2, sp",
        "bl {push}",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "mov x\\n, x2\\n",
        ".endr",
        "blr x19",
        "mov x19, x0",
        "mov x0, sp",
        "mov w1, 0",
        "bl {pop}",
        "mov x0, x19",
        ".cfi_remember_state",
        ".irp n, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30",
        "ldr x\\n, [sp, 32 + 8 * (\\n - 19)]",
        ".cfi_restore x\\n",
        ".endr",
        ".irp n, 8, 9, 10, 11, 12, 13, 14, 15",
        ".cfi_restore d\\n",
        ".endr",
        "add sp, sp, 192",
        ".cfi_def_cfa_offset 0",
        "ret",
        ".cfi_restore_state",
        "2:",
        "mov sp, x0",
        "bl {unwind}",
        "udf 0",
        ".cfi_endproc",
        push = sym _pthread_cleanup_push,
        pop = sym _pthread_cleanup_pop,
        unwind = sym __pthread_unwind_next,
    )
}

/// Defines `$name`, which calls musl's `$function` through [`call_cancellable`].
macro_rules! define_point {
    ($name:ident = $function:ident) => {
        #[unsafe(naked)]
        unsafe extern "C-unwind" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                concat!("adrp x9, ", stringify!($function)),
                concat!("add x9, x9, :lo12:", stringify!($function)),
                "b {call}",
                ".cfi_endproc",
                call = sym crate::musl::points::call_cancellable,
            )
        }
    };
}

/// Where a signal interrupted its thread.
pub(in crate::musl) fn program_counter(context: &mut libc::ucontext_t) -> &mut u64 {
    &mut context.uc_mcontext.pc
}

/// Installs a handler for one of musl's own signals. It returns through musl's code, which the
/// unwinder knows.
pub(in crate::musl) unsafe fn install_handler(signal: c_int, handler: usize) {
    const SA_RESTORER: c_int = 0x0400_0000;
    unsafe extern "C" {
        fn __restore_rt();
    }
    let flags = libc::SA_SIGINFO | libc::SA_RESTART | SA_RESTORER;
    let action = [
        handler,
        flags as usize,
        __restore_rt as *const () as usize,
        0,
    ];
    libc::syscall(libc::SYS_rt_sigaction, signal, &action, 0usize, 8usize);
}

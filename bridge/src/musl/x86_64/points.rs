//! Cancellation points that a cancelled thread can unwind from.
//!
//! glibc cancels a thread by unwinding it, which runs C++ destructors. musl only calls a chain of
//! handlers, and its own frames have no unwind tables. So each call is made from a frame that has
//! tables and a handler on that chain; the handler drops musl's frames and unwinds from there.

use core::arch::naked_asm;

use super::cancel::{__pthread_unwind_next, _pthread_cleanup_pop, _pthread_cleanup_push};

/// Calls the function in `r11` with up to six integer arguments.
#[unsafe(naked)]
unsafe extern "C" fn call_cancellable() {
    naked_asm!(
        ".cfi_startproc",
        // The unwinder finds the caller's registers here, whatever musl has done to them.
        ".irp register, rbx, rbp, r12, r13, r14, r15",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_rel_offset \\register, 0",
        ".endr",
        // The handler's record at 0, the function at 24.
        "sub rsp, 40",
        ".cfi_adjust_cfa_offset 40",
        "mov [rsp + 24], r11",
        "mov rbx, rdi",
        "mov rbp, rsi",
        "mov r12, rdx",
        "mov r13, rcx",
        "mov r14, r8",
        "mov r15, r9",
        "mov rdi, rsp",
        "lea rsi, [rip + 2f]",
        "mov rdx, rsp",
        "call {push}",
        "mov rdi, rbx",
        "mov rsi, rbp",
        "mov rdx, r12",
        "mov rcx, r13",
        "mov r8, r14",
        "mov r9, r15",
        "xor eax, eax",
        "call [rsp + 24]",
        "mov rbx, rax",
        "mov rdi, rsp",
        "xor esi, esi",
        "call {pop}",
        "mov rax, rbx",
        ".cfi_remember_state",
        "add rsp, 40",
        ".cfi_adjust_cfa_offset -40",
        ".irp register, r15, r14, r13, r12, rbp, rbx",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".cfi_restore \\register",
        ".endr",
        "ret",
        ".cfi_restore_state",
        "2:",
        "mov rsp, rdi",
        "call {unwind}",
        "ud2",
        ".cfi_endproc",
        push = sym _pthread_cleanup_push,
        pop = sym _pthread_cleanup_pop,
        unwind = sym __pthread_unwind_next,
    )
}

/// The names after `;` are for adapters, which add something of their own.
macro_rules! points {
    ($($exported:ident)*; $($adapted:ident)*) => {
        exports! { $($exported)* }
        points! { $($exported)* $($adapted)* }
    };
    ($($name:ident)*) => {
        $(
            #[unsafe(naked)]
            pub(super) unsafe extern "C-unwind" fn $name() {
                naked_asm!(
                    ".cfi_startproc",
                    concat!("mov r11, [rip + ", stringify!($name), "@GOTPCREL]"),
                    "jmp {call}",
                    ".cfi_endproc",
                    call = sym call_cancellable,
                )
            }
        )*
    };
}

points! {
    accept accept4 aio_suspend clock_nanosleep close cnd_timedwait cnd_wait connect creat
    epoll_pwait epoll_wait fcntl fdatasync fsync getrandom lockf mq_receive mq_send mq_timedreceive
    mq_timedsend msgrcv msgsnd msync nanosleep open openat pause poll ppoll pread preadv pselect
    pthread_cond_timedwait pthread_cond_wait pthread_testcancel pthread_timedjoin_np
    pwrite pwritev read readv recv recvfrom recvmmsg recvmsg sem_timedwait sem_wait send
    sendmmsg sendmsg sendto sigsuspend sigtimedwait sigwait sigwaitinfo sleep system tcdrain
    thrd_join thrd_sleep usleep wait waitid waitpid write writev;
    pthread_join select
}

/// Calls one of the points above from an adapter. Every argument is an integer or a pointer.
macro_rules! point {
    ($name:ident($($argument:expr),*)) => {{
        let point: unsafe extern "C-unwind" fn() = super::points::$name;
        // SAFETY: a point passes the six argument registers and the result on untouched.
        let point: unsafe extern "C-unwind" fn(usize, ...) -> isize = core::mem::transmute(point);
        point($($argument as usize),*)
    }};
}

/// The stack pointer that `longjmp` will restore from `buffer`.
pub(super) unsafe fn saved_stack_pointer(buffer: *const usize) -> usize {
    // SAFETY: musl's `setjmp` stores it in the seventh word.
    *buffer.add(6)
}

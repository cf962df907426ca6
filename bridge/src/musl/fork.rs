//! What musl leaves undone in the child of a `fork`.

use core::ffi::c_int;

exports! { _Fork gettid clone }

unsafe extern "C" {
    static __thread_list_lock: c_int;
    fn pthread_atfork(before: usize, parent: usize, child: unsafe extern "C" fn()) -> c_int;
}

pub(super) fn prepare() {
    unsafe extern "C" fn in_child() {
        restore_exit_notice();
        super::stdio::release_locks();
    }
    // SAFETY: the handler is safe in any child.
    unsafe { pthread_atfork(0, 0, in_child) };
}

/// The kernel releases this lock for a thread that ends. musl 1.2.3 does not ask that of it in a
/// child, whose other threads then hang once its first has ended.
unsafe fn restore_exit_notice() {
    libc::syscall(libc::SYS_set_tid_address, &raw const __thread_list_lock);
}

unsafe extern "C" fn _Fork() -> libc::pid_t {
    unsafe extern "C" {
        fn _Fork() -> libc::pid_t;
    }
    let child = _Fork();
    if child == 0 {
        restore_exit_notice();
    }
    child
}

// musl answers from memory, which the child of a `vfork` or `clone` shares with its parent.
system_calls! { gettid = libc::SYS_gettid, }

/// musl 1.2.3 crashes without a function or a stack, and later ones refuse most flags.
unsafe extern "C" fn clone(
    function: usize,
    stack: usize,
    flags: c_int,
    argument: usize,
    parent_id: usize,
    tls: usize,
    child_id: usize,
) -> c_int {
    unsafe extern "C" {
        fn __clone(function: usize, stack: usize, flags: c_int, argument: usize, ...) -> c_int;
    }
    let status = match function != 0 && stack != 0 {
        true => __clone(function, stack, flags, argument, parent_id, tls, child_id),
        false => -libc::EINVAL,
    };
    if status < 0 {
        crate::errno::fail(-status, -1)
    } else {
        status
    }
}

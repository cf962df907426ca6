//! glibc's way of ending a thread, on musl's chain of clean-up handlers: `pthread_exit` and
//! cancellation unwind the stack, so C handlers and C++ destructors run in order, innermost first.

use core::cell::{Cell, UnsafeCell};
use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use core::ptr::null_mut;

use super::points::saved_stack_pointer;
use crate::abort::fatal;

exports! {
    __pthread_register_cancel __pthread_unregister_cancel __pthread_register_cancel_defer
    __pthread_unregister_cancel_restore __pthread_unwind_next __pthread_cleanup_routine
    pthread_exit thrd_exit longjmp _longjmp siglongjmp __longjmp_chk
}

/// musl's `struct __ptcb`.
#[repr(C)]
pub(super) struct Handler {
    function: usize,
    argument: usize,
    next: *mut Handler,
}

/// glibc's `__pthread_unwind_buf_t`: the `sigsetjmp` of `pthread_cleanup_push`, then four words
/// that belong to libc.
#[repr(C)]
struct UnwindBuffer {
    jump: [usize; 9],
    handler: Handler,
    cancel_type: c_int,
}

/// `struct _Unwind_Exception`.
#[repr(C, align(16))]
struct Exception {
    class: u64,
    cleanup: extern "C" fn() -> !,
    private: [usize; 2],
}

type Stop = unsafe extern "C" fn(c_int, c_int, u64, *mut Exception, *mut c_void) -> c_int;

unsafe extern "C" {
    pub(super) fn _pthread_cleanup_push(handler: *mut Handler, function: usize, argument: usize);
    pub(super) fn _pthread_cleanup_pop(handler: *mut Handler, run: c_int);
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
    fn pthread_setcanceltype(kind: c_int, old: *mut c_int) -> c_int;
    #[link_name = "longjmp"]
    fn musl_longjmp(buffer: *const usize, value: c_int) -> !;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

unsafe extern "C-unwind" {
    fn _Unwind_ForcedUnwind(exception: *mut Exception, stop: Stop, argument: usize) -> c_int;
}

const CANCELED: isize = -1;
const CANCEL_DEFERRED: c_int = 0;
const CANCEL_DISABLE: c_int = 1;
const UA_END_OF_STACK: c_int = 16;

std::thread_local! {
    static RESULT: Cell<isize> = const { Cell::new(CANCELED) };
    /// Not on the stack, which the unwinding gives up.
    static EXCEPTION: UnsafeCell<MaybeUninit<Exception>> =
        const { UnsafeCell::new(MaybeUninit::uninit()) };
}

/// The innermost handler. musl has no getter, but shows it to the next one pushed.
unsafe fn innermost() -> *mut Handler {
    let mut probe = Handler {
        function: 0,
        argument: 0,
        next: null_mut(),
    };
    extern "C" fn nothing() {}
    // SAFETY: the probe leaves the chain before its frame ends.
    _pthread_cleanup_push(&mut probe, nothing as *const () as usize, 0);
    _pthread_cleanup_pop(&mut probe, 0);
    probe.next
}

/// Takes off the chain every handler in the frames deeper than `stack`.
///
/// # Safety
/// Those frames are about to be left, and have not been overwritten yet.
unsafe fn leave_frames_below(stack: usize, run: bool) {
    while (1..stack).contains(&innermost().addr()) {
        _pthread_cleanup_pop(innermost(), run.into());
    }
}

unsafe extern "C" fn __pthread_register_cancel(buffer: *mut UnwindBuffer) {
    unsafe extern "C" fn resume(buffer: *const usize) {
        musl_longjmp(buffer, 1)
    }
    // SAFETY: the handler lies in the words that glibc reserves. The buffer was filled by musl's
    // `sigsetjmp` with no mask, which writes only the eight words that its `longjmp` reads.
    _pthread_cleanup_push(
        &raw mut (*buffer).handler,
        resume as *const () as usize,
        buffer as usize,
    );
}

unsafe extern "C" fn __pthread_unregister_cancel(buffer: *mut UnwindBuffer) {
    _pthread_cleanup_pop(&raw mut (*buffer).handler, 0);
}

unsafe extern "C" fn __pthread_register_cancel_defer(buffer: *mut UnwindBuffer) {
    pthread_setcanceltype(CANCEL_DEFERRED, &raw mut (*buffer).cancel_type);
    __pthread_register_cancel(buffer);
}

unsafe extern "C" fn __pthread_unregister_cancel_restore(buffer: *mut UnwindBuffer) {
    __pthread_unregister_cancel(buffer);
    pthread_setcanceltype((*buffer).cancel_type, null_mut());
}

/// `struct __pthread_cleanup_frame`, which C built with `-fexceptions` uses.
#[repr(C)]
struct CleanupFrame {
    function: unsafe extern "C-unwind" fn(*mut c_void),
    argument: *mut c_void,
    run: c_int,
}

unsafe extern "C-unwind" fn __pthread_cleanup_routine(frame: &CleanupFrame) {
    if frame.run != 0 {
        (frame.function)(frame.argument);
    }
}

/// Unwinds the rest of the stack and ends the thread.
pub(super) unsafe extern "C-unwind" fn __pthread_unwind_next() -> ! {
    extern "C" fn swallowed() -> ! {
        fatal("FATAL: exception not rethrown\n")
    }
    unsafe extern "C" fn stop(
        _: c_int,
        actions: c_int,
        _: u64,
        _: *mut Exception,
        context: *mut c_void,
    ) -> c_int {
        if actions & UA_END_OF_STACK != 0 {
            finish()
        }
        leave_frames_below(_Unwind_GetCFA(context), true);
        0
    }
    /// musl runs any handlers in frames that have no unwind tables.
    unsafe fn finish() -> ! {
        libc::pthread_exit(RESULT.get() as *mut c_void)
    }
    pthread_setcancelstate(CANCEL_DISABLE, null_mut());
    let exception = EXCEPTION.with(UnsafeCell::get).cast::<Exception>();
    // SAFETY: the storage is this thread's, and an earlier unwinding that used it has been given
    // up.
    exception.write(Exception {
        class: 0,
        cleanup: swallowed,
        private: [0; 2],
    });
    _Unwind_ForcedUnwind(exception, stop, 0);
    finish()
}

unsafe extern "C-unwind" fn pthread_exit(result: isize) -> ! {
    RESULT.set(result);
    __pthread_unwind_next()
}

unsafe extern "C-unwind" fn thrd_exit(result: c_int) -> ! {
    pthread_exit(result as isize)
}

/// A signal handler may jump out of a cancellation point, whose handler must not stay on the chain.
/// musl's `sigsetjmp` restores the signal mask itself, so one function serves all three names.
unsafe extern "C" fn longjmp(buffer: *const usize, value: c_int) -> ! {
    leave_frames_below(saved_stack_pointer(buffer), false);
    musl_longjmp(buffer, value)
}

use {longjmp as _longjmp, longjmp as siglongjmp};

/// Refuses a jump to a frame that has returned, which is one deeper than ours, unless the jump
/// leaves the alternate signal stack.
unsafe extern "C" fn __longjmp_chk(buffer: *const usize, value: c_int) -> ! {
    let target = saved_stack_pointer(buffer);
    let mut alternate: libc::stack_t = core::mem::zeroed();
    if target < (&raw const alternate).addr() && libc::sigaltstack(null_mut(), &mut alternate) == 0
    {
        let within = target.wrapping_sub(alternate.ss_sp.addr()) < alternate.ss_size;
        if alternate.ss_flags & libc::SS_ONSTACK == 0 || within {
            fatal("*** longjmp causes uninitialized stack frame ***: terminated\n")
        }
    }
    longjmp(buffer, value)
}

//! glibc's way of ending a thread, on musl's chain of clean-up handlers: `pthread_exit` and
//! cancellation unwind the stack, so C handlers and C++ destructors run in order, innermost first.

use core::cell::{Cell, UnsafeCell};
use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::jump::Registers;
use super::points::{install_handler, program_counter};
use super::thread::Thread;
use crate::abort::fatal;

exports! {
    __pthread_register_cancel __pthread_unregister_cancel __pthread_register_cancel_defer
    __pthread_unregister_cancel_restore __pthread_unwind_next __pthread_cleanup_routine
    pthread_exit thrd_exit pthread_cancel pthread_setcancelstate pthread_setcanceltype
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
    registers: Registers,
    _mask_was_saved: c_int,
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
    // The instructions of a system call that has not yet had any effect, and their way out.
    static __cp_begin: u8;
    static __cp_end: u8;
    static __cp_cancel: u8;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

unsafe extern "C-unwind" {
    fn _Unwind_ForcedUnwind(exception: *mut Exception, stop: Stop, argument: usize) -> c_int;
}

const CANCELED: isize = -1;
const CANCEL_DEFERRED: c_int = 0;
const CANCEL_ENABLE: u8 = 0;
const CANCEL_DISABLE: u8 = 1;
/// An asynchronous type that overrides the state.
const LOCKING: u8 = 2;
const SIGCANCEL: c_int = 33;
const UA_END_OF_STACK: c_int = 16;

std::thread_local! {
    static RESULT: Cell<isize> = const { Cell::new(CANCELED) };
    /// Not on the stack, which the unwinding gives up.
    static EXCEPTION: UnsafeCell<MaybeUninit<Exception>> =
        const { UnsafeCell::new(MaybeUninit::uninit()) };
}

/// Checks that [`Thread`] is this musl's record.
pub(super) fn prepare() {
    let (thread, mut probe) = (Thread::current(), MaybeUninit::uninit());
    // SAFETY: the probe leaves the chain at once, without being run.
    let is_known = unsafe {
        _pthread_cleanup_push(probe.as_mut_ptr(), 0, 0);
        let seen = thread.innermost_handler.get();
        _pthread_cleanup_pop(probe.as_mut_ptr(), 0);
        seen == probe.as_mut_ptr() && thread.id.load(Relaxed) == libc::gettid()
    };
    if !is_known {
        fatal("sograft: this musl's threads have a layout that the libc bridge does not know\n")
    }
}

/// Runs `work` and then `undo`, also if `work` throws or its thread is cancelled. A destructor
/// alone would not do: with `panic = "abort"` a cancelled thread runs none of Rust's.
pub(super) fn finally<T, F: Fn()>(undo: F, work: impl FnOnce() -> T) -> T {
    unsafe extern "C" fn call<F: Fn()>(undo: &F) {
        undo()
    }
    struct Pop<'a, F: Fn()>(*mut Handler, &'a F);
    impl<F: Fn()> Drop for Pop<'_, F> {
        fn drop(&mut self) {
            let innermost = &Thread::current().innermost_handler;
            // musl has run the handler already if frames without unwind tables came between.
            if innermost.get() == self.0 {
                // SAFETY: the handler is in the frame of `finally`, as is this value.
                innermost.set(unsafe { (*self.0).next });
                (self.1)();
            }
        }
    }
    let innermost = &Thread::current().innermost_handler;
    let mut handler = Handler {
        function: call::<F> as *const () as usize,
        argument: (&raw const undo).addr(),
        next: innermost.get(),
    };
    let pop = Pop(&raw mut handler, &undo);
    innermost.set(pop.0);
    work()
}

/// Runs `work`, in which a request to cancel the thread waits.
pub(super) fn uncancellable<T>(work: impl FnOnce() -> T) -> T {
    let state = &Thread::current().cancel_state;
    let before = state.swap(CANCEL_DISABLE, Relaxed);
    let result = work();
    state.store(before, Relaxed);
    result
}

/// Takes off the chain every handler in the frames deeper than `stack`.
///
/// # Safety
/// Those frames are about to be left, and have not been overwritten yet.
pub(super) unsafe fn leave_frames_below(stack: usize, run: bool) {
    let thread = Thread::current();
    // A signal stack that lies above the thread's own still holds the deepest frames.
    let height = |address: usize| address.wrapping_sub(thread.stack_top);
    loop {
        let handler = thread.innermost_handler.get();
        if handler.is_null() || height(handler.addr()) >= height(stack) {
            return;
        }
        _pthread_cleanup_pop(handler, run.into());
    }
}

unsafe extern "C" fn __pthread_register_cancel(buffer: *mut UnwindBuffer) {
    unsafe extern "C" fn resume(registers: &Registers) {
        registers.resume(1)
    }
    // SAFETY: the handler lies in the words that glibc reserves.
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
    pthread_setcanceltype(CANCEL_DEFERRED, Some(&mut (*buffer).cancel_type));
    __pthread_register_cancel(buffer);
}

unsafe extern "C-unwind" fn __pthread_unregister_cancel_restore(buffer: *mut UnwindBuffer) {
    __pthread_unregister_cancel(buffer);
    pthread_setcanceltype((*buffer).cancel_type, None);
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
    let thread = Thread::current();
    thread.cancel_type.store(0, Relaxed);
    thread.cancel_state.store(CANCEL_DISABLE, Relaxed);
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

/// Ends the thread if it has been cancelled and lets that happen at any moment.
unsafe fn act_if_asynchronous(thread: &Thread) {
    let is_allowed = match thread.cancel_type.load(Relaxed) {
        0 => false,
        LOCKING => true,
        _ => thread.cancel_state.load(Relaxed) == CANCEL_ENABLE,
    };
    if is_allowed && thread.is_cancelled.load(SeqCst) != 0 {
        pthread_exit(CANCELED)
    }
}

/// Runs `lock`, a wait in which musl disables even asynchronous cancellation.
pub(super) fn while_locking<T>(lock: impl FnOnce() -> T) -> T {
    let thread = Thread::current();
    if thread.cancel_type.load(Relaxed) != 1 || thread.cancel_state.load(Relaxed) != CANCEL_ENABLE {
        return lock();
    }
    thread.cancel_type.store(LOCKING, SeqCst);
    let result = lock();
    thread.cancel_type.store(1, SeqCst);
    result
}

/// Changes the state or the type, each of which is 0 or 1.
unsafe fn change(setting: &AtomicU8, new: c_int, old: Option<&mut c_int>) -> c_int {
    let Ok(new @ ..=1) = u8::try_from(new) else {
        return libc::EINVAL;
    };
    let before = setting.swap(new, SeqCst);
    if let Some(old) = old {
        *old = before.into();
    }
    act_if_asynchronous(Thread::current());
    0
}

unsafe extern "C-unwind" fn pthread_setcancelstate(new: c_int, old: Option<&mut c_int>) -> c_int {
    let thread = Thread::current();
    thread
        .wants_no_signal
        .store(new == CANCEL_DISABLE.into(), SeqCst);
    change(&thread.cancel_state, new, old)
}

unsafe extern "C-unwind" fn pthread_setcanceltype(new: c_int, old: Option<&mut c_int>) -> c_int {
    change(&Thread::current().cancel_type, new, old)
}

unsafe extern "C-unwind" fn pthread_cancel(thread: *const Thread) -> c_int {
    // Each time, because the host's first call of musl's function installs musl's handler.
    install_handler(SIGCANCEL, on_cancel_signal as *const () as usize);
    (*thread).is_cancelled.store(1, SeqCst);
    if core::ptr::eq(thread, Thread::current()) {
        act_if_asynchronous(&*thread);
        return 0;
    }
    // The signal would only interrupt its calls.
    if (*thread).wants_no_signal.load(SeqCst) {
        return 0;
    }
    libc::pthread_kill(thread as libc::pthread_t, SIGCANCEL)
}

/// Unlike musl's handler, this one unwinds a thread that is cancelled asynchronously.
unsafe extern "C-unwind" fn on_cancel_signal(_: c_int, _: usize, context: &mut libc::ucontext_t) {
    let thread = Thread::current();
    act_if_asynchronous(thread);
    if thread.is_cancelled.load(SeqCst) == 0 || thread.cancel_state.load(Relaxed) == CANCEL_DISABLE
    {
        return;
    }
    // Only a wait on a condition variable gets here with the asynchronous type. It has a third
    // state of musl's, and must take its mutex again before the thread ends.
    thread.cancel_type.store(0, Relaxed);
    // SAFETY: a signal set begins with a word for the first 64 signals. `sigaddset` refuses this one.
    *(&raw mut context.uc_sigmask).cast::<u64>() |= 1 << (SIGCANCEL - 1);
    let counter = program_counter(context);
    if (&raw const __cp_begin..&raw const __cp_end).contains(&(*counter as *const u8)) {
        *counter = (&raw const __cp_cancel) as _;
    } else {
        // This may have interrupted a handler that interrupted such a call. The signal comes
        // again when that handler returns, and its mask with it.
        libc::syscall(libc::SYS_tkill, thread.id.load(Relaxed), SIGCANCEL);
    }
}

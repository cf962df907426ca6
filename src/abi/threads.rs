//! `pthread_create`, for loaded code and for the program.

use crate::runtime::stacks::{self, Attributes};
use crate::{host, tls};
use alloc::boxed::Box;
use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

type Start = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;
type Create = unsafe extern "C" fn(*mut usize, *const Attributes, Start, *mut c_void) -> c_int;

/// libc's function as glibc-built code gets it and as musl-built code does, for which a bridge has
/// one each, and as the program does.
static ORIGINALS: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

/// Our function for a library, given libc's.
pub fn wrap_create(original: usize, is_for_musl: bool) -> usize {
    let _ = ORIGINALS[usize::from(is_for_musl)].compare_exchange(0, original, SeqCst, SeqCst);
    (if is_for_musl {
        create::<1> as Create
    } else {
        create::<0>
    }) as usize
}

/// Our function for a dynamic program's own threads, given libc's. It changes nothing about them.
pub fn wrap_programs_create(original: usize) -> usize {
    unsafe extern "C" fn create(
        thread: *mut usize,
        attributes: *const Attributes,
        start: Start,
        argument: *mut c_void,
    ) -> c_int {
        // SAFETY: `pthread_create`'s contract.
        tls::while_creating_thread(|| unsafe {
            original_create(2)(thread, attributes, start, argument)
        })
    }
    let _ = ORIGINALS[2].compare_exchange(0, original, SeqCst, SeqCst);
    create as Create as usize
}

/// The same for a static glibc, whose own is a weak name for `__pthread_create`. musl needs no help.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut usize,
    attributes: *const Attributes,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    unsafe extern "C" {
        fn __pthread_create(_: *mut usize, _: *const Attributes, _: Start, _: *mut c_void)
        -> c_int;
    }
    // SAFETY: `pthread_create`'s contract.
    tls::while_creating_thread(|| unsafe { __pthread_create(thread, attributes, start, argument) })
}

/// # Safety
/// The caller must be a function that is handed out only after that original has been stored.
unsafe fn original_create(which: usize) -> Create {
    // SAFETY: the caller's promise.
    unsafe { core::mem::transmute::<usize, Create>(ORIGINALS[which].load(SeqCst)) }
}

/// What a new thread has to do before its own work.
struct Launch {
    start: Start,
    argument: *mut c_void,
    /// It shares the turn of the constructor that started it.
    ticket: usize,
}

unsafe extern "C" fn create<const WHICH: usize>(
    thread: *mut usize,
    attributes: *const Attributes,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: `pthread_create`'s contract; the box is freed by `begin`, or here if that will not run.
    unsafe {
        let enlarged = stacks::with_room_for_arena(attributes);
        let attributes = enlarged.as_ref().map_or(attributes, core::ptr::from_ref);
        let create = |start, argument| {
            tls::while_creating_thread(|| {
                original_create(WHICH)(thread, attributes, start, argument)
            })
        };
        let ticket = host::ticket();
        if ticket == 0 && !stacks::are_executable() {
            return create(start, argument);
        }
        let launch = Box::into_raw(Box::new(Launch {
            start,
            argument,
            ticket,
        }));
        let status = create(begin, launch.cast());
        if status != 0 {
            drop(Box::from_raw(launch));
        }
        status
    }
}

unsafe extern "C-unwind" fn begin(launch: *mut c_void) -> *mut c_void {
    // SAFETY: `create` made the box for this thread alone.
    let Launch {
        start,
        argument,
        ticket,
    } = unsafe { *Box::from_raw(launch.cast()) };
    host::replace_ticket(ticket);
    stacks::prepare_new_thread();
    // SAFETY: `pthread_create`'s contract.
    unsafe { start(argument) }
}

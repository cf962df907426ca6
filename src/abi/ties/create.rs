//! `pthread_create` and `thrd_create`, for loaded code and for the program.

use super::threads::{self, Started};
use crate::runtime::stacks::{self, Attributes};
use crate::{host, tls};
use alloc::{boxed::Box, sync::Arc};
use core::ffi::{c_int, c_void};

type Start = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;
type Create =
    unsafe extern "C-unwind" fn(*mut usize, *const Attributes, Start, *mut c_void) -> c_int;
/// Its start routine gives an `int`, in the same register.
type CreateC11 = unsafe extern "C-unwind" fn(*mut usize, Start, *mut c_void) -> c_int;

wrappers! {
    pub fn wrap;
    b"pthread_create" => create(thread: *mut usize, attributes: *const Attributes, start: Start, argument: *mut c_void) -> c_int;
    b"thrd_create" => create_c11(thread: *mut usize, start: Start, argument: *mut c_void) -> c_int;
}

#[cfg(not(target_feature = "crt-static"))]
wrappers! {
    pub fn wrap_programs_create;
    b"pthread_create" => create_unchanged(thread: *mut usize, attributes: *const Attributes, start: Start, argument: *mut c_void) -> c_int;
}

/// The program's own threads only have to get the initial values of TLS right.
#[cfg(any(target_env = "gnu", not(target_feature = "crt-static")))]
unsafe fn create_unchanged(
    original: Create,
    thread: *mut usize,
    attributes: *const Attributes,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: `pthread_create`'s contract.
    tls::while_creating_thread(|| unsafe { original(thread, attributes, start, argument) })
}

/// Static glibc's own is a weak name for `__pthread_create`. musl needs no help.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut usize,
    attributes: *const Attributes,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    unsafe extern "C-unwind" {
        fn __pthread_create(_: *mut usize, _: *const Attributes, _: Start, _: *mut c_void)
        -> c_int;
    }
    // SAFETY: `pthread_create`'s contract.
    unsafe { create_unchanged(__pthread_create, thread, attributes, start, argument) }
}

unsafe fn create(
    original: Create,
    thread: *mut usize,
    attributes: *const Attributes,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: `pthread_create`'s contract.
    unsafe {
        let enlarged = stacks::with_room_for_arena(attributes);
        let attributes = enlarged.as_ref().map_or(attributes, core::ptr::from_ref);
        let create = |start, argument| original(thread, attributes, start, argument);
        launch(
            &create,
            start,
            argument,
            threads::asks_to_detach(attributes),
        )
    }
}

unsafe fn create_c11(
    original: CreateC11,
    thread: *mut usize,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: `thrd_create`'s contract.
    unsafe {
        launch(
            &|start, argument| original(thread, start, argument),
            start,
            argument,
            false,
        )
    }
}

/// What a new thread has to do before its own work.
struct Launch {
    start: Start,
    argument: *mut c_void,
    /// It shares the turn of the constructor that started it.
    ticket: usize,
    started: Option<Arc<Started>>,
}

/// # Safety
/// `create` must start a thread, or give a status other than 0; and `start` must take `argument`.
unsafe fn launch(
    create: &dyn Fn(Start, *mut c_void) -> c_int,
    start: Start,
    argument: *mut c_void,
    is_detached: bool,
) -> c_int {
    let launch = Box::into_raw(Box::new(Launch {
        start,
        argument,
        ticket: host::ticket(),
        started: threads::enter(start as usize, argument as usize, is_detached),
    }));
    let status = tls::while_creating_thread(|| create(begin, launch.cast()));
    if status != 0 {
        // SAFETY: no thread has been given it.
        let launch = unsafe { Box::from_raw(launch) };
        launch.started.inspect(threads::leave);
    }
    status
}

unsafe extern "C-unwind" fn begin(launch: *mut c_void) -> *mut c_void {
    // SAFETY: `launch` made the box for this thread alone. No value with a destructor is left in
    // this frame, which `pthread_exit` may unwind or abandon.
    let (start, argument) = unsafe { prepare(*Box::from_raw(launch.cast())) };
    // SAFETY: `pthread_create`'s contract.
    unsafe { start(argument) }
}

fn prepare(launch: Launch) -> (Start, *mut c_void) {
    host::replace_ticket(launch.ticket);
    stacks::prepare_new_thread();
    launch.started.into_iter().for_each(threads::begin);
    (launch.start, launch.argument)
}

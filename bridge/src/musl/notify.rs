//! Notifications that call a function in a new thread.
//!
//! musl keeps one thread for a timer, so a slow call delays the next, and it resets that thread's
//! static TLS after each call, behind the loader's back. Here that thread only starts another.

use alloc::collections::BTreeMap;
use core::ffi::{c_int, c_void};
use std::sync::Mutex;

use libc::{SIGEV_THREAD, clockid_t};

use super::attributes::Attributes;
use super::lock;

exports! { timer_create timer_delete lio_listio }

type Function = extern "C-unwind" fn(usize);

/// `struct sigevent`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Event {
    value: usize,
    signal: c_int,
    kind: c_int,
    function: usize,
    attributes: *const Attributes,
    _rest: [usize; 4],
}

/// Gives the threads that musl starts for other notifications the usual 8 MiB of stack. Asking for
/// the limit would add a system call to an open, which a sandbox may forbid.
pub(super) fn prepare() {
    #[allow(improper_ctypes)]
    unsafe extern "C" {
        fn pthread_setattr_default_np(attributes: &Attributes) -> c_int;
    }
    // SAFETY: musl only reads the two sizes, and never lowers its own.
    unsafe { pthread_setattr_default_np(&Attributes::with_stack(8 << 20)) };
}

struct Timer {
    handle: usize,
    call: (Function, usize),
    attributes: Attributes,
}

/// By a number that is never used again, since a timer may expire while it is being deleted.
static TIMERS: Mutex<(BTreeMap<usize, Timer>, usize)> = Mutex::new((BTreeMap::new(), 0));

unsafe extern "C" fn expired(number: usize) {
    unsafe extern "C-unwind" fn start(call: *mut c_void) -> *mut c_void {
        let (function, value) = *Box::from_raw(call.cast::<(Function, usize)>());
        function(value);
        core::ptr::null_mut()
    }
    if let Some(timer) = lock(&TIMERS).0.get(&number) {
        let call = Box::into_raw(Box::new(timer.call));
        let mut thread = core::mem::zeroed();
        if super::threads::pthread_create(&mut thread, Some(&timer.attributes), start, call.cast())
            != 0
        {
            drop(Box::from_raw(call));
        }
    }
}

unsafe extern "C" fn timer_create(
    clock: clockid_t,
    event: *mut Event,
    to: *mut *mut c_void,
) -> c_int {
    let Some(&given) = event.as_ref().filter(|it| it.kind == SIGEV_THREAD) else {
        return libc::timer_create(clock, event.cast(), to);
    };
    let (timers, last) = &mut *lock(&TIMERS);
    *last += 1;
    let mut own = Event {
        value: *last,
        function: expired as *const () as usize,
        attributes: core::ptr::null(),
        ..given
    };
    let status = libc::timer_create(clock, (&raw mut own).cast(), to);
    if status == 0 {
        let attributes = given
            .attributes
            .as_ref()
            .map_or_else(Attributes::default, Attributes::clone)
            .detached();
        // SAFETY: for this kind of event the word is such a function.
        let call = (
            core::mem::transmute::<usize, Function>(given.function),
            given.value,
        );
        timers.insert(
            *last,
            Timer {
                handle: (*to).addr(),
                call,
                attributes,
            },
        );
    }
    status
}

unsafe extern "C" fn timer_delete(handle: *mut c_void) -> c_int {
    lock(&TIMERS)
        .0
        .retain(|_, timer| timer.handle != handle.addr());
    libc::timer_delete(handle)
}

/// musl would give the thread one page of stack.
unsafe extern "C-unwind" fn lio_listio(
    mode: c_int,
    list: usize,
    count: c_int,
    event: Option<&Event>,
) -> c_int {
    let (usual, mut event) = (Attributes::usual(), event.copied());
    if let Some(event) = event
        .as_mut()
        .filter(|it| it.kind == SIGEV_THREAD && it.attributes.is_null())
    {
        event.attributes = &usual;
    }
    let event = event
        .as_ref()
        .map_or(core::ptr::null(), core::ptr::from_ref);
    point!(lio_listio(mode, list, count, event)) as c_int
}

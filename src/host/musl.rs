//! A program linked with musl's `libc.a`, where hidden names can be linked directly.

use super::{Destructor, ThreadKey};
use crate::arch;
use crate::error::{Error, ErrorKind, Result};
use crate::os::Mutex;
use crate::sync::SetOnce;
use alloc::boxed::Box;
use core::cell::Cell;
use core::ffi::{c_int, c_void};

/// The head of musl's `struct pthread` on x86-64.
#[repr(C)]
struct Thread {
    own: *const Thread,
    vector: usize,
    previous: *const Thread,
    next: *const Thread,
}

unsafe extern "C" {
    safe fn atexit(function: extern "C" fn()) -> c_int;
    fn __inhibit_ptc();
    fn __release_ptc();
    fn __tl_lock();
    fn __tl_unlock();
}

/// Gives `visit` each thread's thread pointer.
pub fn for_each_thread(visit: &mut dyn FnMut(usize)) -> Result<()> {
    let first = arch::thread_pointer() as *const Thread;
    let _signals = crate::os::SignalsBlocked::new();
    // SAFETY: with creation inhibited and the list locked, the ring is whole. Each link is
    // checked against its neighbour before the thread is used.
    let is_known = unsafe {
        __inhibit_ptc();
        __tl_lock();
        let mut thread = first;
        let is_known = loop {
            let next = (*thread).next;
            if next.is_null() || (*next).own != next || (*next).previous != thread {
                break false;
            }
            visit(next as usize);
            thread = next;
            if thread == first {
                break true;
            }
        };
        __tl_unlock();
        __release_ptc();
        is_known
    };
    is_known.then_some(()).ok_or_else(|| {
        Error::new(
            ErrorKind::Unsupported,
            "this musl's thread list has a layout that sograft does not know",
        )
    })
}

struct Pending {
    destructor: Destructor,
    argument: *mut c_void,
    earlier: *mut Pending,
}

std::thread_local! {
    static LATEST: Cell<*mut Pending> = const { Cell::new(core::ptr::null_mut()) };
}

/// Runs `destructor` when the calling thread ends, or calls `exit`. musl has no such list.
///
/// # Safety
/// It must be sound to call it then with `argument`.
pub unsafe fn at_thread_exit(destructor: Destructor, argument: *mut c_void) {
    extern "C" fn thread_ended(_: *mut c_void) {
        run_thread_destructors();
    }
    static KEY: SetOnce<ThreadKey> = SetOnce::new();
    static CREATING: Mutex<()> = Mutex::new(());
    if KEY.get().is_none() {
        let _creating = CREATING.lock();
        KEY.set_with(|| {
            // `exit` runs no key destructors.
            atexit(run_thread_destructors);
            ThreadKey::new(thread_ended).ok()
        });
    }
    LATEST.set(Box::into_raw(Box::new(Pending {
        destructor,
        argument,
        earlier: LATEST.get(),
    })));
    KEY.get().inspect(|key| key.arm());
}

pub extern "C" fn run_thread_destructors() {
    while !LATEST.get().is_null() {
        // SAFETY: the entry was boxed by `at_thread_exit`, whose caller vouched for the call.
        unsafe {
            let pending = Box::from_raw(LATEST.get());
            LATEST.set(pending.earlier);
            (pending.destructor)(pending.argument);
        }
    }
}

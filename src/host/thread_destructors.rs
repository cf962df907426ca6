//! `thread_local` destructors, for a libc that has no list of them: musl, and glibc 2.17.

use super::{Destructor, ThreadKey};
use crate::os::Mutex;
use crate::sync::SetOnce;
use alloc::boxed::Box;
use core::cell::Cell;
use core::ffi::{c_int, c_void};

unsafe extern "C" {
    safe fn atexit(function: extern "C" fn()) -> c_int;
}

struct Pending {
    destructor: Destructor,
    argument: *mut c_void,
    earlier: *mut Pending,
}

std::thread_local! {
    static LATEST: Cell<*mut Pending> = const { Cell::new(core::ptr::null_mut()) };
}

/// Runs `destructor` when the calling thread ends, or calls `exit`.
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

//! `thread_local` destructors, which keep their library loaded until they have run.

use crate::host::{self, Destructor};
use crate::link::{DIRECTORY, Object};
use alloc::{boxed::Box, sync::Arc};
use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::SeqCst;

struct Pending {
    destructor: Destructor,
    argument: *mut c_void,
    /// The library that registered it, and the one that holds its code.
    owners: [Option<Arc<Object>>; 2],
}

/// `__cxa_thread_atexit_impl`.
pub unsafe extern "C" fn register(
    destructor: Destructor,
    argument: *mut c_void,
    owner: usize,
) -> c_int {
    let owners = DIRECTORY.read(|directory| {
        let (owner, code) = (
            directory.by_address(owner),
            directory.by_address(destructor as usize),
        );
        let owners = [
            owner,
            code.filter(|code| owner.is_none_or(|owner| owner.id != code.id)),
        ];
        owners.map(|owner| {
            owner
                .inspect(|owner| _ = owner.thread_holds.fetch_add(1, SeqCst))
                .cloned()
        })
    });
    let pending = Box::into_raw(Box::new(Pending {
        destructor,
        argument,
        owners,
    }));
    // SAFETY: `run` takes that box, once.
    unsafe { host::at_thread_exit(run, pending.cast()) };
    0
}

/// It unloads nothing itself: the thread's key destructors come later, and may be the library's.
unsafe extern "C" fn run(pending: *mut c_void) {
    // SAFETY: `register` made the box, and its caller vouched for the destructor.
    let pending = unsafe {
        let pending = Box::from_raw(pending.cast::<Pending>());
        (pending.destructor)(pending.argument);
        pending
    };
    for owner in pending.owners.iter().flatten() {
        owner.thread_holds.fetch_sub(1, SeqCst);
    }
}

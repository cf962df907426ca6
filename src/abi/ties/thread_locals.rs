//! `thread_local` destructors. They keep their library loaded until they have run, unless it was
//! opened to be released from them.

use super::threads;
use crate::host::{self, Destructor};
use crate::link::{DIRECTORY, Id, Object};
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_void};
use core::mem::ManuallyDrop;
use core::sync::atomic::Ordering::SeqCst;

/// Keeps a library loaded for a destructor of the calling thread's.
pub struct Hold(Arc<Object>);

impl Hold {
    /// Call it inside a read of the directory, so that an unloading is sure to see it.
    fn new(object: &Arc<Object>) -> Self {
        object.thread_holds.fetch_add(1, SeqCst);
        Self(object.clone())
    }

    /// `None` if the library has gone, or is going without waiting for other threads.
    pub fn on(library: Id) -> Option<Self> {
        let is_going =
            |it: &Object| it.reloading.releases_thread_locals && it.is_doomed.load(SeqCst);
        DIRECTORY.read(|directory| {
            directory
                .get(library)
                .filter(|it| !is_going(it))
                .map(Self::new)
        })
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.thread_holds.fetch_sub(1, SeqCst);
        threads::note_release(&self.0);
    }
}

#[derive(Clone, Copy)]
struct Call {
    destructor: Destructor,
    argument: *mut c_void,
}

impl Call {
    /// # Safety
    /// It must be run once, by the thread that registered it, while its library is loaded.
    unsafe fn run(self) {
        // SAFETY: the caller's promise, and that of whoever registered it.
        unsafe { (self.destructor)(self.argument) }
    }
}

/// A destructor in libc's list, with the library that registered it and the one that has its code.
struct Listed(
    Call,
    #[expect(dead_code, reason = "they are only held")] [Option<Hold>; 2],
);

std::thread_local! {
    /// The destructors that hold nothing, oldest first. libc's list could not give one up.
    static LOOSE: RefCell<ManuallyDrop<Vec<(Id, Call)>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
    /// libc is going to call [`run_loose`].
    static IS_LISTED: Cell<bool> = const { Cell::new(false) };
}

/// `__cxa_thread_atexit_impl`.
pub unsafe extern "C" fn register(
    destructor: Destructor,
    argument: *mut c_void,
    owner: usize,
) -> c_int {
    let call = Call {
        destructor,
        argument,
    };
    let holds = DIRECTORY.read(|directory| {
        let [owner, code] = [owner, destructor as usize].map(|it| directory.by_address(it));
        match owner.filter(|owner| owner.reloading.releases_thread_locals) {
            Some(owner) => Err(owner.id),
            None => {
                let code = code.filter(|code| owner.is_none_or(|owner| owner.id != code.id));
                Ok([owner, code].map(|object| object.map(Hold::new)))
            }
        }
    });
    match holds {
        // SAFETY: `run_listed` takes that box, once.
        Ok(holds) => unsafe {
            host::at_thread_exit(
                run_listed,
                Box::into_raw(Box::new(Listed(call, holds))).cast(),
            )
        },
        Err(library) => add_loose(library, call),
    }
    0
}

unsafe extern "C" fn run_listed(listed: *mut c_void) {
    // SAFETY: `register` made the box, on this thread, and it holds the library.
    unsafe { Box::from_raw(listed.cast::<Listed>()).0.run() };
}

fn add_loose(library: Id, call: Call) {
    LOOSE.with_borrow_mut(|loose| {
        // Those of libraries that other threads have closed would pile up, reload after reload.
        if loose.len() == loose.capacity() {
            DIRECTORY.read(|directory| loose.retain(|&(id, _)| directory.get(id).is_some()));
        }
        loose.push((library, call));
    });
    if !IS_LISTED.replace(true) {
        // SAFETY: it takes no argument.
        unsafe { host::at_thread_exit(run_loose, core::ptr::null_mut()) };
    }
}

/// The calling thread's newest loose destructor that `is_chosen` picks.
fn take_loose(is_chosen: impl Fn(Id) -> bool) -> Option<(Id, Call)> {
    LOOSE.with_borrow_mut(|loose| {
        let position = loose.iter().rposition(|&(library, _)| is_chosen(library))?;
        Some(loose.remove(position))
    })
}

extern "C" fn run_loose(_: *mut c_void) {
    while let Some((library, call)) = take_loose(|_| true) {
        if let Some(_hold) = Hold::on(library) {
            // SAFETY: it has been taken from this thread's list, and its library is held.
            unsafe { call.run() };
        }
    }
    LOOSE.with_borrow_mut(|loose| loose.shrink_to_fit());
    IS_LISTED.set(false);
}

/// Runs the calling thread's loose destructors for a library that it is closing.
pub fn run_own(library: Id) {
    while let Some((_, call)) = take_loose(|id| id == library) {
        // SAFETY: it has been taken from this thread's list, and the close has yet to unmap it.
        unsafe { call.run() };
    }
}

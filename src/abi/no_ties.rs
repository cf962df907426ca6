//! In place of `ties`, in a program without libc: its threads and signals are its own business.

use crate::link::{Object, Ties};

pub fn wrap(_name: &[u8], _importer: &Object, _original: usize) -> Option<usize> {
    None
}

pub fn of(_object: &Object, _is_finalised: bool, _was_opened: bool) -> Ties {
    Ties::default()
}

pub fn end_thread_for(_object: &Object) {}

pub fn release(_object: &Object) {}

pub mod thread_locals {
    use crate::link::DIRECTORY;
    use core::sync::atomic::Ordering::SeqCst;

    /// `__cxa_thread_atexit_impl`. Nothing tells us that a thread ends, so the destructor never
    /// runs, and its library stays.
    pub extern "C" fn register(_destructor: usize, _argument: usize, owner: usize) -> i32 {
        DIRECTORY.read(|directory| {
            let owner = directory.by_address(owner);
            let owner = owner.filter(|owner| !owner.reloading.releases_thread_locals);
            owner.inspect(|owner| _ = owner.thread_holds.fetch_add(1, SeqCst));
        });
        0
    }
}

//! What a library leaves with libc that would call or read it later: threads, destructors of thread
//! keys, signal handlers, buffers. We see each as the library hands it over, and it stays meanwhile.

#[macro_use]
mod wrappers;

mod create;
mod keys;
mod loans;
mod signals;
pub mod thread_locals;
mod threads;

#[cfg(not(target_feature = "crt-static"))]
pub use create::wrap_programs_create;

use crate::link::{DIRECTORY, Object, Ties};
use crate::os::Guard;
use alloc::{sync::Arc, vec::Vec};

/// Our function in place of libc's `original`, for `importer`.
pub fn wrap(name: &[u8], importer: &Object, original: usize) -> Option<usize> {
    keys::wrap(name, importer, original)
        .or_else(|| create::wrap(name, original))
        .or_else(|| signals::wrap(name, original))
        .or_else(|| loans::wrap(name, original))
}

/// What ties `object` down. Its destructors may take back what it has lent to libc, so that counts
/// only once they have run.
pub fn of(object: &Object, is_finalised: bool, was_opened: bool) -> Ties {
    let mut ties = Ties {
        threads: threads::count(object, was_opened && !is_finalised),
        key_destructors: keys::count_due(object),
        ..Ties::default()
    };
    if is_finalised {
        (ties.signals, ties.loans) = (signals::handled_by(object), loans::made_by(object));
    }
    ties
}

/// Runs the calling thread's destructors for a library that has asked for that at its close.
pub fn end_thread_for(object: &Object) {
    if object.reloading.releases_thread_locals {
        thread_locals::run_own(object.id);
        keys::run_own(object);
    }
}

/// An object is about to be unmapped.
pub fn release(object: &Object) {
    keys::delete_all(object);
}

/// One of our libraries that could be unloaded, if `address` is in one.
fn owner_of(address: usize) -> Option<Arc<Object>> {
    DIRECTORY.read(|directory| {
        let object = directory.by_address(address)?;
        (object.is_mapped() && !object.is_runtime()).then(|| object.clone())
    })
}

pub use threads::create_key;

/// The locks of this module, held across `fork`.
pub struct ForkGuard {
    threads: Guard<'static, threads::Running>,
    keys: Guard<'static, Vec<keys::Key>>,
    _spare: Guard<'static, keys::Spare>,
    _loans: Guard<'static, Vec<loans::Loan>>,
}

impl ForkGuard {
    pub fn take() -> Self {
        Self {
            threads: threads::RUNNING.lock(),
            keys: keys::KEYS.lock(),
            _spare: keys::SPARE.lock(),
            _loans: loans::LOANS.lock(),
        }
    }

    /// In the child.
    pub fn forget_other_threads(&mut self) {
        threads::forget_others(&mut self.threads);
        keys::forget_others(&self.keys);
    }
}

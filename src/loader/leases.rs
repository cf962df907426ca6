//! Keeping the modules that the host has opened loaded, for as long as we use them.
//!
//! Taking a lease and giving one up both wait for ld.so, so neither is done under a lock. That is
//! why the last reference to each stays here, until [`release_unused`] finds it.

use super::lock::GRAPH;
use super::scan::scan;
use crate::error::{Error, ErrorKind, Result};
use crate::host::{self, Lease};
use crate::link::{Id, Object};
use crate::os::Mutex;
use crate::sorted::Set;
use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Its holder takes no other lock.
pub static LEASES: Mutex<Vec<Entry>> = Mutex::new(Vec::new());

/// Spares most processes the lock.
static HAS_BEEN_USED: AtomicBool = AtomicBool::new(false);

pub struct Entry {
    module: Id,
    lease: Arc<Lease>,
    /// The objects that need the module. The module itself stands for handles to it.
    users: Set<Id>,
}

/// The lease that we already have on a module.
pub fn existing(module: &Object) -> Option<Arc<Lease>> {
    let leases = LEASES.lock();
    let entry = leases.iter().find(|entry| entry.module == module.id)?;
    Some(entry.lease.clone())
}

/// A lease on a module that may be unloaded, or `None` if it has been.
pub fn take(module: &Object) -> Result<Option<Arc<Lease>>> {
    if let Some(lease) = existing(module) {
        return Ok(Some(lease));
    }
    loop {
        let before = host::stamp();
        let lease = (module.identity()).and_then(|identity| Lease::take(identity, &module.path));
        // Only a scan shows that what is held is the module that we have read, and not its successor.
        let after = scan()?;
        match lease.map(Arc::new) {
            _ if !after.has(module.id) => return Ok(None),
            Some(lease) => {
                HAS_BEEN_USED.store(true, Relaxed);
                LEASES.lock().push(Entry {
                    module: module.id,
                    lease: lease.clone(),
                    users: Set::new(),
                });
                return Ok(Some(lease));
            }
            // It was gone, and the host has loaded the same file into the same place again.
            None if after.stamp != before => {}
            None => {
                let cause = "the system loader has loaded it, and will not keep it loaded";
                return Err(Error::new(ErrorKind::Unsupported, cause).in_object(module.label()));
            }
        }
    }
}

/// Keeps a lease that the caller has, until [`forget`] is called for `user`.
pub fn keep(lease: &Arc<Lease>, user: Id) {
    let mut leases = LEASES.lock();
    let entry = leases.iter_mut().find(|it| Arc::ptr_eq(&it.lease, lease));
    entry
        .expect("it is listed while it is in use")
        .users
        .insert(user);
}

pub fn forget(user: Id) {
    if HAS_BEEN_USED.load(Relaxed) {
        (LEASES.lock().iter_mut()).for_each(|entry| _ = entry.users.remove(&user));
    }
}

/// Gives up the leases that nothing uses, unless this thread holds the graph. The system may then
/// run their modules' destructors.
pub fn release_unused() {
    if HAS_BEEN_USED.load(Relaxed) && !GRAPH.is_held_here() {
        let is_unused = |it: &mut Entry| it.users.is_empty() && Arc::strong_count(&it.lease) == 1;
        let unused: Vec<_> = LEASES.lock().extract_if(.., is_unused).collect();
        drop(unused);
    }
}

//! Handles that were given up while their own thread held the graph: in a callback of an open,
//! or by a closure that an unloaded library's options owned.

use super::lock::GRAPH;
use crate::link::Id;
use crate::os::Mutex;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Locked only by the holder of the graph, so `fork` never finds it locked.
static HANDLES: Mutex<Vec<Id>> = Mutex::new(Vec::new());
static HAS_ANY: AtomicBool = AtomicBool::new(false);

/// Keeps the handle for [`take`], if this thread cannot close it now.
pub fn add_if_locked(id: Id) {
    if GRAPH.is_held_here() {
        HANDLES.lock().push(id);
        HAS_ANY.store(true, Relaxed);
    }
}

/// One of the kept handles, unless this thread still holds the graph.
pub fn take() -> Option<Id> {
    let _graph = HAS_ANY
        .load(Relaxed)
        .then(|| GRAPH.lock_unless_held_here())??;
    let next = HANDLES.lock().pop();
    HAS_ANY.store(next.is_some(), Relaxed);
    next
}

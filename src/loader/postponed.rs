//! Handles that were given up while their own thread held the graph: in a callback of an open,
//! or by a closure that an unloaded library's options owned.

use super::lock::GRAPH;
use super::unload;
use crate::link::{Id, Services};
use crate::sys::Mutex;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Locked only by the holder of the graph, so `fork` never finds it locked.
static HANDLES: Mutex<Vec<Id>> = Mutex::new(Vec::new());
static HAS_ANY: AtomicBool = AtomicBool::new(false);

/// Keeps the handle for [`close_all`], if this thread cannot close it now.
pub fn add_if_locked(id: Id) {
    if GRAPH.is_held_here() {
        HANDLES.lock().push(id);
        HAS_ANY.store(true, Relaxed);
    }
}

/// Call it after an operation has released the graph.
pub fn close_all(services: &Services) {
    while HAS_ANY.load(Relaxed)
        && let Some(graph) = GRAPH.lock_once()
    {
        let next = HANDLES.lock().pop();
        HAS_ANY.store(next.is_some(), Relaxed);
        drop(graph);
        // The handle was counted and the graph is free, so this cannot fail.
        let _ = next.map(|id| unload::close_now(id, false, services));
    }
}

//! Unloading that has to wait until its thread has let go of the graph.
//!
//! A handle may be dropped while its own thread holds the graph: by a callback of an open, or with
//! a closure that an unloaded library's options owned. And an observer's panic leaves an open or a
//! close half done. Every operation ends by doing what has been noted here.

use super::lock::GRAPH;
use crate::link::Id;
use crate::os::Mutex;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub enum Job {
    /// Give up a handle to this object.
    Close(Id),
    /// Unload this object if nothing holds it.
    Collect(Id),
}

/// Locked only by the holder of the graph, so `fork` never finds it locked.
static JOBS: Mutex<Vec<Job>> = Mutex::new(Vec::new());

/// Spares an operation that has left nothing behind a second taking of the graph.
static HAS_JOBS: AtomicBool = AtomicBool::new(false);

/// The calling thread must hold the graph.
pub fn add(job: Job) {
    JOBS.lock().push(job);
    HAS_JOBS.store(true, Relaxed);
}

/// One of the jobs, unless this thread still holds the graph.
pub fn take() -> Option<Job> {
    if !HAS_JOBS.load(Relaxed) {
        return None;
    }
    let _graph = GRAPH.lock_unless_held_here()?;
    let job = JOBS.lock().pop();
    HAS_JOBS.store(job.is_some(), Relaxed);
    job
}

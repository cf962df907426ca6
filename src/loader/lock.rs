//! The loader's locks, and waiting for other threads.

use super::adopt::Scan;
use super::graph::Graph;
use crate::error::{Error, ErrorKind, Result};
use crate::host;
use crate::link::Id;
use crate::os::{self, Guard, Mutex};
use crate::sync::Condvar;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

// Taken in this order.
pub static SCAN: Mutex<Scan> = Mutex::new(Scan::new());
pub static GRAPH: Mutex<Graph> = Mutex::new(Graph::new());

/// A thread has finished initialising or unloading something.
static FINISHED: Condvar = Condvar::new();

/// The thread that is inside [`with_host_locked`], or 0.
static HOST_LOCKER: AtomicUsize = AtomicUsize::new(0);

pub type Locked = Guard<'static, Graph>;

fn reentered() -> Error {
    let cause = "an ifunc resolver or a callback cannot open or close libraries while \
                 another open is linking";
    Error::new(ErrorKind::Reentered, cause)
}

/// The graph as it is.
pub fn lock() -> Result<Locked> {
    GRAPH.lock_unless_held_here().ok_or_else(reentered)
}

/// The graph, with the host's modules as they are now.
pub fn lock_current() -> Result<Locked> {
    host::enter()?;
    if GRAPH.is_held_here() {
        return Err(reentered());
    }
    let scan = match HOST_LOCKER.load(Relaxed) == os::current_thread() {
        // The thread that is scanning may be waiting for this one, so the last scan has to do.
        true => SCAN.try_lock(),
        false => Some(SCAN.lock_unless_held_here().ok_or_else(reentered)?),
    };
    let Some(mut scan) = scan else { return lock() };
    scan.refresh()?;
    let mut graph = GRAPH.lock();
    scan.apply(&mut graph);
    Ok(graph)
}

/// Runs `work` under ld.so's lock on its list of modules, if there is an ld.so.
pub fn with_host_locked(work: &mut dyn FnMut()) {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            HOST_LOCKER.store(self.0, Relaxed);
        }
    }
    if !host::IS_DYNAMIC {
        return work();
    }
    // The lock is recursive, and a first callback is the only way to hold it.
    host::iterate(&mut |_| {
        let _restore = Restore(HOST_LOCKER.swap(os::current_thread(), Relaxed));
        work();
        1
    });
}

/// Shows lock-free readers the host's modules as they are now, if that is possible.
pub fn refresh() {
    drop(lock_current());
}

/// Waits until no other thread is initialising or unloading `id`, and says whether it waited.
/// It does not wait for a thread that is, through any others, waiting for this one.
pub fn wait_for(graph: &mut Locked, id: Id) -> bool {
    let this_thread = os::current_thread();
    let mut has_waited = false;
    loop {
        let owner = graph.busy.get(&id);
        let blockers =
            core::iter::successors(owner, |thread| graph.busy.get(graph.waiting.get(thread)?));
        if owner.is_none()
            || blockers
                .take(graph.waiting.len() + 1)
                .any(|&thread| thread == this_thread)
        {
            return has_waited;
        }
        graph.waiting.insert(this_thread, id);
        FINISHED.wait(graph, None);
        graph.waiting.remove(&this_thread);
        has_waited = true;
    }
}

/// Marks objects as this thread's while `work` runs, even if a C++ exception leaves it.
pub fn while_busy<R>(graph: &mut Locked, ids: &[Id], work: impl FnOnce(&mut Locked) -> R) -> R {
    struct Busy<'a>(&'a mut Locked, &'a [Id]);
    impl Drop for Busy<'_> {
        fn drop(&mut self) {
            for id in self.1 {
                self.0.busy.remove(id);
            }
            if !self.0.waiting.is_empty() {
                FINISHED.notify_all(self.0);
            }
        }
    }
    for &id in ids {
        graph.busy.insert(id, os::current_thread());
    }
    work(Busy(graph, ids).0)
}

/// Waits until some thread has finished initialising or unloading something, or for `timeout`.
#[cfg(feature = "std")]
pub fn wait_for_any(graph: &mut Locked, timeout: core::time::Duration) {
    graph.waiting.insert(os::current_thread(), Id(0));
    FINISHED.wait(graph, Some(timeout));
    graph.waiting.remove(&os::current_thread());
}

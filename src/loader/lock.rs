//! The loader's lock, and waiting for other threads.

use super::graph::Graph;
use super::scan::scan;
use crate::error::{Error, ErrorKind, Result};
use crate::host;
use crate::link::{DIRECTORY, Id};
use crate::os::{self, Guard, Mutex};
use crate::sync::Condvar;
use core::time::Duration;

/// Its holder never waits for ld.so, whose own locks may be held by a thread that calls us. Only `fork`
/// does, for a bounded time.
pub static GRAPH: Mutex<Graph> = Mutex::new(Graph::new());

/// A thread has finished initialising or unloading something.
static PROGRESS: Condvar = Condvar::new();

pub type Locked = Guard<'static, Graph>;

pub fn reentered() -> Error {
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
    let mut graph = lock()?;
    bring_up_to_date(&mut graph)?;
    Ok(graph)
}

/// Takes in what the host has loaded and unloaded. It may release the lock meanwhile.
pub fn bring_up_to_date(graph: &mut Locked) -> Result<()> {
    let known = graph.scan.as_ref().map(|scan| scan.stamp);
    let is_current = known.is_some_and(|known| {
        known == host::stamp_without_waiting().unwrap_or_else(|| graph.unlocked(host::stamp))
    });
    if !is_current {
        let scan = graph.unlocked(scan)?;
        graph.adopt(&scan);
    }
    Ok(())
}

/// Shows lock-free readers the host's modules as they are now, and says whether that is news.
/// It takes no lock if the host has not changed.
pub fn refresh() -> bool {
    let known = DIRECTORY.read(|directory| directory.host_stamp);
    known.is_none_or(|known| !GRAPH.is_held_here() && known != host::stamp())
        && lock_current().is_ok()
}

/// Releases the lock until some thread reports progress, or for `timeout`. It may return early.
pub fn wait_for_progress(graph: &mut Locked, timeout: Option<Duration>) {
    graph.sleepers += 1;
    PROGRESS.wait(graph, timeout);
    graph.sleepers -= 1;
}

pub fn report_progress(graph: &Locked) {
    if graph.sleepers > 0 {
        PROGRESS.notify_all(graph);
    }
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
        wait_for_progress(graph, None);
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
            report_progress(self.0);
        }
    }
    for &id in ids {
        graph.busy.insert(id, os::current_thread());
    }
    work(Busy(graph, ids).0)
}

//! The loader across `fork`.

use super::adopt::Scan;
use super::graph::State;
use super::lock::{GRAPH, Locked, SCAN};
use crate::memory::{self, Thunks};
use crate::os::{self, Guard, Masked};
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

/// Every lock, held across `fork` so that the child finds the loader in one piece.
/// A lock that the forking thread already holds is left to it. Fields drop in reverse of locking.
pub struct ForkGuard {
    _thunks: Masked<'static, Thunks>,
    graph: Option<Locked>,
    _scan: Option<Guard<'static, Scan>>,
}

impl ForkGuard {
    pub fn take() -> Self {
        let _scan = if GRAPH.is_held_here() {
            None
        } else {
            SCAN.lock_unless_held_here()
        };
        let mut graph = GRAPH.lock_unless_held_here();
        if let Some(graph) = &mut graph {
            let_others_finish(graph);
        }
        Self {
            _thunks: Masked::lock(&memory::THUNKS),
            graph,
            _scan,
        }
    }

    /// In the child: gives up on what the vanished threads were doing. A half-constructed library
    /// stays as it is; one that was being unloaded is left mapped, and can be loaded afresh.
    pub fn forget_other_threads(&mut self) {
        let Some(graph) = &mut self.graph else { return };
        graph.waiting = Default::default();
        for &(id, thread) in core::mem::take(&mut graph.busy).entries() {
            if thread == os::current_thread() {
                graph.busy.insert(id, thread);
            } else if let Some(node) = graph
                .nodes
                .get_mut(&id)
                .filter(|node| node.object.is_doomed.load(SeqCst))
            {
                node.state = State::Finalised;
                graph.remove_keys(id);
            }
        }
    }
}

/// Constructors and destructors take libc's lock on exit handlers, which a child would inherit
/// locked. No new open can begin, so they are soon done; but one may be waiting for the thread
/// that forks, so the wait ends after about a quarter of a second.
fn let_others_finish(graph: &mut Locked) {
    let deadline = os::process::now() + Duration::from_millis(250);
    while graph
        .busy
        .values()
        .any(|&thread| thread != os::current_thread())
        && let Some(left) = deadline.checked_sub(os::process::now())
    {
        super::lock::wait_for_any(graph, left);
    }
}

//! The loader across `fork`.

use super::adopt::Scan;
use super::graph::State;
use super::lock::{GRAPH, Locked, SCAN};
use crate::sys::{self, Guard, MaskedGuard, Thunks};
use crate::{arch, tls};
use core::sync::atomic::Ordering::SeqCst;
use rustix::thread::{Timespec, nanosleep};

/// Every lock, held across `fork` so that the child finds the loader in one piece.
/// A lock that the forking thread already holds is left to it. Fields drop in reverse of locking.
pub struct ForkGuard {
    _threads: MaskedGuard<'static, tls::Threads>,
    _thunks: MaskedGuard<'static, Thunks>,
    _arena: Guard<'static, tls::Arena>,
    graph: Option<Locked>,
    _scan: Option<Guard<'static, Scan>>,
}

impl ForkGuard {
    pub fn take() -> Self {
        let _scan = if GRAPH.is_held_here() {
            None
        } else {
            SCAN.lock_once()
        };
        let mut graph = GRAPH.lock_once();
        if let Some(graph) = &mut graph {
            let_others_finish(graph);
        }
        let (_arena, _thunks) = (tls::ARENA.lock(), sys::THUNKS.lock_masked());
        Self {
            _threads: tls::THREADS.lock_masked(),
            _thunks,
            _arena,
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
            if thread == arch::thread_pointer() {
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
    const PAUSE: Timespec = Timespec {
        tv_sec: 0,
        tv_nsec: 200_000,
    };
    for _ in 0..1000 {
        if graph
            .busy
            .values()
            .all(|&thread| thread == arch::thread_pointer())
        {
            return;
        }
        let _ = graph.unlocked(|| nanosleep(&PAUSE));
    }
}

//! The loader across `fork`.

use super::graph::State;
use super::leases::{Entry, LEASES};
use super::lock::{GRAPH, Locked};
use super::scan::{LATEST, Scan};
use super::turn;
use crate::memory::{THUNKS, Thunks};
use crate::os::{self, Guard, SignalsBlocked};
use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

/// Constructors and destructors take libc's lock on exit handlers, which a child would inherit
/// locked, so `fork` waits for them. But one may be waiting for the thread that forks.
const PATIENCE: Duration = Duration::from_millis(250);

/// Every lock, held across `fork` so that the child finds the loader in one piece.
/// A lock that the forking thread already holds is left to it. Fields drop in reverse of locking.
pub struct ForkGuard {
    _thunks: Guard<'static, Thunks>,
    _leases: Guard<'static, Vec<Entry>>,
    _scan: Option<Guard<'static, Option<Arc<Scan>>>>,
    /// A handler's `dl_iterate_phdr` would wait for a scan, which waits for us.
    _signals: SignalsBlocked,
    #[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
    _pause: Option<crate::host::LoaderLock>,
    graph: Option<Locked>,
}

impl ForkGuard {
    pub fn take() -> Self {
        let mut graph = GRAPH.lock_unless_held_here();
        if let Some(graph) = &mut graph {
            turn::wait(graph, PATIENCE);
        }
        #[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
        let _pause = crate::host::LoaderLock::for_fork(PATIENCE);
        let _signals = SignalsBlocked::new();
        let (_scan, _leases) = (LATEST.lock_unless_held_here(), LEASES.lock());
        Self {
            _thunks: THUNKS.lock(),
            _leases,
            _scan,
            _signals,
            #[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
            _pause,
            graph,
        }
    }

    /// In the child: gives up on what the vanished threads were doing. A half-constructed library
    /// stays as it is; one that was being unloaded is left mapped, and can be loaded afresh.
    pub fn forget_other_threads(&mut self) {
        let Some(graph) = &mut self.graph else { return };
        (graph.waiting, graph.sleepers) = Default::default();
        graph.turns.forget_other_threads();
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

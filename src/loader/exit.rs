//! The end of the process.

use super::graph::Pin;
use super::group::Group;
use super::lifecycle::{self, Reporting};
use super::{lock, order, turn};
use crate::link::Services;
use crate::os;
use crate::sorted::Set;
use core::time::Duration;

/// How long `exit` waits for another thread's constructor, which may be waiting for it.
const PATIENCE: Duration = Duration::from_secs(10);

/// Runs the destructors that have not run. What is loaded now is never unmapped, because other
/// threads may still be running. What the destructors open can still be closed.
pub fn finalise_all(services: &Services) {
    let Ok(mut graph) = lock::lock() else { return };
    turn::take(&mut graph, PATIENCE, |graph| {
        let ours = graph.nodes.values().filter(|node| node.object.is_mapped());
        let order = order::for_destructors(graph, ours.map(|node| node.object.id));
        order.iter().for_each(|&id| graph.pin(id, Pin::Exit));
        // Another thread's unloading has to see the pins.
        graph.revision += 1;
        // A constructor that is still running keeps its library, and all that it needs, whole.
        let mut in_use = Set::new();
        for &(id, thread) in graph.busy.entries() {
            if let Some(node) = graph
                .nodes
                .get(&id)
                .filter(|_| thread != os::current_thread())
            {
                let group = Group::of_loaded(graph, node.object.clone());
                group
                    .members
                    .iter()
                    .for_each(|it| _ = in_use.insert(it.object.id));
            }
        }
        for id in order.into_iter().filter(|id| !in_use.contains(id)) {
            lifecycle::finalise(graph, id, Reporting::On(&[]), services);
        }
    });
}

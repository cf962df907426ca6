//! Closing: whatever nothing can reach any more gets its destructors and is unmapped.

use super::Holder;
use super::explain::holders;
use super::graph::{Graph, Node, State};
use super::lifecycle::{self, Reporting};
use super::lock::{self, Locked};
use super::postponed::{self, Job};
use super::{leases, order, turn};
use crate::error::{Error, ErrorKind, Result};
use crate::link::{DIRECTORY, Id, Services, Ties, Visit};
use crate::sorted::{Map, Set};
use crate::{os, runtime};
use alloc::vec::Vec;
use core::sync::atomic::Ordering::SeqCst;

/// How the unloading goes about its work.
#[derive(Clone, Copy)]
struct Manner<'a> {
    services: &'a Services,
    /// An observer has panicked, so none hears any more.
    is_quiet: bool,
}

/// Runs an open or a close, and then what that had to put off, even if it panics.
pub fn operation<R>(services: &Services, work: &mut dyn FnMut() -> R) -> R {
    struct TidyUp<'a>(Manner<'a>);
    impl Drop for TidyUp<'_> {
        fn drop(&mut self) {
            tidy_up(self.0);
        }
    }
    let manner = |is_quiet| Manner { services, is_quiet };
    runtime::with_headroom(&mut || {
        let after_a_panic = TidyUp(manner(true));
        let result = work();
        tidy_up(manner(false));
        core::mem::forget(after_a_panic);
        result
    })
}

fn tidy_up(manner: Manner<'_>) {
    while let Some(job) = postponed::take()
        && let Ok(mut graph) = lock::lock()
    {
        match job {
            // The handle was counted, so this cannot fail.
            Job::Close(id) => _ = give_up_handle(&mut graph, id, manner),
            Job::Collect(id) => collect(&mut graph, id, manner),
        }
    }
    leases::release_unused();
}

/// Unloads the closed libraries that threads no longer hold. If another thread is running
/// constructors or destructors, and so may be waiting for this one, it is left to that thread.
#[cfg(feature = "std")]
pub fn collect_lingering(services: &Services) {
    let Ok(graph) = lock::lock() else { return };
    graph
        .lingering
        .iter()
        .next()
        .inspect(|&id| postponed::add(Job::Collect(id)));
    let is_free = graph.turns.is_free();
    drop(graph);
    if is_free {
        operation(services, &mut || {});
    }
}

/// Gives up one handle. With `explain`, gives what still holds the object afterwards.
pub fn close(id: Id, explain: bool, services: &Services) -> Result<Vec<Holder>> {
    operation(services, &mut || {
        let mut graph = lock::lock()?;
        give_up_handle(
            &mut graph,
            id,
            Manner {
                services,
                is_quiet: false,
            },
        )?;
        Ok(if explain {
            holders(&graph, id, services)
        } else {
            Vec::new()
        })
    })
}

fn give_up_handle(graph: &mut Locked, id: Id, manner: Manner<'_>) -> Result<()> {
    match graph.nodes.get_mut(&id) {
        Some(node) if node.handles > 0 => {
            node.handles -= 1;
            if node.handles == 0 && node.object.may_unload() {
                leases::forget(id);
            }
        }
        Some(node) if node.object.is_mapped() => {
            let error = Error::new(ErrorKind::InvalidInput, "it is not open");
            return Err(error.in_object(node.object.label()));
        }
        // Loaded code may be closing a handle that the system gave out.
        _ => {}
    }
    collect(graph, id, manner);
    Ok(())
}

/// Unloads what has become unreachable, starting from `id`.
fn collect(graph: &mut Locked, id: Id, manner: Manner<'_>) {
    let this_thread = os::current_thread();
    graph.visited.retain(|object| Visit::is_under_way(object));
    // As in glibc, what a destructor closes stays usable until the outer close has done its round.
    if is_unloading(graph, this_thread) {
        return graph.closed_by_destructors.push((this_thread, id));
    }
    if graph.lingering.is_empty() && graph.nodes.get(&id).is_some_and(|node| is_root(node)) {
        return;
    }
    turn::take(graph, turn::PATIENCE, |graph| {
        let lingering = core::mem::take(&mut graph.lingering);
        let mut suspects: Vec<_> = lingering.iter().chain([id]).collect();
        while !suspects.is_empty() {
            let doomed = doom(graph, suspects, manner.services);
            suspects = unload(graph, doomed, manner);
            let closed = graph
                .closed_by_destructors
                .extract_if(.., |&mut (thread, _)| thread == this_thread);
            suspects.extend(closed.map(|(_, id)| id));
        }
    });
}

fn is_unloading(graph: &Graph, thread: usize) -> bool {
    graph.busy.entries().iter().any(|(id, owner)| {
        *owner == thread
            && graph
                .nodes
                .get(id)
                .is_some_and(|node| node.state == State::Finalised)
    })
}

fn is_root(node: &Node) -> bool {
    node.handles > 0 || node.pin.is_some()
}

/// Whether threads or libc hold it. If so, the threads are told that it has been closed.
fn is_tied(node: &Node, services: &Services) -> bool {
    let object = &node.object;
    // Told first, so that one which ends meanwhile either sees that or is not counted.
    object.is_awaited.store(true, SeqCst);
    // An ending thread takes a hold before its key's value stops counting.
    let is_tied = node.ties(services) != Ties::default() || object.thread_holds.load(SeqCst) > 0;
    object.is_awaited.store(is_tied, SeqCst);
    is_tied
}

/// Those of `candidates` that nothing outside them can reach. The work depends on their number
/// alone: an object is held from outside if it has more holds than the candidates account for.
fn unreachable(graph: &mut Graph, mut candidates: Set<Id>, services: &Services) -> Set<Id> {
    let Graph {
        nodes, lingering, ..
    } = graph;
    let mut inside = Map::<Id, usize>::new();
    for target in candidates
        .iter()
        .flat_map(|id| nodes[&id].targets())
        .filter(|target| candidates.contains(target))
    {
        *inside.get_or_insert_with(target, || 0) += 1;
    }
    let mut held = Vec::new();
    for (id, node) in candidates.iter().map(|id| (id, &nodes[&id])) {
        if is_tied(node, services) {
            lingering.insert(id);
            held.push(id);
        } else if is_root(node)
            || node.object.holds.load(SeqCst) > inside.get(&id).copied().unwrap_or(0)
        {
            held.push(id);
        }
    }
    while let Some(id) = held.pop() {
        if candidates.remove(&id) {
            held.extend(nodes[&id].targets());
        }
    }
    candidates
}

/// Marks what has become unreachable, among `suspects` and the objects that they hold.
fn doom(graph: &mut Locked, mut suspects: Vec<Id>, services: &Services) -> Set<Id> {
    let mut candidates = Set::new();
    while let Some(id) = suspects.pop() {
        if let Some(node) = graph
            .nodes
            .get(&id)
            .filter(|node| !is_root(node) && !graph.busy.contains_key(&id))
            && candidates.insert(id)
        {
            suspects.extend(node.targets());
        }
    }
    let doomed = unreachable(graph, candidates, services);
    if doomed.is_empty() {
        return doomed;
    }
    doomed
        .iter()
        .for_each(|id| graph.nodes[&id].object.is_doomed.store(true, SeqCst));
    graph.edits += 1;
    // A lazy binding that began before the marks were set may still add an edge.
    DIRECTORY.update(|_| {});
    reprieve(graph, doomed, services)
}

/// Those of `doomed` that are still unreachable. The rest go back to normal life, unless their
/// destructors have run: then they stay mapped, and a new open loads a new copy.
fn reprieve(graph: &mut Graph, doomed: Set<Id>, services: &Services) -> Set<Id> {
    let still = unreachable(graph, doomed.clone(), services);
    for id in doomed.iter().filter(|id| !still.contains(id)) {
        let Node { object, state, .. } = &*graph.nodes[&id];
        object.is_doomed.store(false, SeqCst);
        if *state == State::Finalised {
            DIRECTORY.update(|directory| directory.demote(object));
            graph.remove_keys(id);
        }
    }
    still
}

/// Runs the destructors of `doomed`, removes them, and gives the objects that they held.
fn unload(graph: &mut Locked, mut doomed: Set<Id>, manner: Manner<'_>) -> Vec<Id> {
    if doomed.is_empty() {
        return Vec::new();
    }
    let order = order::for_destructors(graph, doomed.iter());
    let rest: Vec<_> = order.iter().rev().copied().map(Job::Collect).collect();
    let reporting = if manner.is_quiet {
        Reporting::Off
    } else {
        Reporting::On(&rest)
    };
    lock::while_busy(graph, &order, |graph| {
        for id in &order {
            let revision = graph.revision;
            if doomed.contains(id) {
                lifecycle::finalise(graph, *id, reporting, manner.services);
            }
            // A destructor may have opened one of them again. And what it has left running or lent
            // needs the library's dependencies whole.
            let is_left_tied = doomed.contains(id) && is_tied(&graph.nodes[id], manner.services);
            if graph.revision != revision || is_left_tied {
                doomed = reprieve(graph, core::mem::take(&mut doomed), manner.services);
            }
        }
        let gone: Vec<_> = reprieve(graph, doomed, manner.services)
            .iter()
            .rev()
            .collect();
        (gone.iter()).for_each(|id| (manner.services.removed)(&graph.nodes[id].object));
        graph.remove(&gone)
    })
}

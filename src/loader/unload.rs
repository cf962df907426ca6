//! Closing: whatever nothing can reach any more gets its destructors and is unmapped.

use super::graph::{Graph, Node, Pin, State};
use super::lock::{self, Locked};
use super::{Holder, order, postponed};
use crate::error::{Error, ErrorKind, Result};
use crate::link::{DIRECTORY, Id, Services};
use crate::os;
use crate::sorted::{Map, Set};
use alloc::vec::Vec;
use core::sync::atomic::Ordering::SeqCst;

/// Gives up one handle. With `explain`, gives what still holds the object afterwards.
pub fn close(id: Id, explain: bool, services: &Services) -> Result<Vec<Holder>> {
    let holders = close_now(id, explain, services);
    close_postponed(services);
    holders
}

/// Call it after an operation has released the graph.
pub fn close_postponed(services: &Services) {
    while let Some(id) = postponed::take() {
        // The handle was counted and the graph is free, so this cannot fail.
        let _ = close_now(id, false, services);
    }
}

fn close_now(id: Id, explain: bool, services: &Services) -> Result<Vec<Holder>> {
    let mut graph = lock::lock()?;
    match graph.nodes.get_mut(&id) {
        Some(node) if node.handles > 0 => node.handles -= 1,
        // Loaded code may be closing a handle that the system gave out.
        Some(node) if node.object.is_mapped() => {
            return Err(Error::new(ErrorKind::InvalidInput, "it is not open")
                .in_object(node.object.label()));
        }
        _ => {}
    }
    let this_thread = os::current_thread();
    // As in glibc, what a destructor closes stays usable until the outer close has done its round.
    if is_unloading(&graph, this_thread) {
        graph.closed_by_destructors.push((this_thread, id));
    } else if !(graph.lingering.is_empty()
        && graph.nodes.get(&id).is_some_and(|node| is_root(node)))
    {
        let mut suspects: Vec<_> = core::mem::take(&mut graph.lingering)
            .iter()
            .chain([id])
            .collect();
        while !suspects.is_empty() {
            let doomed = doom(&mut graph, suspects);
            suspects = unload(&mut graph, doomed, services);
            let closed = graph
                .closed_by_destructors
                .extract_if(.., |&mut (thread, _)| thread == this_thread);
            suspects.extend(closed.map(|(_, id)| id));
        }
    }
    Ok(if explain {
        holders(&graph, id)
    } else {
        Vec::new()
    })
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

/// Those of `candidates` that nothing outside them can reach. The work depends on their number
/// alone: an object is held from outside if it has more holds than the candidates account for.
fn unreachable(graph: &mut Graph, mut candidates: Set<Id>) -> Set<Id> {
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
        if node.object.thread_holds.load(SeqCst) > 0 {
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
fn doom(graph: &mut Locked, mut suspects: Vec<Id>) -> Set<Id> {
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
    let doomed = unreachable(graph, candidates);
    if doomed.is_empty() {
        return doomed;
    }
    doomed
        .iter()
        .for_each(|id| graph.nodes[&id].object.is_doomed.store(true, SeqCst));
    // A lazy binding that began before the marks were set may still add an edge.
    DIRECTORY.update(|_| {});
    reprieve(graph, doomed)
}

/// Those of `doomed` that are still unreachable. The rest go back to normal life, unless their
/// destructors have run: then they stay mapped, and a new open loads a new copy.
fn reprieve(graph: &mut Graph, doomed: Set<Id>) -> Set<Id> {
    let still = unreachable(graph, doomed.clone());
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
fn unload(graph: &mut Locked, mut doomed: Set<Id>, services: &Services) -> Vec<Id> {
    if doomed.is_empty() {
        return Vec::new();
    }
    let order = order::for_destructors(graph, doomed.iter());
    lock::while_busy(graph, &order, |graph| {
        for id in &order {
            let revision = graph.revision;
            if doomed.contains(id) {
                finalise(graph, *id, services);
            }
            // A destructor may have opened one of them again.
            if graph.revision != revision {
                doomed = reprieve(graph, core::mem::take(&mut doomed));
            }
        }
        let gone: Vec<_> = reprieve(graph, doomed).iter().rev().collect();
        graph.remove(&gone)
    })
}

fn finalise(graph: &mut Locked, id: Id, services: &Services) {
    if let Some(node) = graph
        .nodes
        .get_mut(&id)
        .filter(|node| node.state == State::Initialised)
        && let Some(lifecycle) = node.lifecycle.clone()
    {
        node.state = State::Finalised;
        let object = node.object.clone();
        graph.unlocked(|| {
            lifecycle.destruct();
            (services.finalised)(&object);
        });
    }
}

/// At exit: runs the destructors that have not run. What is loaded now is never unmapped,
/// because other threads may still be running. What the destructors open can still be closed.
#[cfg(feature = "std")]
pub fn finalise_all(services: &Services) {
    let Ok(mut graph) = lock::lock() else { return };
    let ours = graph
        .nodes
        .values()
        .filter(|node| node.object.is_mapped())
        .map(|node| node.object.id);
    let order = order::for_destructors(&graph, ours);
    order.iter().for_each(|&id| graph.pin(id, Pin::Exit));
    // Another thread's unloading has to see the pins.
    graph.revision += 1;
    for id in order {
        finalise(&mut graph, id, services);
    }
}

fn holders(graph: &Graph, id: Id) -> Vec<Holder> {
    let Some(node) = graph.nodes.get(&id) else {
        return Vec::new();
    };
    let pin = node.pin.map(|pin| match pin {
        Pin::Host => Holder::Host,
        Pin::Runtime => Holder::Runtime,
        Pin::NoDelete => Holder::NoDelete,
        Pin::UniqueSymbols => Holder::UniqueSymbols,
        Pin::Exit => Holder::Finalising,
    });
    let counts = [
        (node.handles, Holder::Handles as fn(usize) -> Holder),
        (
            node.object.thread_holds.load(SeqCst),
            Holder::ThreadDestructors,
        ),
    ];
    let counts = counts
        .into_iter()
        .filter(|&(count, _)| count > 0)
        .map(|(count, holder)| holder(count));
    let users = graph
        .nodes
        .values()
        .filter(|user| user.object.id != id && user.targets().any(|target| target == id));
    let all: Vec<_> = pin
        .into_iter()
        .chain(counts)
        .chain(users.map(|user| Holder::Library(user.object.path.clone())))
        .collect();
    if all.is_empty() {
        alloc::vec![Holder::Finalising]
    } else {
        all
    }
}

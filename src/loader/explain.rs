//! Finding out what keeps a closed library loaded.

use super::Holder;
use super::graph::{Graph, Pin};
use crate::link::{Id, Services};
use alloc::vec::Vec;
use core::sync::atomic::Ordering::SeqCst;

pub fn holders(graph: &Graph, id: Id, services: &Services) -> Vec<Holder> {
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
    let ties = node.ties(services);
    let counts = [
        (node.handles, Holder::Handles as fn(usize) -> Holder),
        (
            node.object.thread_holds.load(SeqCst),
            Holder::ThreadDestructors,
        ),
        (ties.threads, Holder::Threads),
        (ties.key_destructors, Holder::KeyDestructors),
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
        .chain(ties.signals.into_iter().map(Holder::SignalHandler))
        .chain(ties.loans.into_iter().map(Holder::Libc))
        .chain(users.map(|user| Holder::Library(user.object.path.clone())))
        .collect();
    if all.is_empty() {
        alloc::vec![Holder::Finalising]
    } else {
        all
    }
}

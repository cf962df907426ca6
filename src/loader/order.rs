//! The order of constructors and destructors.

use super::{graph::Graph, group::Group};
use crate::link::Id;
use crate::sorted::Set;
use alloc::vec::Vec;

/// `ids` with each after the ones that it leads to, and otherwise in the order given.
/// It keeps its own stack, so a long chain needs no more of the thread's than a short one.
fn targets_first<I: Iterator<Item = Id>>(ids: Vec<Id>, targets: impl Fn(Id) -> I) -> Vec<Id> {
    if ids.len() < 2 {
        return ids;
    }
    let mut unvisited: Set<Id> = ids.iter().rev().copied().collect();
    let (mut order, mut path) = (Vec::with_capacity(ids.len()), Vec::new());
    for id in ids {
        path.extend(unvisited.remove(&id).then(|| (id, targets(id))));
        while let Some((current, rest)) = path.last_mut() {
            match rest.find(|next| unvisited.remove(next)) {
                Some(next) => path.push((next, targets(next))),
                None => {
                    order.push(*current);
                    path.pop();
                }
            }
        }
    }
    order
}

/// Dependencies first, and otherwise the reverse of the order of loading, as in glibc. The library
/// asked for comes last: in a cycle, it is the edge back to it that is given up.
pub fn for_constructors(group: &Group) -> Vec<Id> {
    let ids = || group.members.iter().map(|member| member.object.id);
    let dependencies = |id| {
        let edges = group.member(id).map_or(&[][..], |member| &member.needed);
        edges.iter().map(|edge| edge.target)
    };
    let mut order = targets_first(ids().skip(1).rev().collect(), dependencies);
    order.extend(ids().next());
    order
}

/// Users before the objects that they need or, where that leaves a choice, are bound to.
pub fn for_destructors(graph: &Graph, ids: impl DoubleEndedIterator<Item = Id>) -> Vec<Id> {
    let by_binding = targets_first(ids.rev().collect(), |id| graph.nodes[&id].targets());
    let mut order = targets_first(by_binding, |id| graph.nodes[&id].dependencies());
    order.reverse();
    order
}

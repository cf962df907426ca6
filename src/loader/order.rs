//! The order of constructors and destructors, and of the lookups of a program that we run.

use super::{graph::Graph, group::Group};
use crate::host;
use crate::link::{Id, Object};
use crate::sorted::Set;
use alloc::{sync::Arc, vec::Vec};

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

/// If `scope` is a program's, what the system loader would search before libc: the program, what
/// was preloaded, and the libraries that it names first.
pub fn ahead_of_host(scope: &[Arc<Object>], host_global: &[Arc<Object>]) -> Vec<Arc<Object>> {
    let Some((program, libraries)) = scope.split_first().filter(|(it, _)| it.is_executable) else {
        return Vec::new();
    };
    let preloaded = host_global.iter().take_while(|it| !it.is_runtime());
    let is_libc = |it: &Object| host::is_libc(it.name()) || host::is_musl(it.name());
    let first = libraries.iter().take_while(|it| !is_libc(it));
    let all = [program].into_iter().chain(preloaded).chain(first);
    all.cloned().collect()
}

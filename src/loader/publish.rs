//! The third step of an open: a linked group becomes a part of the process.

use super::graph::{Graph, Node, Pin, State};
use super::group::Group;
use super::linking::LinkedGroup;
use super::request::Request;
use crate::error::Result;
use crate::link::{DIRECTORY, Id, Linked, Object, Scope, Services, Space};
use crate::runtime::{Lifecycle, debugger, unwinder};
use alloc::{sync::Arc, vec::Vec};
use object::elf::DF_1_NODELETE;

pub fn read_lifecycle(
    group: &Group,
    scope: &[Arc<Object>],
    object: &Arc<Object>,
) -> Result<Lifecycle> {
    Lifecycle::read(object, scope)
        .map_err(|error| group.blame(object, error.in_object(object.label())))
}

/// Finishes linking, enters the group in the graph, and counts one more handle of its root.
pub fn publish(
    graph: &mut Graph,
    group: &Group,
    linked: LinkedGroup,
    request: &Request<'_>,
) -> Result<Arc<Scope>> {
    let root = &group.members[0].object;
    let known = DIRECTORY.read(|directory| directory.scope(root.id).cloned());
    let is_known = known.is_some();
    let scope = known.unwrap_or_else(|| Arc::new(Scope::new(root.clone(), linked.scope)));
    if !linked.objects.is_empty() {
        let nodes = finish(graph, group, &scope, linked.objects, request.services)?;
        graph.insert(nodes);
    }
    if !is_known {
        DIRECTORY.update(|directory| {
            directory.set_scope(&scope);
            directory.add_uniques(request.config.space, &linked.uniques);
        });
    }
    for (key, id) in group.keys.iter() {
        graph.add_key(id, key.clone());
    }
    for object in &linked.uniques {
        graph.pin(object.id, Pin::UniqueSymbols);
    }
    graph.add_handle(root.id, request.mode.no_delete);
    Ok(scope)
}

/// Runs the new objects' ifunc resolvers. Those may unwind, bind lazily or call `dlsym`,
/// so the objects are shown to lock-free readers first, and hidden again on failure.
fn finish(
    graph: &mut Graph,
    group: &Group,
    scope: &Scope,
    objects: Vec<Linked>,
    services: &Services,
) -> Result<Vec<Node>> {
    while let Some(module) = graph.unpatched.last() {
        if module.is_present() {
            unwinder::redirect(module, (services.unwinder)())
                .map_err(|error| error.in_object(module.label()))?;
        }
        graph.unpatched.pop();
    }
    #[cfg(feature = "std")]
    if let Some(object) = group
        .new_objects()
        .find(|object| object.image.layout.executable_stack)
    {
        crate::runtime::stacks::make_executable()
            .map_err(|error| group.blame(object, error.in_object(object.label())))?;
    }
    let ids: Arc<[Id]> = scope.members().iter().map(|object| object.id).collect();
    DIRECTORY.update(|directory| {
        group
            .new_objects()
            .for_each(|object| directory.add(object, Some(&ids)))
    });
    debugger::add(graph.program(), group.new_objects().map(Arc::as_ref));
    let nodes = objects.into_iter().map(|linked| {
        let object = &linked.object;
        linked
            .finish()
            .map_err(|error| group.blame(object, error.in_object(object.label())))?;
        let needed = group
            .member(object.id)
            .map(|member| member.needed.clone())
            .unwrap_or_default();
        Ok(Node {
            lifecycle: Some(Arc::new(read_lifecycle(group, scope.members(), object)?)),
            pin: match object.space() {
                Space::SHARED => Some(Pin::Runtime),
                _ => object
                    .dynamic
                    .flags_1
                    .contains(DF_1_NODELETE)
                    .then_some(Pin::NoDelete),
            },
            providers: linked.providers,
            ..Node::new(linked.object, needed, State::Linked)
        })
    });
    nodes
        .collect::<Result<_>>()
        .inspect_err(|_| graph.withdraw(&group.new_objects().cloned().collect::<Vec<_>>()))
}

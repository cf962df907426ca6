//! The third step of an open: a linked group becomes a part of the process.

use super::graph::{Graph, Node, Pin, State};
use super::group::Group;
use super::hooks;
use super::host_uses::HostUses;
use super::linking::LinkedGroup;
use super::request::Request;
use crate::error::Result;
use crate::image::Trust;
use crate::link::{DIRECTORY, Id, Linked, Scope, Services};
use crate::runtime::{Lifecycle, debugger};
use alloc::{sync::Arc, vec::Vec};
use object::elf::DF_1_NODELETE;

/// Finishes linking, enters the group in the graph, and counts one more handle of its root.
pub fn publish(
    graph: &mut Graph,
    group: &Group,
    linked: &mut LinkedGroup,
    host: &HostUses,
    request: &Request<'_>,
    trust: Trust,
) -> Result<Arc<Scope>> {
    let root = &group.members[0].object;
    let known = DIRECTORY.read(|directory| directory.scope(root.id).cloned());
    let is_known = known.is_some();
    let members = core::mem::take(&mut linked.scope);
    let scope = known.unwrap_or_else(|| Arc::new(Scope::new(root.clone(), members)));
    if !linked.objects.is_empty() {
        prepare_process(graph, group, host, request.services)?;
        linked.static_tls.commit()?;
        let objects = core::mem::take(&mut linked.objects);
        let nodes = finish(graph, group, &scope, objects, host, trust)?;
        (nodes.iter()).for_each(|node| host.keep(node.targets(), node.object.id));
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
    host.keep(scope.members().iter().map(|member| member.id), root.id);
    graph.add_handle(root.id);
    Ok(scope)
}

/// Makes what cannot be unloaded stay. It comes after the constructors, so that an open which is
/// cut short can still be undone.
pub fn pin(graph: &mut Graph, group: &Group, linked: &LinkedGroup) {
    for object in group.members.iter().map(|member| &member.object) {
        if object.is_runtime() {
            graph.pin(object.id, Pin::Runtime);
        } else if object.dynamic.flags_1.contains(DF_1_NODELETE)
            && !object.reloading.ignores_no_delete
        {
            graph.pin(object.id, Pin::NoDelete);
        }
    }
    for object in &linked.uniques {
        graph.pin(object.id, Pin::UniqueSymbols);
    }
}

/// Does what the modes ask for, which is the same for a library that was already loaded.
pub fn apply_mode(graph: &mut Graph, scope: &Scope, request: &Request<'_>) {
    if request.mode.no_delete {
        graph.make_permanent(scope.root.id);
    }
    if request.mode.global {
        graph.edits += 1;
        DIRECTORY.update(|directory| directory.promote(request.config.space, scope.members()));
    }
}

/// What new code needs of the rest of the process.
#[cfg_attr(not(feature = "std"), allow(unused_variables))]
fn prepare_process(
    graph: &mut Graph,
    group: &Group,
    host: &HostUses,
    services: &Services,
) -> Result<()> {
    hooks::install(graph, host, services)?;
    #[cfg(feature = "std")]
    if let Some(object) = group
        .new_objects()
        .find(|it| it.image.layout.executable_stack)
    {
        crate::runtime::stacks::make_executable().map_err(|error| group.blame(object, error))?;
    }
    Ok(())
}

/// Runs the new objects' ifunc resolvers. Those may unwind, bind lazily or call `dlsym`,
/// so the objects are shown to lock-free readers first, and hidden again on failure.
fn finish(
    graph: &mut Graph,
    group: &Group,
    scope: &Scope,
    objects: Vec<Linked>,
    host: &HostUses,
    trust: Trust,
) -> Result<Vec<Node>> {
    /// A guard, because the embedder's `Memory` is called meanwhile, and may panic.
    struct Hide<'a>(&'a mut Graph, &'a Group);
    impl Drop for Hide<'_> {
        fn drop(&mut self) {
            self.0.withdraw(self.1.new_objects().cloned().collect());
        }
    }
    let ids: Arc<[Id]> = scope.members().iter().map(|object| object.id).collect();
    // Lazy binding searches in the order that linking did.
    let root_last: Option<Arc<[Id]>> = scope.root.reloading.has_private_uniques.then(|| {
        let others = ids.iter().copied().filter(|&id| id != scope.root.id);
        others.chain([scope.root.id]).collect()
    });
    let order_for = |id| {
        root_last
            .as_ref()
            .filter(|_| id != scope.root.id)
            .unwrap_or(&ids)
    };
    DIRECTORY.update(|directory| {
        (group.new_objects()).for_each(|object| directory.add(object, Some(order_for(object.id))))
    });
    debugger::add(graph.program(), group.new_objects());
    (group.new_objects()).for_each(|object| object.image.allow_running(trust));
    let hide = Hide(graph, group);
    let nodes = objects.into_iter().map(|linked| {
        let blame = |error| group.blame(&linked.object, error);
        let needed = group.member(linked.object.id).map(|it| it.needed.clone());
        let needed = needed.unwrap_or_default();
        #[cfg(all(target_env = "musl", target_arch = "x86_64"))]
        (linked.adapt_thread_reads(needed.iter().map(|edge| edge.target))).map_err(blame)?;
        linked.finish(&|id| host.lease(id)).map_err(blame)?;
        let lifecycle = Lifecycle::read(&linked.object, scope.members(), trust).map_err(blame)?;
        Ok(Node {
            lifecycle: Some(Arc::new(lifecycle)),
            providers: linked.providers,
            ..Node::new(linked.object, needed, State::Linked)
        })
    });
    let nodes = nodes.collect::<Result<_>>()?;
    core::mem::forget(hide);
    Ok(nodes)
}

//! The open transaction: map, link, publish, initialise. Until it publishes, dropping its values
//! undoes it.

use super::closure;
use super::graph::{Graph, Key, Node, Pin, State};
use super::group::Group;
use super::handle::Handle;
use super::lock::{self, Locked};
use super::request::Request;
use super::{order, unload};
use crate::error::{Error, Result};
use crate::link::{DIRECTORY, Id, Linked, Linker, Object, Scope, Services, Sieve, Space};
use crate::runtime::{Lifecycle, debugger, unwinder};
use crate::sorted::Set;
use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::Ordering::SeqCst;
use object::elf::{DF_1_INITFIRST, DF_1_NODELETE};

pub fn open(request: &Request<'_>) -> Result<Handle> {
    let open = || {
        let mut graph = lock::lock_current()?;
        let scope = match already_open(&graph, request) {
            Some(scope) => {
                graph.add_handle(scope.root.id, request.mode.no_delete);
                scope
            }
            None => load(&mut graph, request)?,
        };
        if request.mode.global {
            DIRECTORY.update(|directory| directory.promote(request.config.space, scope.members()));
        }
        Ok(Handle::counted(scope, request.services))
    };
    let opened = open();
    unload::close_postponed(request.services);
    opened.map_err(|error: Error| error.opening(&request.source.name))
}

fn load(graph: &mut Locked, request: &Request<'_>) -> Result<Arc<Scope>> {
    let mut group = map_settled(graph, request)?;
    Error::all(core::mem::take(&mut group.faults))?;
    let linked = link(&group, request, false)?;
    let scope = publish(graph, &group, linked, request)?;
    initialise(graph, &group); // unlocked: constructors may call back in
    Ok(scope)
}

/// The scope of a library that has been opened by this name, where [`load`] would find nothing to
/// check, report or wait for.
fn already_open(graph: &Graph, request: &Request<'_>) -> Option<Arc<Scope>> {
    let (config, source) = (&request.config, &request.source);
    let has_rules = config.observer.is_set()
        || config.library_filter.is_active()
        || !config.search.replacements.is_empty();
    if has_rules
        || source.contents.is_some()
        || source.name.contains(&b'$')
        || !graph.busy.is_empty()
    {
        return None;
    }
    let id = graph
        .keys
        .find(config.space, Key::of_request(&source.name))?;
    graph
        .nodes
        .get(&id)
        .filter(|node| node.state == State::Initialised)?;
    DIRECTORY.read(|directory| directory.scope(id).cloned())
}

/// Maps and links as [`open`] would, runs none of the code, and unmaps again.
pub fn dry_run(request: &Request<'_>) -> Result<()> {
    let run = || {
        let mut graph = lock::lock_current()?;
        let mut group = closure::map(&mut graph, request)?;
        let mut faults = core::mem::take(&mut group.faults);
        let checked = link(&group, request, true).and_then(|linked| {
            // Where a resolver has yet to run, an array's entry may not be known.
            let mut complete = linked
                .objects
                .iter()
                .filter(|linked| !linked.needs_resolvers());
            complete
                .try_for_each(|done| read_lifecycle(&group, &linked.scope, &done.object).map(drop))
        });
        faults.extend(checked.err());
        Error::all(faults)
    };
    let outcome = run();
    unload::close_postponed(request.services);
    outcome.map_err(|error| error.opening(&request.source.name))
}

/// Maps the group, starting over if another thread is unloading a part of it.
fn map_settled(graph: &mut Locked, request: &Request<'_>) -> Result<Group> {
    let mut is_stuck = false;
    loop {
        let group = closure::map(graph, request)?;
        let objects = group.members.iter().map(|member| &member.object);
        let doomed: Vec<_> = objects
            .filter(|object| object.is_doomed.load(SeqCst))
            .map(|object| object.id)
            .collect();
        if doomed.is_empty() || is_stuck {
            return Ok(group);
        }
        drop(group);
        is_stuck = !doomed.into_iter().any(|id| lock::wait_for(graph, id));
    }
}

struct LinkedGroup {
    /// The new objects, dependencies first.
    objects: Vec<Linked>,
    scope: Vec<Arc<Object>>,
    /// The objects whose unique symbols have come into use.
    uniques: Vec<Arc<Object>>,
}

fn constructor_order(group: &Group) -> Vec<Id> {
    let ids: Vec<_> = group
        .members
        .iter()
        .map(|member| member.object.id)
        .collect();
    order::for_constructors(&ids, |id| {
        group
            .member(id)
            .into_iter()
            .flat_map(|member| &member.needed)
            .map(|edge| edge.target)
    })
}

fn link(group: &Group, request: &Request<'_>, is_dry: bool) -> Result<LinkedGroup> {
    let scope = group.scope();
    let Some(first_new) = group.new_objects().map(|object| object.id).min() else {
        return Ok(LinkedGroup {
            objects: Vec::new(),
            scope,
            uniques: Vec::new(),
        });
    };
    let space = request.config.space;
    let (global, host_global, old_uniques) = DIRECTORY.read(|directory| {
        let global = directory
            .global(space)
            .filter(|object| !object.is_doomed.load(SeqCst));
        let rules = directory.rules(space);
        (
            global.cloned().collect::<Vec<_>>(),
            rules.host_global.to_vec(),
            rules.uniques.to_vec(),
        )
    });
    let linker = |scope, sieve| {
        let (services, observer) = (request.services, &request.config.observer);
        Linker {
            sieve,
            scope,
            host_global: &host_global,
            uniques: &old_uniques,
            first_new,
            services,
            observer,
            is_dry,
        }
    };
    let (first, second) = if request.mode.deep_bind {
        (&scope, &global)
    } else {
        (&global, &scope)
    };
    let mut seen = Set::new();
    let all = first.iter().chain(second);
    let all: Vec<_> = all.filter(|object| seen.insert(object.id)).collect();
    // Supplied memory means no `mmap`, and so no sieve.
    let sieve = Sieve::new(&all, |object| {
        let is_linked_here = object.is_mapped() && object.id >= first_new && !object.is_runtime();
        if is_linked_here && object.config.memory.is_none() {
            object.eager_lookups()
        } else {
            0
        }
    });
    let ordinary = linker(all, sieve);
    // A part of libc outlives this open and serves every namespace, so it binds to nothing else.
    let runtime = linker(
        host_global
            .iter()
            .chain(scope.iter().filter(|object| object.is_runtime()))
            .collect(),
        None,
    );

    let (mut objects, mut uniques, mut faults) = (Vec::new(), Vec::new(), Vec::new());
    for member in constructor_order(group)
        .into_iter()
        .filter_map(|id| group.member(id))
        .filter(|member| member.is_new)
    {
        if closure::is_report_full(&faults) {
            break;
        }
        let object = &member.object;
        faults.extend(
            group
                .check_versions(member)
                .err()
                .map(|error| group.blame(object, error)),
        );
        match if object.is_runtime() {
            &runtime
        } else {
            &ordinary
        }
        .link(object, &mut uniques)
        {
            Ok(linked) => objects.push(linked),
            Err(error) => faults.push(group.blame(object, error)),
        }
    }
    Error::all(faults)?;
    let uniques = uniques.into_iter().cloned().collect();
    Ok(LinkedGroup {
        objects,
        scope,
        uniques,
    })
}

fn read_lifecycle(group: &Group, scope: &[Arc<Object>], object: &Arc<Object>) -> Result<Lifecycle> {
    Lifecycle::read(object, scope)
        .map_err(|error| group.blame(object, error.in_object(object.label())))
}

/// Finishes linking, enters the group in the graph, and counts one more handle of its root.
fn publish(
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
    for (_, key, id) in &group.keys.0 {
        graph.add_key(*id, key.clone());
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
            _frames: Some(unwinder::Frames::register(object)),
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

/// Runs the constructors that no thread has begun, and waits for those that others are running.
fn initialise(graph: &mut Locked, group: &Group) {
    let is_begun = |id| {
        graph
            .nodes
            .get(&id)
            .is_none_or(|node| node.state != State::Linked)
    };
    if graph.busy.is_empty()
        && group
            .members
            .iter()
            .all(|member| is_begun(member.object.id))
    {
        return;
    }
    let goes_first = |&id: &Id| {
        let flags = group.member(id).map(|member| member.object.dynamic.flags_1);
        flags.is_some_and(|flags| flags.contains(DF_1_INITFIRST))
    };
    let (first, rest): (Vec<_>, Vec<_>) =
        constructor_order(group).into_iter().partition(goes_first);
    for id in first.into_iter().chain(rest) {
        lock::wait_for(graph, id);
        if let Some(node) = graph
            .nodes
            .get_mut(&id)
            .filter(|node| node.state == State::Linked)
        {
            node.state = State::Initialised;
            let lifecycle = node.lifecycle.clone();
            lock::while_busy(graph, &[id], |graph| {
                graph.unlocked(|| lifecycle.map(|lifecycle| lifecycle.construct()))
            });
        }
    }
}

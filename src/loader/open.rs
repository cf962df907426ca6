//! The open transaction: map, link, publish, initialise. Until it publishes, dropping its values
//! undoes it.

use super::graph::{Graph, Key, State};
use super::group::Group;
use super::handle::Handle;
use super::host_uses::HostUses;
use super::lifecycle::{self, Reporting};
use super::linking::{LinkedGroup, link};
use super::lock::{self, Locked};
use super::postponed::Job;
use super::publish::{self, publish};
use super::request::Request;
use super::{closure, hooks, order, turn, unload};
use crate::error::{Error, Result};
use crate::image::{Trust, Use};
use crate::link::{DIRECTORY, Id, Scope};
use crate::runtime::Lifecycle;
use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::Ordering::SeqCst;
use object::elf::DF_1_INITFIRST;

pub fn open(request: &Request<'_>, trust: Trust) -> Result<Handle> {
    let opened = unload::operation(request.services, &mut || {
        let mut graph = lock::lock_current()?;
        let scope = match already_open(&graph, request) {
            Some(scope) => {
                graph.add_handle(scope.root.id);
                scope
            }
            None => load(&mut graph, request, trust)?,
        };
        publish::apply_mode(&mut graph, &scope, request);
        Ok(Handle::counted(scope, request.services))
    });
    opened.map_err(|error: Error| error.opening(&request.source.name))
}

fn load(graph: &mut Locked, request: &Request<'_>, trust: Trust) -> Result<Arc<Scope>> {
    let mut host = HostUses::default();
    let (group, mut linked) = loop {
        match map_and_link(graph, request, &mut host)? {
            Some(ready) => break ready,
            None => lock::bring_up_to_date(graph)?,
        }
    };
    complete(graph, &group, &mut linked, &host, request, trust)
}

/// The steps that run code: publishes the group and initialises it.
pub fn complete(
    graph: &mut Locked,
    group: &Group,
    linked: &mut LinkedGroup,
    host: &HostUses,
    request: &Request<'_>,
    trust: Trust,
) -> Result<Arc<Scope>> {
    let scope = publish(graph, group, linked, host, request, trust)?;
    if group.new_objects().next().is_some() {
        hooks::announce(graph, trust);
    }
    initialise(graph, group); // unlocked: constructors may call back in
    publish::pin(graph, group, linked);
    Ok(scope)
}

/// `None` if it had to wait for another thread or for the system loader, and things have changed.
fn map_and_link(
    graph: &mut Locked,
    request: &Request<'_>,
    host: &mut HostUses,
) -> Result<Option<(Group, LinkedGroup)>> {
    let Some(group) = map_and_lease(graph, request, host)? else {
        return Ok(None);
    };
    let linked = link(&group, request, Use::Running)?;
    Ok(host
        .lease_providers(graph, &linked)?
        .then_some((group, linked)))
}

/// The first half of [`map_and_link`].
pub fn map_and_lease(
    graph: &mut Locked,
    request: &Request<'_>,
    host: &mut HostUses,
) -> Result<Option<Group>> {
    let mut group = map_when_free(graph, request)?;
    Error::all(core::mem::take(&mut group.faults))?;
    hooks::widen(graph, &request.config);
    Ok(host.lease_members(graph, &group)?.then_some(group))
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
    let node = graph.nodes.get(&id)?;
    // A module that the host has opened is leased only while it has handles.
    let is_ready =
        node.state == State::Initialised && (node.handles > 0 || !node.object.may_unload());
    is_ready.then(|| DIRECTORY.read(|directory| directory.scope(id).cloned()))?
}

/// Links as [`open`] would, runs none of the code, and undoes it all.
pub fn dry_run(request: &Request<'_>) -> Result<()> {
    let outcome = unload::operation(request.services, &mut || {
        let mut graph = lock::lock_current()?;
        let mut group = closure::map(&mut graph, request, Use::Checking)?;
        let mut faults = core::mem::take(&mut group.faults);
        let checked = link(&group, request, Use::Checking).and_then(|linked| {
            // Where a resolver has yet to run, an array's entry may not be known.
            let mut complete = linked.objects.iter().filter(|it| !it.needs_resolvers());
            complete.try_for_each(|done| {
                Lifecycle::check(&done.object, &linked.scope)
                    .map_err(|error| group.blame(&done.object, error))
            })
        });
        faults.extend(checked.err());
        Error::all(faults)
    });
    outcome.map_err(|error| error.opening(&request.source.name))
}

/// Maps the group, starting over if another thread is unloading a part of it.
fn map_when_free(graph: &mut Locked, request: &Request<'_>) -> Result<Group> {
    let mut is_stuck = false;
    loop {
        let group = closure::map(graph, request, Use::Running)?;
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

/// Runs the constructors that no thread has begun, and waits for those that others are running.
pub fn initialise(graph: &mut Locked, group: &Group) {
    let is_due = |graph: &Graph, id| {
        graph
            .nodes
            .get(&id)
            .is_some_and(|it| it.state == State::Linked)
    };
    let mut ids = group.members.iter().map(|member| member.object.id);
    if graph.busy.is_empty() && !ids.any(|id| is_due(graph, id)) {
        return;
    }
    let goes_first = |&id: &Id| {
        let flags = group.member(id).map(|member| member.object.dynamic.flags_1);
        flags.is_some_and(|flags| flags.contains(DF_1_INITFIRST))
    };
    let (first, rest): (Vec<_>, Vec<_>) = order::for_constructors(group)
        .into_iter()
        .partition(goes_first);
    let undo = [Job::Close(group.members[0].object.id)];
    for id in first.into_iter().chain(rest) {
        if is_due(graph, id) {
            turn::take(graph, turn::PATIENCE, |graph| {
                if is_due(graph, id) && !graph.busy.contains_key(&id) {
                    let run =
                        |graph: &mut _| lifecycle::initialise(graph, id, Reporting::On(&undo));
                    lock::while_busy(graph, &[id], run);
                }
            });
        }
        lock::wait_for(graph, id);
    }
}

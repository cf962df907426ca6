//! The open transaction: map, link, publish, initialise. Until it publishes, dropping its values
//! undoes it.

use super::graph::{Graph, Key, State};
use super::group::Group;
use super::handle::Handle;
use super::linking::link;
use super::lock::{self, Locked};
use super::publish::{publish, read_lifecycle};
use super::request::Request;
use super::{closure, order, unload};
use crate::error::{Error, Result};
use crate::link::{DIRECTORY, Id, Scope};
use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::Ordering::SeqCst;
use object::elf::DF_1_INITFIRST;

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
    let (first, rest): (Vec<_>, Vec<_>) = order::for_constructors(group)
        .into_iter()
        .partition(goes_first);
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

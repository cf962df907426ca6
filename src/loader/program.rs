//! The open of a program: that of a library, with more to do between the steps.

use super::graph::Graph;
use super::group::Group;
use super::host_uses::HostUses;
use super::linking::link;
use super::request::Request;
use super::{hooks, lock, open, order, publish, unload};
use crate::error::Result;
use crate::host::Lease;
use crate::image::{Trust, Use};
use crate::link::{DIRECTORY, Object, Space};
use alloc::{sync::Arc, vec::Vec};

/// What a program needs beyond a library, in the order of the calls.
pub trait Launch {
    /// Everything is mapped. `scope` is the order of lookup, which starts with the program. The open
    /// may yet fail or start over.
    fn prepare(&mut self, scope: &[Arc<Object>]) -> Result<()>;

    /// Everything is relocated, and there is no way back. `unaware` are the objects that were bound
    /// without the program in their scope.
    fn commit(&mut self, unaware: &[(&Object, Option<&Lease>)]) -> Result<()>;

    /// The constructors are next. The lock is free.
    fn preinitialise(&mut self);
}

/// Loads a program for good, and runs its constructors.
pub fn open_program(request: &Request<'_>, trust: Trust, launch: &mut dyn Launch) -> Result<()> {
    unload::operation(request.services, &mut || {
        let (mut graph, mut host) = (lock::lock_current()?, HostUses::default());
        let (group, ahead, mut linked) = loop {
            if let Some(group) = open::map_and_lease(&mut graph, request, &mut host)? {
                let (ahead, whole_scope) = scopes(&group);
                launch
                    .prepare(&whole_scope)
                    .map_err(|error| group.blame(&whole_scope[0], error))?;
                let linked = link(&group, request, Use::Running)?;
                if host.lease_providers(&mut graph, &linked)? {
                    break (group, ahead, linked);
                }
            }
            lock::bring_up_to_date(&mut graph)?;
        };
        let scope = publish::publish(&mut graph, &group, &mut linked, &host, request, trust)?;
        DIRECTORY.update(|directory| directory.ahead.clone_from(&ahead));
        publish::apply_mode(&mut graph, &scope, request);
        launch.commit(&unaware(&graph, &group, &host))?;
        hooks::announce(&mut graph, trust);
        graph.unlocked(|| launch.preinitialise());
        open::initialise(&mut graph, &group);
        publish::pin(&mut graph, &group, &linked);
        Ok(())
    })
}

/// What is to come before the host in the global scope, and the whole order of lookup.
fn scopes(group: &Group) -> (Vec<Arc<Object>>, Vec<Arc<Object>>) {
    let own = group.scope();
    DIRECTORY.read(|directory| {
        let ahead = order::ahead_of_host(&own, directory.overrides(Space::BASE).host_global);
        let all = ahead.iter().chain(directory.global(Space::BASE));
        let others = all.chain(&own).filter(|object| object.id != own[0].id);
        let whole = own[..1].iter().chain(others).cloned().collect();
        (ahead, whole)
    })
}

/// Those that were loaded before, and the parts of libc, as far as they are sure to stay.
fn unaware<'a>(
    graph: &'a Graph,
    group: &Group,
    host: &'a HostUses,
) -> Vec<(&'a Object, Option<&'a Lease>)> {
    let is_new = |it: &Object| group.member(it.id).is_some_and(|member| member.is_new);
    (graph.nodes.values().map(|node| &*node.object))
        .filter(|object| object.is_runtime() || !is_new(object))
        .map(|object| (object, host.lease(object.id)))
        .filter(|(object, lease)| !object.may_unload() || lease.is_some())
        .collect()
}

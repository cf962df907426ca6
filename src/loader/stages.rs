//! An open whose steps are taken one call at a time.
//!
//! The lock is free in between. So it has a handle to each loaded library that it depends on, and
//! gives up if another open has meanwhile loaded something that it was going to.

use super::graph::{Graph, Key};
use super::group::Group;
use super::handle::Handle;
use super::host_uses::HostUses;
use super::linking::{LinkedGroup, link};
use super::lock::{self, Locked};
use super::request::Request;
use super::{open, publish, unload};
use crate::error::{Error, ErrorKind, Result};
use crate::image::{Trust, Use};
use crate::link::{DIRECTORY, Id, Object, Scope, Space};
use crate::search::Source;
use alloc::{sync::Arc, vec::Vec};

/// Dropping it undoes what it has done. Fields drop in order.
pub struct Staged {
    linked: LinkedGroup,
    group: Group,
    host: HostUses,
    held: Vec<Handle>,
    /// What would find one of its new objects, and found nothing when they were mapped.
    free_keys: Vec<(Space, Key)>,
    /// How many of the namespace's objects had unique symbols in use when it was linked.
    uniques_before: usize,
    request: Request<'static>,
    trust: Trust,
}

fn overtaken(what: &str) -> Error {
    let cause = alloc::format!("{what} since an earlier step of this open; start it again");
    Error::new(ErrorKind::InvalidInput, cause)
}

impl Staged {
    pub fn map(request: &Request<'_>, trust: Trust) -> Result<Self> {
        let mut staged = Self {
            linked: LinkedGroup::default(),
            group: Group::default(),
            host: HostUses::default(),
            held: Vec::new(),
            free_keys: Vec::new(),
            uniques_before: 0,
            request: Request {
                source: Source {
                    name: request.source.name.clone(),
                    contents: None,
                },
                config: request.config.clone(),
                caller: None,
                ..*request
            },
            trust,
        };
        staged.step(&mut |this, graph| {
            this.group = loop {
                match open::map_and_lease(graph, request, &mut this.host)? {
                    Some(group) => break group,
                    None => lock::bring_up_to_date(graph)?,
                }
            };
            let ids: Vec<_> = this.group.members.iter().map(|it| it.object.id).collect();
            this.hold(graph, &ids);
            let keys = this.group.keys.iter().filter_map(|(key, id)| {
                let member = this.group.member(id).filter(|member| member.is_new)?;
                Some((member.object.space(), key.clone()))
            });
            this.free_keys = keys.filter(|key| is_free(graph, key)).collect();
            Ok(())
        })?;
        Ok(staged)
    }

    /// The library and its dependencies, breadth first, each with whether this open has mapped it.
    pub fn members(&self) -> impl Iterator<Item = (&Object, bool)> {
        (self.group.members.iter()).map(|member| (&*member.object, member.is_new))
    }

    /// Call it once.
    pub fn link(&mut self) -> Result<()> {
        self.step(&mut |this, graph| {
            this.uniques_before = uniques_in(this.request.config.space);
            this.linked = link(&this.group, &this.request, Use::Running)?;
            let providers = this
                .linked
                .objects
                .iter()
                .flat_map(|it| it.providers.iter());
            let (ours, hosts): (Vec<_>, Vec<_>) = providers.partition(|id| {
                graph
                    .nodes
                    .get(id)
                    .is_none_or(|node| node.object.is_mapped())
            });
            // Taking leases releases the lock, and by then ours must be safe.
            this.hold(graph, &ours);
            this.host.lease_providers(graph, &this.linked)?;
            match hosts.iter().all(|&id| this.host.lease(id).is_some()) {
                true => Ok(()),
                false => Err(overtaken(
                    "the host has closed a library that it was bound to",
                )),
            }
        })
    }

    /// Call it after [`link`](Self::link).
    pub fn initialise(mut self) -> Result<Handle> {
        self.step(&mut |this, graph| {
            while !this.host.lease_members(graph, &this.group)? {
                lock::bring_up_to_date(graph)?;
            }
            let Self {
                group,
                linked,
                host,
                request,
                trust,
                ..
            } = this;
            let has_rivals = !linked.uniques.is_empty()
                && uniques_in(request.config.space) != this.uniques_before;
            if has_rivals || !this.free_keys.iter().all(|key| is_free(graph, key)) {
                return Err(overtaken("another open has loaded a part of it"));
            }
            let scope = open::complete(graph, group, linked, host, request, *trust)?;
            publish::apply_mode(graph, &scope, request);
            Ok(Handle::counted(scope, request.services))
        })
    }

    fn step<R>(&mut self, work: &mut dyn FnMut(&mut Self, &mut Locked) -> Result<R>) -> Result<R> {
        let services = self.request.services;
        let outcome = unload::operation(services, &mut || work(self, &mut lock::lock_current()?));
        outcome.map_err(|error| error.opening(&self.request.source.name))
    }

    /// Takes a handle to each of these that is loaded and could be unloaded.
    fn hold(&mut self, graph: &mut Graph, ids: &[Id]) {
        for &id in ids {
            let object = graph.nodes.get(&id).map(|node| node.object.clone());
            if let Some(object) = object.filter(|it| it.is_mapped() || it.may_unload()) {
                graph.add_handle(id);
                self.host.keep([id].into_iter(), id);
                let scope = Arc::new(Scope::new(object, Vec::new()));
                self.held
                    .push(Handle::counted(scope, self.request.services));
            }
        }
    }
}

fn is_free(graph: &Graph, (space, key): &(Space, Key)) -> bool {
    graph.keys.find(*space, key.clone()).is_none()
}

fn uniques_in(space: Space) -> usize {
    DIRECTORY.read(|directory| directory.overrides(space).uniques.len())
}

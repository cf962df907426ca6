//! The modules that one open uses and that the host could unload.

use super::group::Group;
use super::leases;
use super::linking::LinkedGroup;
use super::lock::Locked;
use crate::error::Result;
use crate::host::Lease;
use crate::link::{Id, Object};
use crate::sorted::Map;
use alloc::{sync::Arc, vec::Vec};

/// A lease on each, which lasts to the end of the open.
#[derive(Default)]
pub struct HostUses(Map<Id, Arc<Lease>>);

impl HostUses {
    pub fn lease(&self, id: Id) -> Option<&Lease> {
        self.0.get(&id).map(Arc::as_ref)
    }

    /// Keeps those of `modules` that are leased loaded for as long as `user` is.
    pub fn keep(&self, modules: impl Iterator<Item = Id>, user: Id) {
        if !self.0.is_empty() {
            let leased = modules.filter_map(|id| self.0.get(&id));
            leased.for_each(|lease| leases::keep(lease, user));
        }
    }

    /// Leases the group's members, and the modules whose imports it will have patched. False if the
    /// open has to start over.
    pub fn lease_members(&mut self, graph: &mut Locked, group: &Group) -> Result<bool> {
        let members = group.members.iter().map(|member| &member.object);
        let unpatched = (graph.unpatched.iter()).filter(|_| group.new_objects().next().is_some());
        let lacking = self.lacking(members.chain(unpatched));
        self.lease_all(graph, lacking)
    }

    /// Leases the modules whose imports are to be patched. False if the caller has to start over.
    #[cfg(all(feature = "std", not(target_feature = "crt-static")))]
    pub fn lease_unpatched(&mut self, graph: &mut Locked) -> Result<bool> {
        let lacking = self.lacking(graph.unpatched.iter());
        self.lease_all(graph, lacking)
    }

    /// Leases what the group has been bound to. False if the open has to start over.
    pub fn lease_providers(&mut self, graph: &mut Locked, linked: &LinkedGroup) -> Result<bool> {
        let ids = linked.objects.iter().flat_map(|it| it.providers.iter());
        let lacking = self.lacking(ids.filter_map(|id| Some(&graph.nodes.get(&id)?.object)));
        self.lease_all(graph, lacking)
    }

    /// Those of `objects` on which there is no lease yet.
    fn lacking<'a>(&mut self, objects: impl Iterator<Item = &'a Arc<Object>>) -> Vec<Arc<Object>> {
        let mut lacking = Vec::new();
        for object in objects.filter(|object| object.may_unload()) {
            match leases::existing(object) {
                Some(lease) => _ = self.0.insert(object.id, lease),
                None => lacking.push(object.clone()),
            }
        }
        lacking
    }

    /// It has to release the lock. Says whether the modules and the graph are as they were.
    fn lease_all(&mut self, graph: &mut Locked, modules: Vec<Arc<Object>>) -> Result<bool> {
        let edits = graph.edits;
        for module in modules {
            let Some(lease) = graph.unlocked(|| leases::take(&module))? else {
                return Ok(false);
            };
            self.0.insert(module.id, lease);
        }
        Ok(graph.edits == edits)
    }
}

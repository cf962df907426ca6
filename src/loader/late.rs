//! Finding symbols after the open, when libraries may come and go during the search.

use super::{leases, lock};
use crate::error::Result;
use crate::host::Lease;
use crate::link::{DIRECTORY, Found, Id, Object, PltSlot, Services};
use crate::os;
use alloc::sync::Arc;
use core::sync::atomic::Ordering::SeqCst;

/// What a search gave, with the lease that its use needs.
pub struct Answer {
    pub found: Found,
    lease: Option<Arc<Lease>>,
}

impl Answer {
    /// Runs `search` until its result holds for the host as it is now. A result from one of our
    /// libraries, or from one that the program started with, takes no lock. With `will_keep`, any
    /// other comes with a lease.
    pub fn of(search: &dyn Fn() -> Result<Option<Found>>, will_keep: bool) -> Result<Option<Self>> {
        let mut is_current = false;
        loop {
            let found = search()?;
            let provider = found.as_ref().and_then(|found| found.provider.as_deref());
            let transient = provider.filter(|provider| provider.may_unload());
            if (found.is_none() || transient.is_some()) && !is_current && lock::refresh() {
                is_current = true;
                continue;
            }
            let is_fixed = found.as_ref().is_some_and(Found::is_fixed);
            match transient
                .filter(|_| will_keep || !is_fixed)
                .map(leases::take)
            {
                None => return Ok(found.map(|found| Self { found, lease: None })),
                Some(lease) => match lease? {
                    None if lock::refresh() => {}
                    None => return Ok(None),
                    lease => return Ok(found.map(|found| Self { found, lease })),
                },
            }
        }
    }

    /// It may run an ifunc resolver.
    pub fn address(&self) -> Option<usize> {
        self.found.address(self.lease.as_deref())
    }

    /// Keeps the provider loaded for as long as `user` is, if it is one of the host's modules.
    pub fn keep_lease_for(&self, user: Id) {
        self.lease
            .iter()
            .for_each(|lease| leases::keep(lease, user));
    }

    /// Keeps the provider loaded for as long as `user` is. False if it is too late for that.
    pub fn keep_for(&self, user: &Object) -> bool {
        self.keep_lease_for(user.id);
        let provider = self.found.provider.as_deref();
        provider.is_none_or(|it| !it.is_mapped() || it.id == user.id || add_edge(user, it))
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        if self.lease.take().is_some() {
            leases::release_unused();
        }
    }
}

fn add_edge(user: &Object, provider: &Object) -> bool {
    // An ifunc resolver is asking, in the middle of this thread's open.
    let Ok(mut graph) = lock::lock() else {
        return true;
    };
    if !graph.nodes.contains_key(&provider.id)
        || (provider.is_doomed.load(SeqCst) && !user.is_doomed.load(SeqCst))
    {
        return false;
    }
    let node = graph.nodes.get_mut(&user.id);
    if node.is_some_and(|node| node.providers.insert(provider.id)) {
        provider.holds.fetch_add(1, SeqCst);
    }
    true
}

/// Binds PLT slot `index` of an object and gives its target. A signal handler may be the caller,
/// so nothing here allocates or waits, unless the target is in a module that the host has opened.
pub fn bind_slot(id: Id, index: usize, services: &Services) -> usize {
    let Some(object) = DIRECTORY.read(|directory| directory.get(id).cloned()) else {
        os::fatal(format_args!(
            "a library that is no longer loaded made a call"
        ));
    };
    let bind = || {
        let slot = PltSlot::new(&object, index)?;
        let answer = Answer::of(&|| slot.find(services), true)?;
        answer.iter().for_each(|answer| answer.keep_lease_for(id));
        let found = answer.as_ref().map(|answer| &answer.found);
        slot.bind(found, answer.as_ref().and_then(Answer::address))
    };
    bind().unwrap_or_else(|error| {
        os::fatal_lookup(format_args!("{}", error.in_object(object.label())))
    })
}

/// The calling thread's block of the TLS of one of the host's modules.
pub fn tls_of_host_module(module: &Object) -> Option<usize> {
    if module.tls_module() == 0 || !module.may_unload() {
        return module.tls_address(0, None);
    }
    let block = module.tls_address(0, leases::take(module).ok()?.as_deref());
    leases::release_unused();
    block
}

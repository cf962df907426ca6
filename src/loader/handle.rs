//! An open library, and what loaded code's `dl*` calls need of the graph.

use super::group::Group;
use super::{Holder, lock, postponed, unload};
use crate::elf::{Purpose, Query};
use crate::error::Result;
use crate::host;
use crate::link::{self, DIRECTORY, Object, Scope, Search, Services, Space};
use alloc::{sync::Arc, vec::Vec};
use core::num::NonZeroUsize;
use core::sync::atomic::Ordering::SeqCst;

/// Closes on drop.
pub struct Handle {
    pub scope: Arc<Scope>,
    role: Role,
    services: &'static Services,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// It is one of its root's handles.
    Counted,
    /// It stands for a namespace's global scope, and holds nothing.
    Global(Space),
    Released,
}

impl Handle {
    pub(super) fn counted(scope: Arc<Scope>, services: &'static Services) -> Self {
        Self {
            scope,
            role: Role::Counted,
            services,
        }
    }

    pub fn global(space: Space, services: &'static Services) -> Result<Self> {
        let scope = Arc::new(Scope::new(program()?, Vec::new()));
        Ok(Self {
            scope,
            role: Role::Global(space),
            services,
        })
    }

    pub fn root(&self) -> &Object {
        &self.scope.root
    }

    pub fn try_clone(&self) -> Result<Self> {
        if self.role == Role::Counted {
            lock::lock()?.add_handle(self.scope.root.id, false);
        }
        Ok(Self {
            scope: self.scope.clone(),
            ..*self
        })
    }

    #[inline(always)]
    pub fn address(&self, name: &[u8]) -> Option<NonZeroUsize> {
        self.scope
            .indexed(name)
            .unwrap_or_else(|| self.search_default(name))
    }

    /// Cold only so that the path through the index is laid out straight.
    #[cold]
    #[inline(never)]
    fn search_default(&self, name: &[u8]) -> Option<NonZeroUsize> {
        NonZeroUsize::new(self.search(name, None)?)
    }

    #[inline(never)]
    pub fn search(&self, name: &[u8], version: Option<&[u8]>) -> Option<usize> {
        let Role::Global(space) = self.role else {
            return self.scope.search(name, version);
        };
        let query = Query {
            is_from_musl: self.scope.root.is_for_musl,
            ..Query::new(name, version, Purpose::Lookup)
        };
        let find = || {
            link::lookup(
                &self.scope.root,
                &query,
                Search::Global(space),
                self.services,
            )
            .ok()??
            .address()
        };
        find().or_else(|| {
            lock::refresh();
            find()
        })
    }

    /// With `explain`, gives what still holds the library afterwards.
    pub fn close(mut self, explain: bool) -> Result<Vec<Holder>> {
        match core::mem::replace(&mut self.role, Role::Released) {
            Role::Counted => self.release(explain),
            _ => Ok(alloc::vec![Holder::Host]),
        }
    }

    fn release(&self, explain: bool) -> Result<Vec<Holder>> {
        postponed::add_if_locked(self.scope.root.id);
        unload::close(self.scope.root.id, explain, self.services)
    }

    /// Leaves the library open, and gives the value that `dlclose` takes.
    pub fn into_raw(mut self) -> usize {
        self.role = Role::Released;
        self.scope.root.handle()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.role == Role::Counted {
            // It fails only inside a callback of an open, and the handle is then closed after that.
            let _ = self.release(false);
        }
    }
}

pub fn program() -> Result<Arc<Object>> {
    match DIRECTORY.read(|directory| directory.program().cloned()) {
        Some(program) => Ok(program),
        None => Ok(lock::lock_current()?.program().clone()),
    }
}

/// The scope of a loaded object, which need not have been opened itself.
pub fn scope_of(object: &Arc<Object>) -> Result<Arc<Scope>> {
    if let Some(scope) = DIRECTORY.read(|directory| directory.scope(object.id).cloned()) {
        return Ok(scope);
    }
    let graph = lock::lock()?;
    let scope = Arc::new(Scope::new(
        object.clone(),
        Group::of_loaded(&graph, object.clone()).scope(),
    ));
    DIRECTORY.update(|directory| directory.set_scope(&scope));
    Ok(scope)
}

/// Keeps `provider` loaded for as long as `user` is. False if it is too late for that.
pub fn hold(user: &Object, provider: &Object) -> bool {
    if !provider.is_mapped() || provider.id == user.id {
        return true;
    }
    // An ifunc resolver is asking, in the middle of this thread's open.
    let Ok(mut graph) = lock::lock() else {
        return true;
    };
    if !graph.nodes.contains_key(&provider.id)
        || (provider.is_doomed.load(SeqCst) && !user.is_doomed.load(SeqCst))
    {
        return false;
    }
    if graph
        .nodes
        .get_mut(&user.id)
        .is_some_and(|node| node.providers.insert(provider.id))
    {
        provider.holds.fetch_add(1, SeqCst);
    }
    true
}

/// Whether anything is loaded in `space`.
pub fn is_namespace(space: Space) -> Result<bool> {
    let graph = lock::lock()?;
    Ok(space == Space::BASE || (space.is_isolated() && graph.keys.has_any_in(space)))
}

/// The module that holds `address`. Only a miss takes a lock, to see what the host has loaded
/// since.
pub fn object_at(address: usize) -> Option<Arc<Object>> {
    let find = || {
        DIRECTORY.read(|directory| {
            directory
                .by_address(address)
                .filter(|object| object.is_present() && object.image.owns(address))
                .cloned()
        })
    };
    find().or_else(|| {
        // ld.so can often tell without a lock that it has nothing there either.
        if !matches!(host::find_object(address), Some(None)) {
            lock::refresh();
        }
        find()
    })
}

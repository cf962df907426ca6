//! An open library, and what loaded code's `dl*` calls need of the graph.

use super::group::Group;
use super::postponed::{self, Job};
use super::{Answer, Holder, lock, rebind, unload};
use crate::elf::{Purpose, Query};
use crate::error::Result;
use crate::host;
use crate::image::Trust;
use crate::link::{self, DIRECTORY, Found, Id, Object, Scope, Search, Services, Space};
use crate::os::Mutex;
use crate::sorted::Map;
use alloc::{sync::Arc, vec::Vec};
use core::num::NonZeroUsize;
use core::sync::atomic::Ordering::SeqCst;

/// Closes on drop.
pub struct Handle {
    pub scope: Arc<Scope>,
    role: Role,
    services: &'static Services,
    /// The libraries that a global handle has promised to keep.
    kept: Mutex<Map<Id, Handle>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// It is one of its root's handles.
    Counted,
    /// It stands for a namespace's global scope, and holds nothing of its own.
    Global(Space),
    Released,
}

impl Handle {
    pub(super) fn counted(scope: Arc<Scope>, services: &'static Services) -> Self {
        Self {
            scope,
            role: Role::Counted,
            services,
            kept: Mutex::new(Map::new()),
        }
    }

    pub fn global(space: Space, services: &'static Services) -> Result<Self> {
        let scope = Arc::new(Scope::new(program()?, Vec::new()));
        Ok(Self {
            scope,
            role: Role::Global(space),
            services,
            kept: Mutex::new(Map::new()),
        })
    }

    pub fn root(&self) -> &Object {
        &self.scope.root
    }

    /// Says that these names are about to be looked up.
    pub fn prepare_for(&self, names: &[&str]) {
        self.scope.root.symbols.prefetch_for(names);
    }

    pub fn try_clone(&self) -> Result<Self> {
        if self.role == Role::Counted {
            lock::lock()?.add_handle(self.scope.root.id);
        }
        Ok(Self {
            scope: self.scope.clone(),
            kept: Mutex::new(Map::new()),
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
        match self.role {
            Role::Counted => self.scope.search_default(name, leased_address),
            _ => self.search_default_globally(name),
        }
    }

    #[inline(never)]
    fn search_default_globally(&self, name: &[u8]) -> Option<NonZeroUsize> {
        NonZeroUsize::new(self.search(name, None)?)
    }

    #[inline(never)]
    pub fn search(&self, name: &[u8], version: Option<&[u8]>) -> Option<usize> {
        let Role::Global(space) = self.role else {
            return self.scope.search(name, version, leased_address);
        };
        loop {
            let answer = self.search_global(space, name, version, false)?;
            if answer.found.is_fixed() {
                return answer.address();
            }
            // A resolver must not run while its library is being unloaded.
            if let Some(_held) = self.hold_provider(&answer) {
                return answer.address();
            }
        }
    }

    /// As [`search`](Self::search), but the address stays good for as long as this handle lives.
    pub fn search_and_keep(&self, name: &[u8], version: Option<&[u8]>) -> Option<usize> {
        let Role::Global(space) = self.role else {
            return match version {
                None => self.address(name).map(NonZeroUsize::get),
                Some(_) => self.search(name, version),
            };
        };
        loop {
            let answer = self.search_global(space, name, version, true)?;
            if let Some(held) = self.hold_provider(&answer) {
                let earlier = held.and_then(|it| self.kept.lock().insert(it.scope.root.id, it));
                drop(earlier);
                return answer.address();
            }
        }
    }

    fn search_global(
        &self,
        space: Space,
        name: &[u8],
        version: Option<&[u8]>,
        will_keep: bool,
    ) -> Option<Answer> {
        let program = &self.scope.root;
        let query = Query {
            is_from_musl: program.is_for_musl,
            ..Query::new(name, version, Purpose::Lookup)
        };
        let search = || link::lookup(program, &query, Search::Global(space), self.services);
        Answer::of(&search, will_keep).ok()?
    }

    /// A handle to the library that gave `answer`, if that could be unloaded. The outer `None` means
    /// that it is too late, and that a new search will not find it.
    fn hold_provider(&self, answer: &Answer) -> Option<Option<Self>> {
        let can_go = |it: &&Arc<Object>| it.may_unload() || it.is_mapped() && !it.is_runtime();
        let Some(provider) = answer.found.provider.as_ref().filter(can_go) else {
            return Some(None);
        };
        // A callback is asking, in the middle of this thread's open.
        let Ok(mut graph) = lock::lock() else {
            return Some(None);
        };
        if !graph.nodes.contains_key(&provider.id) || provider.is_doomed.load(SeqCst) {
            return None;
        }
        graph.add_handle(provider.id);
        answer.keep_lease_for(provider.id);
        let scope = Arc::new(Scope::new(provider.clone(), Vec::new()));
        Some(Some(Self::counted(scope, self.services)))
    }

    /// Points the root's references to `name` at `address`, and gives where they led.
    pub fn rebind(&self, name: &[u8], address: usize, trust: Trust) -> Result<usize> {
        rebind::rebind(&self.scope.root, name, address, self.services, trust)
    }

    /// With `explain`, gives what still holds the library afterwards.
    pub fn close(mut self, explain: bool) -> Result<Vec<Holder>> {
        match core::mem::replace(&mut self.role, Role::Released) {
            Role::Counted => self.release(explain),
            _ => Ok(alloc::vec![Holder::Host]),
        }
    }

    fn release(&self, explain: bool) -> Result<Vec<Holder>> {
        if lock::GRAPH.is_held_here() {
            postponed::add(Job::Close(self.scope.root.id));
        }
        unload::close(self.scope.root.id, explain, self.services)
    }

    /// Leaves the library open, and gives the value that `dlclose` takes.
    pub fn into_raw(mut self) -> usize {
        self.role = Role::Released;
        self.scope.root.link_map.expose();
        self.scope.root.handle()
    }
}

/// The address of a definition whose provider may be a module that the host has opened.
fn leased_address(found: Found) -> Option<usize> {
    if found.is_fixed() {
        return found.address(None);
    }
    Answer::of(&|| Ok(Some(found.clone())), false)
        .ok()??
        .address()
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

/// Whether anything is loaded in `space`.
pub fn is_namespace(space: Space) -> Result<bool> {
    let graph = lock::lock()?;
    Ok(space == Space::BASE || (space.is_isolated() && graph.keys.has_any_in(space)))
}

/// The module that holds `address`. Only a miss takes a lock, to see what the host has loaded
/// since.
pub fn object_at(address: usize) -> Option<Arc<Object>> {
    let find = |now| DIRECTORY.read(|directory| directory.module_at(address, now).cloned());
    find(host::stamp_without_waiting()).or_else(|| {
        lock::refresh();
        find(DIRECTORY.read(|directory| directory.host_stamp))
    })
}

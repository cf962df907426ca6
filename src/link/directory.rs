//! What is loaded, as unwinders, lazy binding and global lookups see it. They read it without a
//! lock, and only the holder of the loader's lock changes it.

use super::{Id, Object, Overrides, Scope, Space};
use crate::host::Stamp;
use crate::os::Published;
use crate::sorted::Map;
use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub static DIRECTORY: Published<Directory> = Published::new(Directory::new(), Directory::new());

pub struct Directory {
    entries: Map<Id, Entry>,
    by_address: Ranges,
    /// The modules that the host has opened are kept apart, since any of them may be gone, and one
    /// of our libraries in its place.
    opened_by_host: Ranges,
    by_handle: Map<usize, Id>,
    spaces: Map<Space, Lists>,
    /// The state of the host that the rest describes.
    pub host_stamp: Option<Stamp>,
    host_modules: Vec<Arc<Object>>,
    /// The host's global scope, the program first.
    host_global: Vec<Arc<Object>>,
    /// The part of it that isolated namespaces see.
    host_runtime: Vec<Arc<Object>>,
    /// The program that we run, and what else comes before the host in the global scope.
    pub ahead: Vec<Arc<Object>>,
    /// How many objects have been added and removed, for `dl_iterate_phdr`.
    pub changes: (u64, u64),
}

/// Objects by their first address, each with its end.
struct Ranges<T = Arc<Object>>(Map<usize, (usize, T)>);

impl<T> Ranges<T> {
    #[inline]
    fn find(&self, address: usize) -> Option<&T> {
        /// Where addresses were last found, since an unwinder asks for the same few again and again.
        static HINTS: [AtomicUsize; 61] = [const { AtomicUsize::new(0) }; 61];
        let (entries, hint) = (self.0.entries(), &HINTS[(address >> 16) % HINTS.len()]);
        let has_begun = |position: usize| entries.get(position).is_some_and(|it| it.0 <= address);
        // The last to begin answers, as a library may lie in a gap of the program or of ld.so.
        let mut position = hint.load(Relaxed);
        if !has_begun(position) || has_begun(position + 1) {
            position = self.0.split(address)[0].len().checked_sub(1)?;
            hint.store(position, Relaxed);
        }
        let (_, (end, object)) = &entries[position];
        (address < *end).then_some(object)
    }
}

struct Entry {
    object: Arc<Object>,
    /// The scope of the open that loaded it. Members that have gone since are skipped.
    group: Option<Arc<[Id]>>,
    /// Its own scope, once it has been opened itself.
    scope: Option<Arc<Scope>>,
}

#[derive(Default)]
struct Lists {
    /// A part of libc was made global for its own sake, and never leaves.
    is_lasting: bool,
    global: Vec<Arc<Object>>,
    uniques: Vec<Arc<Object>>,
}

impl Directory {
    const fn new() -> Self {
        Self {
            entries: Map::new(),
            by_address: Ranges(Map::new()),
            opened_by_host: Ranges(Map::new()),
            host_stamp: None,
            host_modules: Vec::new(),
            by_handle: Map::new(),
            spaces: Map::new(),
            host_global: Vec::new(),
            host_runtime: Vec::new(),
            ahead: Vec::new(),
            changes: (0, 0),
        }
    }

    pub fn add(&mut self, object: &Arc<Object>, group: Option<&Arc<[Id]>>) {
        self.entries.insert(
            object.id,
            Entry {
                object: object.clone(),
                group: group.cloned(),
                scope: None,
            },
        );
        self.by_handle.insert(object.handle(), object.id);
        let range = object.image.range();
        if !range.is_empty() {
            self.ranges_of(object)
                .insert(range.start, (range.end, object.clone()));
        }
        self.changes.0 += 1;
    }

    fn ranges_of(&mut self, object: &Object) -> &mut Map<usize, (usize, Arc<Object>)> {
        match object.may_unload() {
            true => &mut self.opened_by_host.0,
            false => &mut self.by_address.0,
        }
    }

    pub fn remove(&mut self, object: &Object) {
        self.entries.remove(&object.id);
        // The host may have unloaded it long ago, and something else may be in its place.
        if self.by_handle.get(&object.handle()) == Some(&object.id) {
            self.by_handle.remove(&object.handle());
        }
        if !object.image.range().is_empty() {
            self.ranges_of(object).remove(&object.image.range().start);
        }
        self.demote(object);
        self.changes.1 += 1;
    }

    /// Takes an object out of its namespace's global scope.
    pub fn demote(&mut self, object: &Object) {
        let space = object.space();
        let Some(lists) = self.spaces.get_mut(&space) else {
            return;
        };
        lists.global.retain(|other| other.id != object.id);
        lists.uniques.retain(|other| other.id != object.id);
        // Once the last of its own libraries has left, nothing uses a namespace's lists.
        if space.is_isolated()
            && !lists.is_lasting
            && lists.uniques.is_empty()
            && lists.global.iter().all(|other| other.is_runtime())
        {
            self.spaces.remove(&space);
        }
    }

    pub fn set_scope(&mut self, scope: &Arc<Scope>) {
        if let Some(entry) = self.entries.get_mut(&scope.root.id) {
            entry.scope = Some(scope.clone());
        }
    }

    pub fn set_host(&mut self, modules: &[Arc<Object>], global: &[Arc<Object>], stamp: Stamp) {
        (self.host_modules, self.host_global) = (modules.to_vec(), global.to_vec());
        self.host_stamp = Some(stamp);
        self.host_runtime = global
            .iter()
            .filter(|object| object.is_runtime())
            .cloned()
            .collect();
    }

    /// Appends to the global scope those of `objects` that it lacks.
    pub fn promote(&mut self, space: Space, objects: &[Arc<Object>]) {
        for object in objects {
            if !self.global(space).any(|other| Arc::ptr_eq(other, object)) {
                self.spaces
                    .get_or_insert_with(space, Lists::default)
                    .global
                    .push(object.clone());
            }
        }
        if let Some(lists) = self.spaces.get_mut(&space) {
            lists.is_lasting |= objects.iter().all(|object| object.is_runtime());
        }
    }

    pub fn add_uniques(&mut self, space: Space, objects: &[Arc<Object>]) {
        if !objects.is_empty() {
            self.spaces
                .get_or_insert_with(space, Lists::default)
                .uniques
                .extend_from_slice(objects);
        }
    }

    pub fn global(&self, space: Space) -> impl Iterator<Item = &Arc<Object>> {
        let (ahead, host) = if space.is_isolated() {
            (&[][..], &self.host_runtime)
        } else {
            (&self.ahead[..], &self.host_global)
        };
        ahead.iter().chain(host).chain(
            self.spaces
                .get(&space)
                .into_iter()
                .flat_map(|lists| &lists.global),
        )
    }

    pub fn overrides(&self, space: Space) -> Overrides<'_> {
        Overrides {
            host_modules: if space.is_isolated() {
                &[]
            } else {
                &self.host_modules
            },
            host_global: &self.host_global,
            uniques: self.spaces.get(&space).map_or(&[], |lists| &lists.uniques),
        }
    }

    pub fn get(&self, id: Id) -> Option<&Arc<Object>> {
        self.entries.get(&id).map(|entry| &entry.object)
    }

    pub fn program(&self) -> Option<&Arc<Object>> {
        self.host_global.first()
    }

    pub fn scope(&self, id: Id) -> Option<&Arc<Scope>> {
        self.entries.get(&id)?.scope.as_ref()
    }

    pub fn by_handle(&self, handle: usize) -> Option<&Arc<Object>> {
        self.get(*self.by_handle.get(&handle)?)
    }

    /// One of our objects, or one that the program started with.
    #[inline]
    pub fn by_address(&self, address: usize) -> Option<&Arc<Object>> {
        self.by_address.find(address)
    }

    /// As `by_address`, or one that the host has opened, if it has unloaded nothing up to `now`.
    pub fn module_at(&self, address: usize, now: Option<Stamp>) -> Option<&Arc<Object>> {
        let is_current = || {
            now.zip(self.host_stamp)
                .is_some_and(|(now, then)| now.removals == then.removals)
        };
        let owns = |object: &&Arc<Object>| object.image.owns(address);
        (self.by_address(address).filter(owns)).or_else(|| {
            self.opened_by_host
                .find(address)
                .filter(|it| owns(it) && is_current())
        })
    }

    /// The first object of ours that was loaded after `id`.
    pub fn mapped_after(&self, id: Id) -> Option<&Arc<Object>> {
        self.entries.split(id)[1]
            .iter()
            .map(|(_, entry)| &entry.object)
            .find(|object| object.is_mapped())
    }

    pub fn group(&self, id: Id) -> impl Iterator<Item = &Arc<Object>> {
        let members = self
            .entries
            .get(&id)
            .and_then(|entry| entry.group.as_deref());
        members
            .into_iter()
            .flatten()
            .filter_map(|&member| self.get(member))
    }

    /// The members of every later open that took in this object. glibc searches them last.
    pub fn later_groups(&self, id: Id) -> impl Iterator<Item = &Arc<Object>> {
        let scopes = self.entries.split(id)[1]
            .iter()
            .filter_map(|(_, entry)| entry.scope.as_deref());
        scopes
            .map(Scope::members)
            .filter(move |members| members.iter().any(|member| member.id == id))
            .flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_inside_another_answers_whatever_was_asked_before() {
        let mut ranges = Ranges(Map::new());
        ranges.0.insert(0x1000, (0x9000, "outer"));
        ranges.0.insert(0x4000, (0x5000, "inner"));
        for _ in 0..2 {
            assert_eq!(ranges.find(0x2000), Some(&"outer"));
            assert_eq!(ranges.find(0x4000), Some(&"inner"));
            assert_eq!(ranges.find(0x9000), None);
            assert_eq!(ranges.find(0xfff), None);
            ranges.0.insert(0x100, (0x200, "lower"));
        }
    }
}

//! Which objects are loaded, under which names, and what holds each.

use super::{leases, scan::Scan, turn::Turns};
use crate::elf::gnu_hash;
use crate::link::{DIRECTORY, Id, Object, Services, Space, Ties, Visit};
use crate::os::{Edition, FileId, path};
use crate::runtime::{Lifecycle, debugger};
use crate::search::Cache;
use crate::sorted::{Map, Set};
use alloc::collections::BTreeSet;
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::sync::atomic::Ordering::SeqCst;

/// Something by which a request finds a loaded object.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    /// A SONAME, a name that it was asked for by, or an absolute path.
    Name(Vec<u8>),
    File(FileId),
    /// A file that was copied. Nothing keeps its inode from going to another.
    Copy(FileId, Edition),
}

impl Key {
    /// A relative path means another file after each `chdir`.
    pub fn of_request(name: &[u8]) -> Self {
        Self::Name(if name.contains(&b'/') {
            path::absolute(name)
        } else {
            name.to_vec()
        })
    }
}

/// Several objects may share a key. The oldest answers for it.
///
/// Keys are sorted by a hash first, so that a search seldom has to compare two names.
#[derive(Default)]
pub struct Keys(BTreeSet<(Space, u32, Key, Id)>);

impl Keys {
    fn entry(space: Space, key: Key, id: Id) -> (Space, u32, Key, Id) {
        let hash = match &key {
            Key::Name(name) => gnu_hash(name),
            Key::File(_) | Key::Copy(..) => 0,
        };
        (space, hash, key, id)
    }

    /// Whether it was new.
    pub fn insert(&mut self, space: Space, key: Key, id: Id) -> bool {
        self.0.insert(Self::entry(space, key, id))
    }

    /// Looks among the shared objects, then in `space`.
    pub fn find(&self, space: Space, key: Key) -> Option<Id> {
        let mut probe = Self::entry(Space::SHARED, key, Id(0));
        [Space::SHARED, space].into_iter().find_map(|space| {
            probe.0 = space;
            let next = self.0.range(&probe..).next()?;
            ((next.0, next.1, &next.2) == (space, probe.1, &probe.2)).then_some(next.3)
        })
    }

    pub fn has_any_in(&self, space: Space) -> bool {
        let first = (space, 0, Key::Name(Vec::new()), Id(0));
        self.0
            .range(first..)
            .next()
            .is_some_and(|next| next.0 == space)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, Id)> {
        self.0.iter().map(|(_, _, key, id)| (key, *id))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// Its constructors have not begun.
    Linked,
    Initialised,
    /// Its destructors have begun.
    Finalised,
}

/// Why an object stays for good.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pin {
    Host,
    Runtime,
    NoDelete,
    UniqueSymbols,
    /// It was loaded when the process began to exit.
    #[cfg_attr(not(feature = "std"), allow(dead_code))]
    Exit,
}

/// One of an object's `DT_NEEDED`, `DT_FILTER` or `DT_AUXILIARY` entries, resolved.
#[derive(Clone, Copy)]
pub struct Edge {
    pub target: Id,
    /// The entry's position in `Dynamic::dependencies`.
    pub entry: usize,
}

pub struct Node {
    pub object: Arc<Object>,
    pub needed: Vec<Edge>,
    /// The other objects that its symbols are bound to.
    pub providers: Set<Id>,
    pub keys: Vec<Key>,
    pub handles: usize,
    /// It has had a handle, and is not just a dependency.
    pub was_opened: bool,
    pub pin: Option<Pin>,
    pub state: State,
    pub lifecycle: Option<Arc<Lifecycle>>,
}

impl Node {
    pub fn new(object: Arc<Object>, needed: Vec<Edge>, state: State) -> Self {
        Self {
            object,
            needed,
            providers: Set::new(),
            keys: Vec::new(),
            handles: 0,
            was_opened: false,
            pin: None,
            state,
            lifecycle: None,
        }
    }

    pub fn ties(&self, services: &Services) -> Ties {
        (services.ties)(
            &self.object,
            self.state == State::Finalised,
            self.was_opened,
        )
    }

    pub fn dependencies(&self) -> impl Iterator<Item = Id> {
        self.needed.iter().map(|edge| edge.target)
    }

    /// Everything that it holds. Each item is counted once in that object's `holds`.
    pub fn targets(&self) -> impl Iterator<Item = Id> {
        self.dependencies()
            .chain(self.providers.iter())
            .chain(self.object.late_targets())
    }
}

pub struct Graph {
    pub nodes: Map<Id, Box<Node>>,
    pub keys: Keys,
    /// The host as last seen.
    pub scan: Option<Arc<Scan>>,
    /// The host's objects whose imports have yet to be redirected.
    pub unpatched: Vec<Arc<Object>>,
    pub cache: Cache,
    /// The thread that is running each object's constructors, or unloading it.
    pub busy: Map<Id, usize>,
    /// The object that each blocked thread waits for.
    pub waiting: Map<usize, Id>,
    /// Closed objects that were held by threads or by libc when last looked at.
    pub lingering: Set<Id>,
    /// Objects that a destructor has closed, each with the thread that is still unloading.
    pub closed_by_destructors: Vec<(usize, Id)>,
    /// Counts the holds taken under the lock, so that an unloading can tell when to look again.
    pub revision: u64,
    /// Counts the changes to what is loaded, so that an open can tell if it has been overtaken.
    pub edits: u64,
    pub turns: Turns,
    /// How many threads are waiting for an object or for a turn.
    pub sleepers: usize,
    /// Unloaded objects that a signal handler may still be looking at.
    pub visited: Vec<Arc<Object>>,
}

impl Graph {
    pub const fn new() -> Self {
        Self {
            nodes: Map::new(),
            keys: Keys(BTreeSet::new()),
            scan: None,
            unpatched: Vec::new(),
            cache: Cache::new(),
            busy: Map::new(),
            waiting: Map::new(),
            lingering: Set::new(),
            closed_by_destructors: Vec::new(),
            revision: 0,
            edits: 0,
            turns: Turns::new(),
            sleepers: 0,
            visited: Vec::new(),
        }
    }

    /// The host's objects, the program first.
    pub fn host(&self) -> &[Arc<Object>] {
        self.scan.as_ref().map_or(&[], |scan| &scan.objects)
    }

    pub fn libc_directory(&self) -> Option<&[u8]> {
        self.scan.as_ref()?.libc_directory.as_deref()
    }

    pub fn program(&self) -> &Arc<Object> {
        &self.host()[0]
    }

    /// Adds nodes whose edges may lead to each other.
    pub fn insert(&mut self, nodes: Vec<Node>) {
        let targets: Vec<_> = nodes
            .iter()
            .flat_map(|node| node.dependencies().chain(node.providers.iter()))
            .collect();
        for node in nodes {
            self.edits += 1;
            self.nodes.insert(node.object.id, Box::new(node));
        }
        for target in targets.iter().filter_map(|id| self.nodes.get(id)) {
            target.object.holds.fetch_add(1, SeqCst);
        }
    }

    pub fn add_handle(&mut self, id: Id) {
        if let Some(node) = self.nodes.get_mut(&id) {
            (node.handles, node.was_opened) = (node.handles + 1, true);
            node.object.is_awaited.store(false, SeqCst);
        }
        self.revision += 1;
    }

    /// What `RTLD_NODELETE` does.
    pub fn make_permanent(&mut self, id: Id) {
        self.pin(id, Pin::NoDelete);
        // One of the host's modules is leased while it has a handle.
        if self
            .nodes
            .get(&id)
            .is_some_and(|node| node.object.may_unload())
        {
            self.add_handle(id);
        }
    }

    pub fn pin(&mut self, id: Id, pin: Pin) {
        if let Some(node) = self.nodes.get_mut(&id) {
            node.pin = node.pin.or(Some(pin));
        }
    }

    pub fn add_key(&mut self, id: Id, key: Key) {
        if let Some(node) = self.nodes.get_mut(&id)
            && self.keys.insert(node.object.space(), key.clone(), id)
        {
            node.keys.push(key);
        }
    }

    /// Makes an object impossible to find by name or file.
    pub fn remove_keys(&mut self, id: Id) {
        if let Some(node) = self.nodes.get_mut(&id) {
            for key in node.keys.drain(..) {
                self.keys
                    .0
                    .remove(&Keys::entry(node.object.space(), key, id));
            }
        }
    }

    /// Forgets these objects, and gives the others that they held.
    pub fn remove(&mut self, ids: &[Id]) -> Vec<Id> {
        ids.iter().for_each(|&id| self.remove_keys(id));
        let nodes: Vec<_> = ids.iter().filter_map(|id| self.nodes.remove(id)).collect();
        self.withdraw(nodes.iter().map(|node| node.object.clone()).collect());
        let held = nodes
            .iter()
            .flat_map(|node| node.targets())
            .filter_map(|id| self.nodes.get(&id));
        held.map(|node| {
            node.object.holds.fetch_sub(1, SeqCst);
            node.object.id
        })
        .collect()
    }

    /// Hides objects from lock-free readers and the debugger.
    pub fn withdraw(&mut self, objects: Vec<Arc<Object>>) {
        if objects.is_empty() {
            return;
        }
        self.edits += 1;
        DIRECTORY.update(|directory| objects.iter().for_each(|object| directory.remove(object)));
        if objects.iter().any(|object| object.is_mapped()) {
            debugger::remove(self.program(), objects.iter());
        }
        objects.iter().for_each(|object| leases::forget(object.id));
        self.visited.extend(objects);
        self.visited.retain(|object| Visit::is_under_way(object));
    }
}

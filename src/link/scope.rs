//! What a handle searches: a library and its dependencies, breadth first. It never changes.

use super::definition::{Sharing, first};
use super::{DIRECTORY, Definition, Found, Object, Value};
use crate::elf::{Glance, Purpose, Query, gnu_hash};
use crate::index::{Census, NameTable, NameTableBuilder};
use crate::sync::SetOnce;
use alloc::{sync::Arc, vec::Vec};
use core::num::NonZeroUsize;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// In the index: the answer is not a fixed address, so ask the tables.
const ASK_TABLES: usize = NameTable::UNKNOWN;

/// Gives an address that takes a call into a module that the host has opened.
type Leased = fn(Found) -> Option<usize>;

pub struct Scope {
    index: SetOnce<NameTable>,
    /// Lookups to go until the handle has shown that it is used enough to repay an index.
    /// Racing threads may lose counts, which only delays it.
    countdown: AtomicUsize,
    members: Vec<Arc<Object>>,
    pub root: Arc<Object>,
}

impl Scope {
    pub fn new(root: Arc<Object>, members: Vec<Arc<Object>>) -> Self {
        let buckets: usize = members
            .iter()
            .map(|member| member.symbols.hash.bucket_count())
            .sum();
        // Linkers make a bucket for every one to four symbols. Supplied memory means no `mmap`.
        let countdown = if root.config.memory.is_some() {
            usize::MAX
        } else {
            2 * buckets + 1024
        };
        Self {
            index: SetOnce::new(),
            countdown: AtomicUsize::new(countdown),
            members,
            root,
        }
    }

    pub fn members(&self) -> &[Arc<Object>] {
        &self.members
    }

    /// What the index says of the default version of `name`, if there is one and it can say.
    #[inline(always)]
    pub fn indexed(&self, name: &[u8]) -> Option<Option<NonZeroUsize>> {
        let address = self.index.get()?.get(name);
        (address != ASK_TABLES).then_some(NonZeroUsize::new(address))
    }

    /// As [`search`](Self::search) for the default version, mostly from a glance at the tables.
    ///
    /// Each step ends in a jump to the next, so that none has many registers to save.
    #[inline(always)]
    pub fn search_default(&self, name: &[u8], leased: Leased) -> Option<NonZeroUsize> {
        // The lookup that is to build the index, and all after it, go to `search`.
        let Some(left) = self.countdown.load(Relaxed).checked_sub(1) else {
            return self.search_in_full(name, leased);
        };
        self.countdown.store(left, Relaxed);
        let hash = gnu_hash(name);
        self.glance(name, leased, hash, self.next_candidate(hash, 0)?)
    }

    /// The position of the first member from `start` on that may have a name with this hash.
    #[inline(always)]
    fn next_candidate(&self, hash: u32, start: usize) -> Option<usize> {
        let mut members = self.members.get(start..)?.iter();
        Some(start + members.position(|member| member.may_define(hash))?)
    }

    #[inline(never)]
    fn glance(&self, name: &[u8], leased: Leased, hash: u32, at: usize) -> Option<NonZeroUsize> {
        let member = self.members.get(at)?;
        match member.glance(name, hash) {
            Glance::At(value) => NonZeroUsize::new(member.image.address(value)),
            Glance::Unsure => self.search_in_full(name, leased),
            Glance::Absent => self.glance_after(name, leased, hash, at),
        }
    }

    #[inline(never)]
    fn glance_after(
        &self,
        name: &[u8],
        leased: Leased,
        hash: u32,
        mut at: usize,
    ) -> Option<NonZeroUsize> {
        loop {
            at = self.next_candidate(hash, at + 1)?;
            match self.members[at].glance(name, hash) {
                Glance::At(value) => {
                    return NonZeroUsize::new(self.members[at].image.address(value));
                }
                Glance::Unsure => return self.search_in_full(name, leased),
                Glance::Absent => {}
            }
        }
    }

    #[inline(never)]
    fn search_in_full(&self, name: &[u8], leased: Leased) -> Option<NonZeroUsize> {
        NonZeroUsize::new(self.search(name, None, leased)?)
    }

    /// The calling thread's address of a symbol, from the libraries' own hash tables.
    #[inline(always)]
    pub fn search(&self, name: &[u8], version: Option<&[u8]>, leased: Leased) -> Option<usize> {
        match self.countdown.load(Relaxed) {
            0 => self.index.set_with(|| self.build_index()),
            left => self.countdown.store(left - 1, Relaxed),
        }
        let query = Query {
            is_from_musl: self.root.is_for_musl,
            ..Query::new(name, version, Purpose::Lookup)
        };
        let found = first(self.members(), &query)?;
        match found.value.fixed() {
            Some(address) if !found.is_unique() => Some(address),
            _ => self.work_out(found, &query, leased),
        }
    }

    #[inline(never)]
    fn work_out(&self, found: Definition<'_>, query: &Query<'_>, leased: Leased) -> Option<usize> {
        let provider = found.provider.map(Arc::as_ref);
        if found.is_unique() {
            let space = self.root.space();
            leased(DIRECTORY.read(|it| Found::new(it.overrides(space).unify(found, query))))
        } else if provider.is_some_and(Object::may_unload) {
            leased(Found::new(found))
        } else {
            found.value.address(provider, None)
        }
    }

    #[cold]
    fn build_index(&self) -> Option<NameTable> {
        let mut census = Census::default();
        self.for_each_export(|name, _| {
            census.add(name);
            Some(())
        })?;
        let mut table = NameTableBuilder::new(&census)?;
        // The first to define a name keeps it, as in a search.
        self.for_each_export(|name, address| table.insert(name, address))?;
        table.finish()
    }

    /// Gives `visit` each default definition's name and entry, in the order of lookup.
    fn for_each_export(&self, mut visit: impl FnMut(&[u8], usize) -> Option<()>) -> Option<()> {
        for member in &self.members {
            (member.bridged_names()).try_for_each(|name| visit(name, ASK_TABLES))?;
            let (symbols, mut name) = (&member.symbols, member.symbols.names());
            for (_, symbol) in symbols
                .exports()
                .filter(|&(index, _)| !symbols.is_hidden_version(index))
            {
                let address = match member.define(symbol) {
                    Definition {
                        value: Value::Address(address),
                        sharing: Sharing::ByScope,
                        ..
                    } => address,
                    _ => ASK_TABLES,
                };
                visit(name(symbol)?, address)?;
            }
        }
        Some(())
    }
}

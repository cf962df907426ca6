//! Binding after the open: lazy PLT slots and loaded code's `dlsym`.

use super::definition::first;
use super::report::Binding;
use super::{DIRECTORY, Definition, Directory, Object, Scope, Services, Space, Value};
use crate::elf::{Purpose, Query, Relocation, Symbol};
use crate::error::{Error, ErrorKind, Result, Text};
use crate::host::{self, Lease};
use alloc::{format, sync::Arc};
use core::sync::atomic::Ordering::SeqCst;
use object::elf::{DF_SYMBOLIC, STB_WEAK};

/// Where a lookup looks.
#[derive(Clone, Copy)]
pub enum Search<'a> {
    /// Wherever the caller's own imports come from.
    Default,
    /// The rest of the caller's group.
    Next,
    Global(Space),
    Handle(&'a Scope),
}

/// A definition that may outlive the reading of the directory.
#[derive(Clone)]
pub struct Found {
    pub provider: Option<Arc<Object>>,
    value: Value,
}

impl Found {
    pub(super) fn new(definition: Definition<'_>) -> Self {
        Self {
            provider: definition.provider.cloned(),
            value: definition.value,
        }
    }

    /// Whether [`address`](Self::address) needs nothing of the provider.
    pub fn is_fixed(&self) -> bool {
        self.value.fixed().is_some()
    }

    /// It may run an ifunc resolver.
    pub fn address(&self, lease: Option<&Lease>) -> Option<usize> {
        self.value.address(self.provider.as_deref(), lease)
    }
}

fn search<'a>(
    directory: &'a Directory,
    caller: &'a Arc<Object>,
    query: &Query<'_>,
    place: Search<'a>,
) -> Option<Definition<'a>> {
    let is_visible =
        |object: &&Arc<Object>| !object.is_doomed.load(SeqCst) || caller.is_doomed.load(SeqCst);
    let global = |space| directory.global(space).filter(is_visible);
    let group = || directory.group(caller.id).filter(is_visible);
    let is_other = |object: &&Arc<Object>| object.id != caller.id;
    match place {
        Search::Handle(scope) => first(scope.members(), query),
        Search::Global(space) => first(global(space), query),
        Search::Next if caller.is_mapped() => first(group().skip_while(is_other).skip(1), query),
        Search::Next => first(global(Space::BASE).skip_while(is_other).skip(1), query),
        Search::Default => first(
            caller.dynamic.flags.contains(DF_SYMBOLIC).then_some(caller),
            query,
        )
        .or_else(|| first(group().take_while(|_| caller.binds_deep), query))
        .or_else(|| first(global(caller.space()), query))
        .or_else(|| first(group().take_while(|_| !caller.binds_deep), query))
        .or_else(|| first(directory.later_groups(caller.id).filter(is_visible), query)),
    }
}

fn resolve<'a>(
    directory: &'a Directory,
    caller: &'a Arc<Object>,
    query: &Query<'_>,
    place: Search<'a>,
    services: &Services,
) -> Result<Option<Definition<'a>>> {
    let is_import = matches!(place, Search::Default | Search::Global(_));
    let found = search(directory, caller, query, place);
    if let Some(&address) = caller.config.imports.get(query.name)
        && (is_import || found.is_some_and(|found| found.is_from_host()))
    {
        return Ok(Some(Definition::at(address)));
    }
    let space = match place {
        Search::Global(space) => space,
        Search::Handle(scope) => scope.root.space(),
        _ => caller.space(),
    };
    directory
        .overrides(space)
        .apply(caller, query, found, is_import, services)
}

/// Looks a symbol up as `caller` would with `dlsym`, under its import policy.
pub fn lookup(
    caller: &Arc<Object>,
    query: &Query<'_>,
    place: Search<'_>,
    services: &Services,
) -> Result<Option<Found>> {
    let found = DIRECTORY.read(|directory| {
        resolve(directory, caller, query, place, services).map(|found| found.map(Found::new))
    })?;
    let is_exempt = |found: &Found| {
        caller.config.imports.contains_key(query.name)
            || found
                .provider
                .as_ref()
                .is_some_and(|provider| provider.id == caller.id)
    };
    if !caller.config.permits_import(query.name) && !found.as_ref().is_none_or(is_exempt) {
        let cause = format!("the host does not allow it to import {}", Text(query.name));
        return Err(Error::new(ErrorKind::Denied, cause).in_object(caller.label()));
    }
    Ok(found)
}

/// A PLT slot that is being bound. Nothing here allocates or waits, short of a failure.
pub struct PltSlot<'a> {
    object: &'a Arc<Object>,
    relocation: Relocation,
    query: Query<'a>,
    symbol: Symbol<'a>,
}

impl<'a> PltSlot<'a> {
    pub fn new(object: &'a Arc<Object>, index: usize) -> Result<Self> {
        let relocation = (object.relocations.plt_entry(index))
            .ok_or_else(|| Error::invalid("its PLT names no entry of DT_JMPREL"))?;
        Ok(Self {
            object,
            relocation,
            query: Query {
                is_from_musl: object.is_for_musl,
                ..object.symbols.query(relocation.symbol, Purpose::Call)?
            },
            symbol: object.symbols.get(relocation.symbol)?,
        })
    }

    /// The definition. If that is in one of our libraries, the object holds it from now on.
    pub fn find(&self, services: &Services) -> Result<Option<Found>> {
        let object = self.object;
        DIRECTORY.read(|directory| {
            let found = resolve(directory, object, &self.query, Search::Default, services)?;
            // Inside the read, so that an unloading either sees the edge or is seen by us.
            if let Some(provider) = found
                .and_then(|found| found.provider)
                .filter(|provider| provider.is_mapped() && provider.id != object.id)
            {
                object.hold_late(provider);
            }
            Ok(found.map(Found::new))
        })
    }

    /// Fills the slot, and gives its target.
    pub fn bind(&self, found: Option<&Found>, address: Option<usize>) -> Result<usize> {
        let binding = Binding {
            importer: self.object,
            query: &self.query,
            provider: found.map(|found| found.provider.as_deref()),
            address,
            is_lazy: true,
        };
        let replacement = binding.replacement(self.symbol);
        binding.report(&self.object.config.observer, replacement);
        let is_weak = self.symbol.binding() == STB_WEAK;
        let target = replacement.or(address).or(is_weak.then_some(0));
        // A library that was linked without libm expects its program to have that.
        let target = target.or_else(|| host::bridge::find_anywhere(&self.query));
        let target = target.ok_or_else(|| {
            let cause = format!("undefined symbol: {}", Text(self.query.name));
            Error::new(ErrorKind::MissingSymbols, cause)
        })?;
        let target = target.wrapping_add(self.relocation.addend.unwrap_or(0));
        (self.object.image).replace_import(self.relocation.place, None, |_| Some(target))?;
        Ok(target)
    }
}

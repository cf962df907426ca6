//! Binding after the open: lazy PLT slots and loaded code's `dlsym`.

use super::bind::first;
use super::{DIRECTORY, Definition, Directory, Id, Object, Scope, Services, Space, Value};
use crate::elf::{Purpose, Query};
use crate::error::{Error, ErrorKind, Result, Text};
use crate::os;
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
pub struct Found {
    pub provider: Option<Arc<Object>>,
    value: Value,
}

impl Found {
    fn new(definition: Definition<'_>) -> Self {
        Self {
            provider: definition.provider.cloned(),
            value: definition.value,
        }
    }

    /// It may run an ifunc resolver.
    pub fn address(&self) -> Option<usize> {
        self.value.address(self.provider.as_deref())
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
        .rules(space)
        .settle(caller, query, found, is_import, services)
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

/// Binds PLT slot `index` of an object and gives its target. A signal handler may be the caller,
/// so nothing here allocates or takes an ordinary lock, short of finding no definition. Then
/// `refresh` brings in what the host has loaded since the last open, as a last resort.
pub fn bind_slot(id: Id, index: usize, services: &Services, refresh: fn()) -> usize {
    let Some(object) = DIRECTORY.read(|directory| directory.get(id).cloned()) else {
        os::fatal(format_args!(
            "a library that is no longer loaded made a call"
        ));
    };
    let bind = || {
        let relocation = object
            .relocations
            .plt_entry(index)
            .ok_or_else(|| Error::invalid("its PLT names no entry of DT_JMPREL"))?;
        let symbol = object.symbols.get(relocation.symbol)?;
        let query = Query {
            is_from_musl: object.is_for_musl,
            ..object.symbols.query(relocation.symbol, Purpose::Call)?
        };
        let find = || {
            DIRECTORY.read(|directory| {
                let found = resolve(directory, &object, &query, Search::Default, services)?;
                // Inside the read, so that an unloading either sees the edge or is seen by us.
                if let Some(provider) = found
                    .and_then(|found| found.provider)
                    .filter(|provider| provider.is_mapped() && provider.id != id)
                {
                    object.hold_late(provider);
                }
                Ok(found.map(Found::new))
            })
        };
        let mut found = find()?;
        if found.is_none() {
            refresh();
            found = find()?;
        }
        let target = found
            .and_then(|found| found.address())
            .or((symbol.binding() == STB_WEAK).then_some(0));
        let target = target.ok_or_else(|| {
            Error::new(
                ErrorKind::MissingSymbols,
                format!("undefined symbol: {}", Text(query.name)),
            )
        })?;
        let target = target.wrapping_add(relocation.addend.unwrap_or(0));
        object
            .image
            .store(relocation.place, target)
            .map(|()| target)
    };
    bind().unwrap_or_else(|error| os::fatal(format_args!("{}", error.in_object(object.label()))))
}

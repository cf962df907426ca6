//! Finding the definitions that one object's relocations name, during an open.

use super::definition::first;
use super::machine_libc::MachineLibc;
use super::object::undefined_symbol;
use super::report::Binding;
use super::{Definition, Id, Linker, Object, Value};
use crate::elf::{Purpose, Query, Symbol};
use crate::error::{Error, ErrorKind, Result, Text};
use crate::event::Event;
use crate::sorted::Set;
use crate::{host, limits};
use alloc::collections::BTreeMap;
use alloc::{format, string::String, sync::Arc, vec::Vec};
use object::elf;

pub struct Resolver<'a> {
    linker: &'a Linker<'a>,
    object: &'a Arc<Object>,
    /// Linkers sort relocations by symbol, so remembering the last one resolves each only once.
    last: (u32, Purpose, Option<Definition<'a>>),
    /// Its position in the scope, if nothing but an earlier object can change what it binds to.
    position: Option<usize>,
    /// A callback is to hear of each binding.
    is_watched: bool,
    /// The other objects that it binds to, and that could be unloaded.
    pub providers: Set<Id>,
    /// The objects whose unique symbols this open is the first to use.
    pub uniques: Vec<&'a Arc<Object>>,
    /// By symbol index: whether it exists and is denied.
    unresolved: BTreeMap<u32, bool>,
    unresolved_bytes: usize,
    looked_up_bytes: usize,
    machine_libc: MachineLibc,
}

impl<'a> Resolver<'a> {
    pub fn new(
        linker: &'a Linker<'a>,
        object: &'a Arc<Object>,
        uniques: Vec<&'a Arc<Object>>,
    ) -> Self {
        let last = (0, Purpose::Lookup, None);
        let is_watched = linker.observer.is_set() || object.config.hooks.on_import.is_some();
        let is_plain = object.config.imports.is_empty() && !is_watched;
        let position = linker
            .scope
            .iter()
            .position(|other| other.id == object.id)
            .filter(|_| is_plain);
        Self {
            position,
            is_watched,
            linker,
            object,
            last,
            providers: Set::new(),
            uniques,
            unresolved: BTreeMap::new(),
            unresolved_bytes: 0,
            looked_up_bytes: 0,
            machine_libc: MachineLibc::default(),
        }
    }

    /// The definition of symbol `index`, or `None` if it is weak or will be reported as missing.
    #[inline]
    pub fn resolve(&mut self, index: u32, purpose: Purpose) -> Result<Option<Definition<'a>>> {
        if (index, purpose) != (self.last.0, self.last.1) {
            self.last = (index, purpose, self.resolve_afresh(index, purpose)?);
        }
        Ok(self.last.2)
    }

    /// Gives the address of a symbol, if the sieve shows that it is the object's own plain one.
    /// The function holds copies of all that it needs, so that a loop keeps them in registers.
    #[inline(always)]
    pub fn own_addresses(&self) -> impl Fn(u32) -> Option<usize> + use<'a> {
        let (object, bias) = (self.object, self.object.image.bias);
        let shortcut = || {
            let sieve = self.linker.sieve.as_ref()?;
            Some((
                sieve.first_candidate(),
                self.position?,
                object.symbols.hashed()?,
            ))
        };
        let shortcut = shortcut();
        move |index| {
            let (first_candidate, position, hashed) = shortcut?;
            let (symbol, hash) = hashed(index)?;
            (symbol.is_plain() && first_candidate(hash) >= position)
                .then(|| bias.wrapping_add(symbol.value().0))
        }
    }

    fn resolve_afresh(&mut self, index: u32, purpose: Purpose) -> Result<Option<Definition<'a>>> {
        let object = self.object;
        let symbol = object.symbols.get(index)?;
        if symbol.binds_locally() {
            return Ok(Some(object.define(symbol)));
        }
        let query = Query {
            is_from_musl: object.is_for_musl,
            ..object.symbols.query(index, purpose)?
        };
        self.looked_up_bytes += query.name.len();
        if self.looked_up_bytes > limits::LOOKED_UP_BYTES {
            return Err(Error::limit(
                "the size of the names that its relocations look up",
                limits::LOOKED_UP_BYTES,
            ));
        }
        let found = match object.config.imports.get(query.name) {
            Some(&address) => Some(Definition::at(address)),
            None => self.find(index, symbol, &query)?,
        };
        if let Some(provider) = found
            .and_then(|found| found.provider)
            .filter(|it| (it.is_mapped() || it.may_unload()) && it.id != object.id)
        {
            self.providers.insert(provider.id);
        }
        Ok(match self.is_watched {
            true => self.show(index, symbol, &query, found),
            false => found,
        })
    }

    fn find(
        &mut self,
        index: u32,
        symbol: Symbol<'a>,
        query: &Query<'a>,
    ) -> Result<Option<Definition<'a>>> {
        let (linker, object) = (self.linker, self.object);
        let symbolic = object
            .dynamic
            .flags
            .contains(elf::DF_SYMBOLIC)
            .then_some(object);
        let found = first(symbolic, query).or_else(|| {
            let sieve = linker.sieve.as_ref();
            let start = sieve.map_or(0, |sieve| sieve.first_candidate()(query.hash));
            first(linker.scope.get(start..)?.iter().copied(), query)
        });
        let mut found = (linker.overrides).apply(object, query, found, true, linker.services)?;
        if found.is_none() && !symbol.is_defined() && symbol.binding() != elf::STB_WEAK {
            // A library that was linked without libm expects its program to have that.
            found = host::bridge::find_anywhere(query).map(Definition::at);
        }
        if let Some(unique) = found.filter(|found| found.is_unique()) {
            found = Some(self.claim_unique(unique, query));
        }
        let is_foreign = found.is_some_and(|found| {
            found
                .provider
                .is_none_or(|provider| provider.id != object.id)
        });
        let is_denied = is_foreign && !object.config.permits_import(query.name);
        if found.is_some() && !is_denied {
            Ok(found)
        } else if symbol.is_defined() {
            Ok(Some(object.define(symbol)))
        } else if symbol.binding() == elf::STB_WEAK {
            Ok(None)
        } else if !is_denied && self.may_stub(symbol, query) {
            linker.observer.emit(|| Event::Stubbed {
                library: object.label(),
                symbol: query.name,
                version: query.version,
            });
            let name = object.symbols.c_name(symbol).unwrap_or_default();
            Ok(Some(Definition::at((linker.services.stub)(name, object)?)))
        } else {
            self.unresolved_bytes += query.name.len() + query.version.map_or(0, <[u8]>::len) + 1;
            if self.unresolved_bytes > limits::REPORTED_SYMBOL_BYTES {
                return Err(Error::limit(
                    "the size of its undefined symbols' names",
                    limits::REPORTED_SYMBOL_BYTES,
                ));
            }
            self.unresolved.insert(index, is_denied);
            Ok(None)
        }
    }

    /// Whether an import that nothing defines may lead to a function that aborts.
    #[cold]
    fn may_stub(&self, symbol: Symbol<'_>, query: &Query<'_>) -> bool {
        let config = &self.object.config;
        let is_function = query.purpose == Purpose::Call || symbol.kind() == elf::STT_FUNC;
        (config.stub_missing && is_function)
            || (!config.refuse_libc_stubs
                && config.permits_import(query.name)
                && self.machine_libc.has_function(self.object, query))
    }

    /// Extends the namespace's rule for unique symbols to the objects of this open.
    fn claim_unique(&mut self, found: Definition<'a>, query: &Query<'_>) -> Definition<'a> {
        if found
            .provider
            .is_some_and(|it| it.reloading.has_private_uniques)
        {
            // What it shares with another library, such as the C++ runtime, must stay shared.
            let others = self
                .linker
                .scope
                .iter()
                .filter(|it| !it.reloading.has_private_uniques);
            let shared = first(others.copied(), query).filter(Definition::is_unique);
            return shared.map_or(found, |shared| self.claim_unique(shared, query));
        }
        let is_provider = |object: &Arc<Object>| {
            found
                .provider
                .is_some_and(|provider| Arc::ptr_eq(provider, object))
        };
        if self.linker.overrides.uniques.iter().any(is_provider) {
            return found;
        }
        let earlier = self
            .uniques
            .iter()
            .find_map(|object| object.find(query).filter(|earlier| earlier.is_unique()));
        earlier.unwrap_or_else(|| {
            self.uniques
                .extend(found.provider.filter(|provider| provider.is_mapped()));
            found
        })
    }

    /// Tells the callbacks of a binding, and gives what the host wants it to be.
    #[cold]
    fn show(
        &mut self,
        index: u32,
        symbol: Symbol<'_>,
        query: &Query<'_>,
        found: Option<Definition<'a>>,
    ) -> Option<Definition<'a>> {
        let provider = found.map(|found| found.provider.map(Arc::as_ref));
        let address = found.and_then(|found| match found.value {
            Value::Ifunc(_) if !self.linker.is_dry => found.value.address(provider?, None),
            value => value.fixed(),
        });
        let binding = Binding {
            importer: self.object,
            query,
            provider,
            address,
            is_lazy: false,
        };
        let is_tls = symbol.kind() == elf::STT_TLS;
        let replacement = (!is_tls).then(|| binding.replacement(symbol)).flatten();
        binding.report(self.linker.observer, replacement);
        self.report_shadowed(query, binding.provider_name());
        if replacement.is_some() {
            self.unresolved.remove(&index);
        }
        // A resolver that has run for the callbacks does not run again.
        let resolved = found.map(|found| Definition {
            value: address.map_or(found.value, Value::Address),
            ..found
        });
        replacement.map(Definition::at).or(resolved)
    }

    fn report_shadowed(&self, query: &Query<'_>, provider: Option<&[u8]>) {
        let (observer, library, symbol) = (self.linker.observer, self.object.label(), query.name);
        if self.linker.is_dry {
            let others = self
                .linker
                .scope
                .iter()
                .filter(|other| Some(other.label()) != provider && other.find(query).is_some());
            others.for_each(|other| {
                observer.emit(|| Event::Shadowed {
                    library,
                    symbol,
                    provider: other.label(),
                })
            });
        }
    }

    /// Fails if anything was missing or denied, naming all of it.
    pub fn check(&self) -> Result<()> {
        if self.unresolved.is_empty() {
            return Ok(());
        }
        Error::all(
            [true, false]
                .into_iter()
                .filter_map(|denied| self.fault(denied))
                .collect(),
        )
    }

    /// The error for the denied symbols, or for the undefined ones.
    #[cold]
    fn fault(&self, denied: bool) -> Option<Error> {
        let queries: Vec<_> = (self.unresolved.iter())
            .filter(|&(_, &is_denied)| is_denied == denied)
            .filter_map(|(&index, _)| self.object.symbols.query(index, Purpose::Reference).ok())
            .collect();
        let names: Vec<String> = (queries.iter())
            .map(|query| match query.version {
                Some(version) => format!("{}@{}", Text(query.name), Text(version)),
                None => format!("{}", Text(query.name)),
            })
            .collect();
        let (kind, noun, clause) = match denied {
            true => (ErrorKind::Denied, "import", " that the host does not allow"),
            false => (ErrorKind::MissingSymbols, "undefined symbol", ""),
        };
        let cause = match names.len() {
            0 => return None,
            1 => format!("{noun}{clause}: {}", names[0]),
            count => format!("{count} {noun}s{clause}: {}", names.join(", ")),
        };
        let error = match denied {
            true => Error::new(kind, cause),
            false => {
                let (name, version) = (queries[0].name, queries[0].version);
                Error::new(kind, cause).in_glibcs_words(undefined_symbol(name, version))
            }
        };
        let error = error
            .in_object(self.object.label())
            .with_symbols(queries.iter().map(|query| query.name.to_vec()).collect());
        let mut notes: Vec<_> = (queries.iter().filter(|_| !denied))
            .filter_map(|query| self.machine_libc.explain(self.object, query))
            .collect();
        notes.sort_unstable();
        notes.dedup();
        Some(notes.into_iter().fold(error, Error::note))
    }
}

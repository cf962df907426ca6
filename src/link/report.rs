//! Telling the host's callbacks of a binding, whether an open makes it or a first call does.

use super::{Import, Object};
use crate::elf::{Purpose, Query, Symbol};
use crate::error::PROGRAM;
use crate::event::{Event, Observer};
use object::elf::{STT_FUNC, STT_GNU_IFUNC};

/// What a reference is about to be bound to.
#[derive(Clone, Copy)]
pub struct Binding<'a> {
    pub importer: &'a Object,
    pub query: &'a Query<'a>,
    /// The outer `None` if nothing defines it, and the inner if no library does.
    pub provider: Option<Option<&'a Object>>,
    pub address: Option<usize>,
    pub is_lazy: bool,
}

impl Binding<'_> {
    /// Whose definition it is, for people.
    pub fn provider_name(&self) -> Option<&[u8]> {
        self.provider.map(|provider| match provider {
            Some(provider) => provider.label(),
            None if self.importer.config.imports.contains_key(self.query.name) => PROGRAM,
            None => b"sograft",
        })
    }

    /// The address that the host wants in place of this one. `symbol` is the importer's entry.
    pub fn replacement(&self, symbol: Symbol<'_>) -> Option<usize> {
        let hook = self.importer.config.hooks.on_import.as_ref()?;
        let answer = hook(&Import {
            library: self.importer.label(),
            symbol: self.query.name,
            version: self.query.version,
            provider: self.provider_name(),
            address: self.address.map(|address| address as *const _),
            is_function: self.query.purpose == Purpose::Call
                || matches!(symbol.kind(), STT_FUNC | STT_GNU_IFUNC),
            is_lazy: self.is_lazy,
        });
        answer.map(|address| address as usize)
    }

    /// `replacement` is what the host has put in its place.
    pub fn report(&self, observer: &Observer, replacement: Option<usize>) {
        observer.emit(|| Event::Bound {
            library: self.importer.label(),
            symbol: self.query.name,
            version: self.query.version,
            provider: replacement.map_or(self.provider_name(), |_| Some(PROGRAM)),
            address: replacement.or(self.address),
            is_lazy: self.is_lazy,
        });
    }
}

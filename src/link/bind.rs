//! The rules that follow a search, the same for eager binding, lazy binding and `dlsym`.

use super::Object;
use crate::elf::{Purpose, Query};
use crate::error::Result;
use crate::{host, tls};
use alloc::sync::Arc;
use core::ffi::CStr;

#[derive(Clone, Copy)]
pub enum Value {
    Address(usize),
    /// The address of a function that gives the address.
    Ifunc(usize),
    /// An offset in the provider's TLS block.
    Tls(usize),
}

impl Value {
    /// The address for the calling thread. `None` if the file's entry makes no sense.
    #[inline]
    pub fn address(self, provider: Option<&Object>) -> Option<usize> {
        match self {
            Self::Address(address) => Some(address),
            Self::Ifunc(resolver) => provider?.image.call_ifunc(resolver),
            Self::Tls(offset) => Some(provider?.tls_module())
                .filter(|&module| module != 0)
                .and_then(|module| tls::try_address(module, offset)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Definition<'a> {
    /// `None` if the host or the loader gives the address.
    pub provider: Option<&'a Arc<Object>>,
    pub value: Value,
    pub size: usize,
    pub sharing: Sharing,
}

/// It fills a word, because a copy of padding would stall on the store of a byte beside it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(usize)]
pub enum Sharing {
    ByScope,
    /// `STB_GNU_UNIQUE`.
    Unique,
}

impl Definition<'_> {
    pub fn at(address: usize) -> Self {
        Self {
            provider: None,
            value: Value::Address(address),
            size: 0,
            sharing: Sharing::ByScope,
        }
    }

    pub fn is_unique(&self) -> bool {
        self.sharing == Sharing::Unique
    }

    pub fn is_from_host(&self) -> bool {
        self.provider
            .is_none_or(|provider| !provider.is_mapped() || provider.is_runtime())
    }
}

/// Gives our replacement for a function of libc, made for `importer`. `original` is libc's own.
type Replace = fn(name: &[u8], importer: &Object, original: Option<usize>) -> Result<Option<usize>>;

/// The entry points that loaded code calls. The layer that implements them hands them down.
pub struct Services {
    pub function: Replace,
    /// What `GOT[2]` holds in a lazily bound object.
    pub lazy_entry: fn() -> usize,
    /// A function that aborts, naming the symbol that it stands for.
    pub stub: fn(name: &CStr, importer: &Object) -> Result<usize>,
    /// Our `_dl_find_object` and `dl_iterate_phdr`, for the host's unwinder.
    pub unwinder: fn() -> [usize; 2],
    /// Called after an object's destructors.
    pub finalised: fn(&Object),
}

#[inline(always)]
pub fn first<'a>(
    scope: impl IntoIterator<Item = &'a Arc<Object>>,
    query: &Query<'_>,
) -> Option<Definition<'a>> {
    scope.into_iter().find_map(
        #[inline(always)]
        |object| object.find(query),
    )
}

/// What the rules need to know of the process.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub host_global: &'a [Arc<Object>],
    /// The namespace's objects whose unique symbols are in use, oldest first.
    pub uniques: &'a [Arc<Object>],
}

impl<'a> Rules<'a> {
    /// A unique symbol has one definition per namespace, whatever the scope.
    #[inline]
    pub fn unify(&self, found: Definition<'a>, query: &Query<'_>) -> Definition<'a> {
        if !found.is_unique() {
            return found;
        }
        let by_name = Query {
            version: None,
            purpose: Purpose::Lookup,
            ..*query
        };
        self.uniques
            .iter()
            .find_map(|object| object.find(&by_name).filter(|earlier| earlier.is_unique()))
            .unwrap_or(found)
    }

    /// Turns what a scope gave into what `importer` gets. `is_import` is false for a lookup
    /// through a handle, which asks for that library's own definition.
    #[inline]
    pub fn settle(
        &self,
        importer: &Object,
        query: &Query<'_>,
        found: Option<Definition<'a>>,
        is_import: bool,
        services: &Services,
    ) -> Result<Option<Definition<'a>>> {
        if let Some(found) = found.filter(|found| !found.is_from_host()) {
            return Ok(Some(self.unify(found, query)));
        }
        // Sharing libc means sharing what the program has put in its place: `malloc`, `stdout`.
        // And in a static host, libgcc_s must yield to the unwinder that is linked in.
        let is_replaceable = found
            .and_then(|found| found.provider)
            .is_some_and(|provider| match provider.is_mapped() {
                true => !host::IS_DYNAMIC,
                false => is_import && importer.space().is_isolated(),
            });
        let found = is_replaceable
            .then(|| first(self.host_global, query))
            .flatten()
            .or(found);
        let original = found.and_then(|found| match found.value {
            Value::Address(address) => Some(address),
            _ => None,
        });
        Ok((services.function)(query.name, importer, original)?
            .map(Definition::at)
            .or(found))
    }
}

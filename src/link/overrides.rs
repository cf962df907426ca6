//! What takes the place of the definition that a search has found. It is the same for eager
//! binding, lazy binding and `dlsym`.

use super::definition::first;
use super::{Definition, Object, Services, Value};
use crate::elf::{Purpose, Query};
use crate::error::Result;
use crate::host;
use alloc::sync::Arc;

/// The objects of a namespace that can override a scope.
#[derive(Clone, Copy)]
pub struct Overrides<'a> {
    pub host_global: &'a [Arc<Object>],
    /// The host's modules that the namespace sees, global or not, oldest first.
    pub host_modules: &'a [Arc<Object>],
    /// The namespace's own objects whose unique symbols are in use, oldest first.
    pub uniques: &'a [Arc<Object>],
}

impl<'a> Overrides<'a> {
    /// Turns what a scope gave into what `importer` gets. `is_import` is false for a lookup
    /// through a handle, which asks for that library's own definition.
    #[inline]
    pub fn apply(
        &self,
        importer: &Object,
        query: &Query<'_>,
        found: Option<Definition<'a>>,
        is_import: bool,
        services: &Services,
    ) -> Result<Option<Definition<'a>>> {
        let found = found.map(|found| self.unify(found, query));
        if found.is_some_and(|found| !found.is_from_host()) {
            return Ok(found);
        }
        let found = self.interposed(importer, query, found, is_import).or(found);
        let found = match host::borrows_libc() {
            true => borrowed(query, found),
            false => found,
        };
        let ours =
            (services.function)(query.name, importer, found.and_then(|it| it.value.fixed()))?;
        Ok(ours.map(Definition::at).or(found))
    }

    /// A unique symbol has one definition in a namespace, whatever the scope: the oldest.
    #[inline]
    pub fn unify(&self, found: Definition<'a>, query: &Query<'_>) -> Definition<'a> {
        if found.is_unique() {
            self.oldest_unique(query).unwrap_or(found)
        } else {
            found
        }
    }

    fn oldest_unique(&self, query: &Query<'_>) -> Option<Definition<'a>> {
        let by_name = Query {
            version: None,
            purpose: Purpose::Lookup,
            wants_default: true,
            ..*query
        };
        let first_of = |objects: &'a [Arc<Object>]| {
            let mut definitions = objects.iter().filter_map(|object| object.find(&by_name));
            definitions.find(Definition::is_unique)
        };
        let candidates = [self.uniques, self.host_modules]
            .into_iter()
            .filter_map(first_of);
        candidates.min_by_key(|found| found.provider.map(|provider| provider.id))
    }

    /// What the program has in place of a definition of libc's, where the search could not see it.
    #[inline]
    fn interposed(
        &self,
        importer: &Object,
        query: &Query<'_>,
        found: Option<Definition<'_>>,
        is_import: bool,
    ) -> Option<Definition<'a>> {
        let provider = found?.provider?;
        let is_unwinder = || provider.may_unload() && provider.name() == host::UNWINDER;
        let may_be_replaced = match provider.is_mapped() {
            // In a static host, libgcc_s must yield to the unwinder that is linked in.
            true => !host::IS_DYNAMIC,
            false if host::borrows_libc() && is_unwinder() => true,
            // A namespace shares libc, and so the program's own `malloc` or `stdout`.
            false => is_import && importer.space().is_isolated(),
        };
        may_be_replaced.then(|| first(self.host_global, query))?
    }
}

/// The modules that stand for an outer copy's libc have no versions, so that copy is asked for the
/// one that is wanted.
#[cold]
fn borrowed<'a>(query: &Query<'_>, found: Option<Definition<'a>>) -> Option<Definition<'a>> {
    let provider = found.and_then(|found| found.provider);
    let is_settled = match provider {
        Some(provider) => provider.is_mapped() || provider.may_unload(),
        // Some names have only an old version.
        None => query.version.is_none(),
    };
    if is_settled {
        return found;
    }
    match host::find_in_borrowed_libc(query) {
        Some(address) => Some(Definition {
            value: Value::Address(address),
            ..found.unwrap_or(Definition::at(address))
        }),
        None => found.filter(|_| provider.is_some_and(|provider| !provider.is_runtime())),
    }
}

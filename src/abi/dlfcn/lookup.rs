//! What a C handle means, and finding a symbol through one.
#![forbid(unsafe_code)]

use super::{SERVICES, caller, home, invalid};
use crate::abi::defaults::Defaults;
use crate::elf::{Purpose, Query};
use crate::error::Result;
use crate::link::{self, DIRECTORY, Object, Search};
use crate::loader::{self, Answer};
use alloc::sync::Arc;

const RTLD_DEFAULT: usize = 0;
const RTLD_NEXT: usize = usize::MAX;

pub fn by_handle(handle: usize) -> Result<Arc<Object>> {
    let find = || DIRECTORY.read(|directory| directory.by_handle(handle).cloned());
    // The host may have opened a library and passed its handle on.
    let found = find().filter(|object| !object.may_unload()).or_else(|| {
        loader::refresh();
        find()
    });
    found.ok_or_else(|| invalid("the handle is not that of an open library"))
}

/// `dlsym` or `dlvsym`, for the object with this id.
pub fn look_up(handle: usize, name: &[u8], version: Option<&[u8]>, id: usize) -> Result<usize> {
    let caller = caller(id)?;
    let scope;
    let (place, asked) = match handle {
        RTLD_DEFAULT => (Search::Default, &caller),
        RTLD_NEXT => (Search::Next, &caller),
        // In a namespace, the program's handle stands for that namespace's global scope.
        _ if handle == loader::program()?.handle() => (Search::Global(home(&caller)), &caller),
        _ => {
            scope = loader::scope_of(&by_handle(handle)?)?;
            (Search::Handle(&scope), &scope.root)
        }
    };
    let query = Query {
        is_from_musl: caller.is_for_musl,
        ..Query::new(name, version, Purpose::Lookup)
    };
    find(&caller, &query, place)?.ok_or_else(|| asked.undefined(name, version))
}

fn find(caller: &Arc<Object>, query: &Query<'_>, place: Search<'_>) -> Result<Option<usize>> {
    if matches!(place, Search::Default | Search::Global(_))
        && let Some(chosen) = Defaults::chosen(caller)
        && let Some(&address) = chosen.config.imports.get(query.name)
    {
        return Ok(Some(address));
    }
    // No handle keeps the provider loaded for such a caller, so an edge must.
    let needs_edge = matches!(place, Search::Default);
    let search = || link::lookup(caller, query, place, &SERVICES);
    while let Some(answer) = Answer::of(&search, needs_edge)? {
        // A provider that is being unloaded is hidden from the next search.
        if !needs_edge || answer.keep_for(caller) {
            return Ok(answer.address());
        }
    }
    Ok(None)
}

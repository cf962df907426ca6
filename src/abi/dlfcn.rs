//! `dlopen`, `dlsym` and their kin, with glibc's meaning.

use super::SERVICES;
use super::defaults::Defaults;
use crate::elf::{Purpose, Query};
use crate::error::{Error, ErrorKind, Result};
use crate::link::{self, DIRECTORY, Id, Object, Search, Space};
use crate::loader::{self, Mode, Request};
use crate::search::Source;
use crate::tls;
use alloc::{string::ToString, sync::Arc};
use core::ffi::{CStr, c_char, c_int, c_long};

const RTLD_LAZY: c_int = 1;
const RTLD_NOW: c_int = 2;
const RTLD_NOLOAD: c_int = 4;
const RTLD_DEEPBIND: c_int = 8;
const RTLD_GLOBAL: c_int = 0x100;
const RTLD_NODELETE: c_int = 0x1000;
const KNOWN_FLAGS: c_int =
    RTLD_LAZY | RTLD_NOW | RTLD_NOLOAD | RTLD_DEEPBIND | RTLD_GLOBAL | RTLD_NODELETE;
const RTLD_DEFAULT: usize = 0;
const RTLD_NEXT: usize = usize::MAX;
const LM_ID_NEWLM: c_long = -1;

/// Gives the value, or `failed`, and sets or clears the thread's `dlerror` text.
pub fn report<T>(result: Result<T>, failed: T) -> T {
    tls::set_message(
        result
            .as_ref()
            .err()
            .map(Error::to_string)
            .as_deref()
            .map(str::as_bytes),
    );
    result.unwrap_or(failed)
}

pub fn invalid(cause: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, cause)
}

/// The library that a thunk was made for. If that is gone, the program takes its place.
fn caller(id: usize) -> Result<Arc<Object>> {
    DIRECTORY
        .read(|directory| directory.get(Id(id)).cloned())
        .map_or_else(loader::program, Ok)
}

pub fn by_handle(handle: usize) -> Result<Arc<Object>> {
    let find = || DIRECTORY.read(|directory| directory.by_handle(handle).cloned());
    // The host may have opened a library and passed its handle on.
    let found = find().filter(|object| object.is_present()).or_else(|| {
        loader::refresh();
        find()
    });
    found.ok_or_else(|| invalid("the handle is not that of an open library"))
}

/// # Safety
/// `text` must be null or a C string.
pub unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    if text.is_null() {
        &[]
    } else {
        // SAFETY: the caller's promise.
        unsafe { CStr::from_ptr(text) }.to_bytes()
    }
}

pub fn open_for(caller: Arc<Object>, space: Space, name: &[u8], flags: c_int) -> Result<usize> {
    let source = Source {
        name: name.to_vec(),
        contents: None,
    };
    open_source(caller, space, source, flags)
}

pub fn open_source(
    caller: Arc<Object>,
    space: Space,
    source: Source<'_>,
    flags: c_int,
) -> Result<usize> {
    let has = |flag| flags & flag != 0;
    // musl takes the lack of both for `RTLD_NOW`.
    if !has(RTLD_LAZY | RTLD_NOW) && !caller.is_for_musl {
        return Err(invalid(
            "invalid mode for dlopen(): it needs RTLD_LAZY or RTLD_NOW",
        ));
    }
    if source.name.is_empty() {
        return Ok(loader::program()?.handle());
    }
    // glibc's own modules, which it asks for with a private flag, are none of the program's choice.
    let chosen = Defaults::chosen(&caller).filter(|_| !has(!KNOWN_FLAGS));
    let Defaults { mut config, mode } = chosen.unwrap_or_else(|| Defaults::inherited(&caller));
    let mode = Mode {
        lazy: mode.lazy || has(RTLD_LAZY),
        global: mode.global || has(RTLD_GLOBAL),
        no_load: mode.no_load || has(RTLD_NOLOAD),
        no_delete: mode.no_delete || has(RTLD_NODELETE),
        deep_bind: mode.deep_bind || has(RTLD_DEEPBIND),
    };
    if config.space != space {
        Arc::make_mut(&mut config).space = space;
    }
    match loader::open(&Request {
        source,
        mode,
        config,
        caller: Some(caller),
        services: &SERVICES,
    }) {
        // glibc gives null and no message for this.
        Err(error) if error.kind() == ErrorKind::NotLoaded => Ok(0),
        opened => opened.map(loader::Handle::into_raw),
    }
}

/// The namespace that an object's own requests go to.
pub fn home(object: &Object) -> Space {
    if object.is_runtime() {
        Space::BASE
    } else {
        object.space()
    }
}

pub unsafe extern "C-unwind" fn open(
    name: *const c_char,
    flags: c_int,
    _: usize,
    id: usize,
) -> usize {
    // Only here: glibc's requests for its own modules carry private flags.
    if flags & !KNOWN_FLAGS != 0 {
        let cause = "invalid mode for dlopen(): it has an unknown flag";
        return report(Err(invalid(cause)), 0);
    }
    // SAFETY: `dlopen`'s contract.
    let name = unsafe { bytes(name) };
    report(
        caller(id).and_then(|caller| open_for(caller.clone(), home(&caller), name, flags)),
        0,
    )
}

pub unsafe extern "C-unwind" fn open_in(
    namespace: c_long,
    name: *const c_char,
    flags: c_int,
    id: usize,
) -> usize {
    // SAFETY: `dlmopen`'s contract.
    let name = unsafe { bytes(name) };
    let open = || match Space(namespace as usize) {
        space if name.is_empty() && space != Space::BASE => {
            Err(invalid("invalid namespace for the main program"))
        }
        // The first library's scope is a new namespace's global scope.
        _ if namespace == LM_ID_NEWLM => {
            open_for(caller(id)?, Space::new(), name, flags | RTLD_GLOBAL)
        }
        space if loader::is_namespace(space)? => open_for(caller(id)?, space, name, flags),
        _ => Err(invalid("invalid target namespace in dlmopen()")),
    };
    report(open(), 0)
}

pub fn look_up(handle: usize, name: &[u8], version: Option<&[u8]>, id: usize) -> Result<usize> {
    let caller = caller(id)?;
    let scope;
    let (place, label) = match handle {
        RTLD_DEFAULT => (Search::Default, &caller),
        RTLD_NEXT => (Search::Next, &caller),
        // In a namespace, the program's handle stands for that namespace's global scope.
        _ if handle == loader::program()?.handle() => (Search::Global(home(&caller)), &caller),
        _ => {
            scope = loader::scope_of(&by_handle(handle)?)?;
            (Search::Handle(&scope), &scope.root)
        }
    };
    let is_global = matches!(place, Search::Default | Search::Global(_));
    if is_global
        && let Some(chosen) = Defaults::chosen(&caller)
        && let Some(&address) = chosen.config.imports.get(name)
    {
        return Ok(address);
    }
    let query = Query {
        is_from_musl: caller.is_for_musl,
        ..Query::new(name, version, Purpose::Lookup)
    };
    let mut is_current = !is_global;
    loop {
        match link::lookup(&caller, &query, place, &SERVICES)? {
            // No handle keeps this library loaded for the caller, so an edge must.
            Some(found)
                if handle == RTLD_DEFAULT
                    && found
                        .provider
                        .as_ref()
                        .is_some_and(|provider| !loader::hold(&caller, provider)) => {}
            Some(found) => {
                return found
                    .address()
                    .ok_or_else(|| label.undefined(name, version));
            }
            None if is_current => return Err(label.undefined(name, version)),
            None => {
                loader::refresh();
                is_current = true;
            }
        }
    }
}

pub unsafe extern "C" fn symbol(handle: usize, name: *const c_char, _: usize, id: usize) -> usize {
    // SAFETY: `dlsym`'s contract.
    report(look_up(handle, unsafe { bytes(name) }, None, id), 0)
}

pub unsafe extern "C" fn versioned_symbol(
    handle: usize,
    name: *const c_char,
    version: *const c_char,
    id: usize,
) -> usize {
    // SAFETY: `dlvsym`'s contract.
    let (name, version) = unsafe { (bytes(name), bytes(version)) };
    report(look_up(handle, name, Some(version), id), 0)
}

pub extern "C-unwind" fn close(handle: usize) -> c_int {
    let id = by_handle(handle).map(|object| object.id);
    report(
        id.and_then(|id| loader::close(id, false, &SERVICES))
            .map(|_| 0),
        -1,
    )
}

pub extern "C" fn error() -> *const c_char {
    tls::take_message()
}

//! Sends loaded code's `dlopen` and `dlsym` through a wrapper that comes before libc's, as overlays
//! and capture tools install. What the wrapper passes on comes back to us by a [route](super::routes).

use super::routes;
use crate::abi::dlfcn::{self, bytes, report};
use crate::elf::{Purpose, Query};
use crate::link::{DIRECTORY, Object, Space};
use crate::runtime::copies;
use crate::{loader, tls};
use core::cell::Cell;
use core::ffi::{c_char, c_int};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A call of loaded code's that a wrapper has in hand.
#[derive(Clone, Copy)]
pub struct Call {
    /// The id of the library that made it.
    pub caller: usize,
    /// `None` for an open.
    pub lookup: Option<Lookup>,
    /// Whether the wrapper has passed it on to us.
    pub came_back: bool,
}

#[derive(Clone, Copy)]
pub struct Lookup {
    pub handle: usize,
    /// What the wrapper was given in its place.
    pub shown_handle: usize,
    pub name: *const c_char,
}

std::thread_local! {
    pub static IN_HAND: Cell<Option<Call>> = const { Cell::new(None) };
}

/// Until the wrapper of `dlsym` has been seen to pass calls on to us, it may pass them to libc, which
/// would crash on one of our handles.
static LOOKUPS_COME_BACK: AtomicBool = AtomicBool::new(false);

/// Runs `work` with `call` as the one in hand. Gives its result, and whether the call came back.
pub fn with_in_hand<R>(call: Option<Call>, work: impl FnOnce() -> R) -> (R, bool) {
    struct Restore(Option<Call>);
    impl Drop for Restore {
        fn drop(&mut self) {
            IN_HAND.set(self.0);
        }
    }
    let _restore = Restore(IN_HAND.replace(call));
    let result = work();
    (result, IN_HAND.get().is_some_and(|call| call.came_back))
}

/// The first definition in the host's global scope, unless that is libc's.
pub fn wrapper_of(name: &[u8]) -> Option<usize> {
    let query = Query::new(name, None, Purpose::Call);
    DIRECTORY.read(|directory| {
        let found = (directory.global(Space::BASE)).find_map(|module| module.find(&query))?;
        let is_wrapper = |it: &Object| !it.is_runtime() && !it.is_mapped() && !it.may_unload();
        found
            .value
            .fixed()
            .filter(|_| found.provider.is_some_and(|it| is_wrapper(it)))
    })
}

/// What `importer`'s thunk for `dlopen` or `dlsym` leads to, if its scope has `found` a wrapper.
pub fn through_wrapper(name: &[u8], importer: &Object, found: Option<usize>) -> Option<*const ()> {
    let function = match name {
        b"dlopen" => open as *const (),
        b"dlsym" => symbol as _,
        _ => return None,
    };
    // A wrapper that went to the system loader would get around these.
    let config = &importer.config;
    let is_confined = config.space != Space::BASE
        || config.library_filter.is_active()
        || config.import_filter.is_active()
        || config.search.only_directories;
    let is_wrapped = !is_confined && copies::is_first() && wrapper_of(name)? == found?;
    is_wrapped.then_some(function)
}

unsafe extern "C-unwind" fn open(name: *const c_char, flags: c_int, _: usize, id: usize) -> usize {
    type Open = unsafe extern "C-unwind" fn(*const c_char, c_int) -> usize;
    let Some(wrapper) = wrapper_of(b"dlopen") else {
        // SAFETY: `dlopen`'s contract.
        return unsafe { dlfcn::open(name, flags, 0, id) };
    };
    let call = Call {
        caller: id,
        lookup: None,
        came_back: false,
    };
    // SAFETY: `dlopen`'s contract.
    let call_wrapper = || unsafe { core::mem::transmute::<usize, Open>(wrapper)(name, flags) };
    let (handle, came_back) = with_in_hand(Some(call), call_wrapper);
    match handle {
        _ if came_back => {}
        0 => {
            // SAFETY: `dlopen`'s contract.
            let name = unsafe { bytes(name) };
            tls::set_message(Some(
                &[name, b": a wrapper of dlopen gave no handle"].concat(),
            ));
        }
        // The caller will close it with us.
        _ => {
            _ = report(
                dlfcn::by_handle(handle).map(|it| loader::hold(&it, true)),
                false,
            )
        }
    }
    handle
}

unsafe extern "C" fn symbol(handle: usize, name: *const c_char, _: usize, id: usize) -> usize {
    type Symbol = unsafe extern "C" fn(usize, *const c_char) -> usize;
    // SAFETY: `dlsym`'s contract.
    let own_answer = || unsafe { dlfcn::symbol(handle, name, 0, id) };
    let (Some(wrapper), Ok(program)) = (wrapper_of(b"dlsym"), loader::program()) else {
        return own_answer();
    };
    let is_safe = LOOKUPS_COME_BACK.load(Relaxed) || !routes::is_our_handle(handle);
    let shown_handle = if is_safe { handle } else { program.handle() };
    let call = Call {
        caller: id,
        lookup: Some(Lookup {
            handle,
            shown_handle,
            name,
        }),
        came_back: false,
    };
    // SAFETY: `dlsym`'s contract.
    let call_wrapper =
        || unsafe { core::mem::transmute::<usize, Symbol>(wrapper)(shown_handle, name) };
    let (found, came_back) = with_in_hand(Some(call), call_wrapper);
    if came_back {
        LOOKUPS_COME_BACK.store(true, Relaxed);
        return found;
    }
    // Either libc has answered, with no knowledge of our libraries, or the wrapper itself has.
    // SAFETY: `dlsym`'s contract.
    let query = Query::new(unsafe { bytes(name) }, None, Purpose::Lookup);
    let definer = loader::object_at(found).and_then(|it| Some(it.find(&query)?.value));
    if found == 0 || definer.is_some_and(|value| value.fixed().is_none_or(|it| it == found)) {
        return own_answer();
    }
    report(Ok(found), 0)
}

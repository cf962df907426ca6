//! What a wrapper gets in place of libc's `dlopen` and its kin.
//!
//! A route leads to us if the call is one that loaded code has made, or if it has one of our handles.
//! Any other goes on to libc as a jump, since libc tells by the return address who is asking.

use super::wrappers::{Call, IN_HAND, with_in_hand, wrapper_of};
use crate::abi::dlfcn::{self, bytes};
use crate::abi::dlinfo;
use crate::arch;
use crate::elf::{Purpose, Query};
use crate::link::{DIRECTORY, Object, Space};
use crate::sync::SetOnce;
use alloc::{sync::Arc, vec::Vec};
use core::ffi::{c_char, c_int, c_void};

const RTLD_NEXT: usize = usize::MAX;

/// Gives the function that is to take a call, given its arguments and its return address.
type Choose = unsafe extern "C" fn(usize, *const c_char, usize, usize) -> usize;

const FUNCTIONS: [(&[u8], Choose); 5] = [
    (b"dlopen", choose_open),
    (b"dlsym", choose_symbol),
    (b"dlvsym", choose_versioned_symbol),
    (b"dlclose", choose_close),
    (b"dlinfo", choose_info),
];

struct Route {
    name: &'static [u8],
    libcs: usize,
    ours: usize,
}

/// They are on the heap, where a search of a wrapper's variables cannot change them.
static ROUTES: SetOnce<Vec<Route>> = SetOnce::new();

/// The first call is made under the loader's lock.
fn all() -> &'static [Route] {
    ROUTES.set_with(|| {
        let route = |&(name, choose): &(&'static [u8], Choose)| {
            let query = Query::new(name, None, Purpose::Call);
            let (program, libcs) = DIRECTORY.read(|directory| {
                let mut libc = directory.global(Space::BASE).filter(|it| it.is_runtime());
                let found = libc.find_map(|part| part.find(&query)?.value.fixed());
                directory.program().cloned().zip(found)
            })?;
            let target = arch::choose_and_jump as *const () as usize;
            let ours = program.thunks.create(target, choose as usize).ok()?;
            Some(Route { name, libcs, ours })
        };
        Some(FUNCTIONS.iter().filter_map(route).collect())
    });
    ROUTES.get().map_or(&[], Vec::as_slice)
}

fn named(name: &[u8]) -> Option<&'static Route> {
    all().iter().find(|route| route.name == name)
}

/// The route that replaces one of libc's functions.
pub fn in_place_of(function: usize) -> Option<usize> {
    let route = all().iter().find(|route| route.libcs == function);
    route.map(|route| route.ours)
}

/// The route for a name that ld.so would bind to libc.
pub fn by_name(name: &[u8]) -> Option<usize> {
    let route = named(name).filter(|_| wrapper_of(name).is_none());
    route.map(|route| route.ours)
}

pub fn is_our_handle(handle: usize) -> bool {
    DIRECTORY.read(|directory| directory.by_handle(handle).is_some_and(|it| it.is_mapped()))
}

/// `ours` if `is_ours`, and otherwise libc's function of this name.
fn either(is_ours: bool, ours: *const (), name: &[u8]) -> usize {
    match named(name) {
        Some(route) if !is_ours => route.libcs,
        _ => ours as usize,
    }
}

/// Notes that the call in hand has come back, and serves it. Calls that are made meanwhile, as by
/// constructors, are new ones.
fn serve<R>(work: impl FnOnce(Option<Call>) -> R) -> R {
    let call = IN_HAND.get();
    IN_HAND.set(call.map(|call| Call {
        came_back: true,
        ..call
    }));
    with_in_hand(None, || work(call)).0
}

extern "C" fn choose_open(_: usize, _: *const c_char, _: usize, _: usize) -> usize {
    unsafe extern "C-unwind" fn open(name: *const c_char, flags: c_int) -> usize {
        // SAFETY: `dlopen`'s contract.
        serve(|call| unsafe { dlfcn::open(name, flags, 0, call.map_or(0, |it| it.caller)) })
    }
    let is_in_hand = IN_HAND.get().is_some_and(|call| call.lookup.is_none());
    either(is_in_hand, open as _, b"dlopen")
}

/// Whether a lookup is the one that the wrapper was given.
///
/// # Safety
/// `name` must be a C string.
unsafe fn is_in_hand(handle: usize, name: *const c_char) -> bool {
    let lookup = IN_HAND.get().and_then(|call| call.lookup);
    // SAFETY: the caller's promise, and that of the call in hand.
    lookup.is_some_and(|it| it.shown_handle == handle && unsafe { bytes(it.name) == bytes(name) })
}

/// Whether a lookup from the code at `caller` would give one of the functions that have a route.
fn would_find_libcs(handle: usize, name: &[u8], caller: usize) -> bool {
    let query = Query::new(name, None, Purpose::Call);
    let is_other = |module: &&Arc<Object>| !module.image.range().contains(&caller);
    named(name).is_some()
        && DIRECTORY.read(|directory| {
            let mut later = directory.global(Space::BASE).skip_while(is_other).skip(1);
            let provider = match handle {
                RTLD_NEXT => later.find(|module| module.find(&query).is_some()),
                _ => directory.by_handle(handle),
            };
            provider.is_some_and(|provider| provider.is_runtime())
        })
}

unsafe extern "C" fn give_route(_handle: usize, name: *const c_char) -> usize {
    // SAFETY: `dlsym`'s contract.
    named(unsafe { bytes(name) }).map_or(0, |route| route.ours)
}

unsafe extern "C" fn choose_symbol(
    handle: usize,
    name: *const c_char,
    _: usize,
    by: usize,
) -> usize {
    unsafe extern "C" fn passed_on(handle: usize, name: *const c_char) -> usize {
        serve(|call| {
            let handle = call.and_then(|it| it.lookup).map_or(handle, |it| it.handle);
            // SAFETY: `dlsym`'s contract.
            unsafe { dlfcn::symbol(handle, name, 0, call.map_or(0, |it| it.caller)) }
        })
    }
    unsafe extern "C" fn own(handle: usize, name: *const c_char) -> usize {
        // SAFETY: `dlsym`'s contract.
        unsafe { dlfcn::symbol(handle, name, 0, 0) }
    }
    // SAFETY: `dlsym`'s contract.
    if unsafe { is_in_hand(handle, name) } {
        passed_on as *const () as usize
    // SAFETY: as above.
    } else if would_find_libcs(handle, unsafe { bytes(name) }, by) {
        give_route as *const () as usize
    } else {
        either(is_our_handle(handle), own as _, b"dlsym")
    }
}

unsafe extern "C" fn choose_versioned_symbol(
    handle: usize,
    name: *const c_char,
    _version: usize,
    by: usize,
) -> usize {
    unsafe extern "C" fn own(handle: usize, name: *const c_char, version: *const c_char) -> usize {
        // SAFETY: `dlvsym`'s contract.
        unsafe { dlfcn::versioned_symbol(handle, name, version, 0) }
    }
    // SAFETY: `dlvsym`'s contract.
    if would_find_libcs(handle, unsafe { bytes(name) }, by) {
        return give_route as *const () as usize;
    }
    either(is_our_handle(handle), own as _, b"dlvsym")
}

extern "C" fn choose_close(handle: usize, _: *const c_char, _: usize, _: usize) -> usize {
    // We count the handle of a host's module too, if we have just given it out.
    let is_ours = is_our_handle(handle) || IN_HAND.get().is_some_and(|call| call.came_back);
    either(is_ours, dlfcn::close as _, b"dlclose")
}

extern "C" fn choose_info(handle: usize, _: *const c_char, _: usize, _: usize) -> usize {
    unsafe extern "C" fn own(handle: usize, request: c_int, result: *mut c_void) -> c_int {
        // SAFETY: `dlinfo`'s contract.
        unsafe { dlinfo::info(handle, request, result, 0) }
    }
    either(is_our_handle(handle), own as _, b"dlinfo")
}

//! Asks whichever loader has loaded this copy of sograft: ld.so, or an outer copy.

use super::system::{self, unknown_layout};
use super::{Lease, siblings};
use crate::elf::{Purpose, Query, Symbols};
use crate::error::Result;
use crate::host::outer::{LentModule, Libc, List, Outer, StampWords, Visitor};
use crate::host::{AddressInfo, FoundObject, Identity, Module, PhdrInfo, Stamp};
use alloc::vec::Vec;
use core::ffi::{CStr, c_int};

// It is `outer::OUTER_SYMBOL`, which assembly cannot take from a constant.
weak_import!(static OUTER: Option<&'static Outer> = "sograft_outer_copy_1", as "outer");

/// The copy of sograft that has loaded this one.
#[inline]
pub fn outer() -> Option<&'static Outer> {
    OUTER
}

/// An address in our own module.
pub fn own_address() -> usize {
    &raw const OUTER as usize
}

#[inline]
pub fn libc() -> Libc {
    outer().map_or(system::LIBC, |outer| (outer.libc)())
}

/// Whether libc is that of a static program, which an outer copy lends to this one.
#[inline]
pub fn borrows_libc() -> bool {
    libc() != system::LIBC
}

/// That libc's definition.
pub fn find_in_borrowed_libc(query: &Query<'_>) -> Option<usize> {
    let [name, version] = [query.name, query.version.unwrap_or_default()].map(List::of);
    // SAFETY: the slices outlast the call.
    let found = unsafe { (outer()?.find_in_libc)(name, version, query.purpose == Purpose::Lookup) };
    (found != 0).then_some(found)
}

/// Notes where libc keeps what we read. `parts` are libc's modules, each with its own symbols.
pub fn learn<'a>(parts: impl Iterator<Item = (Identity, &'a Symbols)> + Clone) {
    if outer().is_none() {
        system::learn(parts);
    }
}

/// The start of the list of all copies. `own` is our record, for when there is no list yet.
pub fn first_copy(modules: &[Module<'_>], own: usize) -> usize {
    outer().map_or_else(
        || siblings::first_copy(modules, own),
        |outer| (outer.first_copy)(),
    )
}

fn outer_stamp(outer: &Outer, may_wait: bool) -> Option<Stamp> {
    let mut words = StampWords::default();
    (outer.stamp)(own_address(), may_wait, &mut words).then_some(Stamp {
        adds: words.adds,
        removals: words.removals,
        global_length: words.global_length,
    })
}

/// A signal handler may ask. `None` if this ld.so's layout is unknown.
pub fn stamp_without_waiting() -> Option<Stamp> {
    outer().map_or_else(system::stamp_without_waiting, |it| outer_stamp(it, false))
}

pub fn stamp() -> Stamp {
    outer()
        .and_then(|outer| outer_stamp(outer, true))
        .unwrap_or_else(system::stamp)
}

/// Calls `scan` with the modules in load order, while they all stay loaded.
pub fn modules(scan: &mut dyn FnMut(&[Module<'_>])) {
    let Some(outer) = outer() else {
        return system::modules(scan);
    };
    let mut visit = |lent: &List<LentModule>| {
        // SAFETY: the outer copy keeps the list and its modules during this call.
        let all = unsafe { lent.items().iter().map(|lent| borrow(lent)) };
        scan(&all.collect::<Vec<_>>());
        0
    };
    (outer.modules)(own_address(), Visitor::new(&mut visit));
}

/// # Safety
/// The module must stay loaded for as long as `lent` is borrowed.
unsafe fn borrow(lent: &LentModule) -> Module<'_> {
    // SAFETY: the caller's promise.
    let mut module = unsafe { Module::new(&lent.info) };
    module.identity.link_map = lent.handle;
    module.identity.may_unload = lent.may_unload;
    module.tls_offset = (lent.tls_offset != 0).then_some(lent.tls_offset);
    module.names = (!lent.aliases.is_null()).then(|| {
        // SAFETY: it is a C string that lasts as long as the module.
        let aliases = unsafe { CStr::from_ptr(lent.aliases) }.to_bytes();
        aliases.split(|&byte| byte == b' ').collect()
    });
    module
}

/// The link maps in the host's global scope, in order, or `None` if that cannot be told.
pub fn global_scope() -> Option<Vec<usize>> {
    let Some(outer) = outer() else {
        return system::global_scope();
    };
    let mut handles = Vec::new();
    let mut visit = |&handle: &usize| {
        handles.push(handle);
        0
    };
    (outer.global_scope)(own_address(), Visitor::new(&mut visit));
    Some(handles)
}

/// Offers `visit` each module that no copy of sograft has loaded, until it gives a non-zero result.
pub fn iterate(mut visit: &mut dyn FnMut(&PhdrInfo) -> c_int) -> c_int {
    match outer() {
        Some(outer) => (outer.iterate)(Visitor::new(&mut visit)),
        None => system::iterate(visit),
    }
}

/// Which of those holds `address`. It takes no lock. The outer `None` means that it cannot say.
pub fn find_object(address: usize) -> Option<Option<FoundObject>> {
    let Some(outer) = outer() else {
        return system::find_object(address);
    };
    let mut found = FoundObject::default();
    Some((outer.find_object)(address, &mut found).then_some(found))
}

/// The loader's own `dladdr1`, for an address that may lie in a module that we have yet to see.
pub fn describe_address(address: usize, which: c_int) -> Option<(AddressInfo, usize)> {
    let Some(outer) = outer() else {
        return system::describe_address(address, which);
    };
    let (mut info, mut extra) = Default::default();
    // SAFETY: both places are writable.
    let is_found = unsafe { (outer.dladdr1)(address, &mut info, &mut extra, which) != 0 };
    is_found.then_some((info, extra))
}

/// The calling thread's address of a variable in one of the host's modules. One that may be
/// unloaded needs its lease.
pub fn tls_address(module: Identity, offset: usize, lease: Option<&Lease>) -> Option<usize> {
    // SAFETY: the loader gave out the id, and the module stays.
    (module.tls_module != 0 && module.stays(lease))
        .then(|| unsafe { tls_address_by_id(module.tls_module, offset) })
}

/// # Safety
/// `module` must be the TLS id of a module that stays loaded.
pub unsafe fn tls_address_by_id(module: usize, offset: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        match outer() {
            Some(outer) => (outer.tls_address)(module, offset),
            None => system::tls_address_by_id(module, offset),
        }
    }
}

/// Has the outer copy write `block` at `offset` from the thread pointer, in every present and future
/// thread. `None` if there is no such copy.
///
/// # Safety
/// That must be a part of our own TLS, which no code uses yet.
pub unsafe fn fill_tls_through_outer(offset: usize, block: &[u8]) -> Option<Result<()>> {
    // SAFETY: the caller's promise.
    let is_done = unsafe { (outer()?.fill_tls)(offset, List::of(block)) };
    Some(is_done.then_some(()).ok_or_else(unknown_layout))
}

/// Gives `visit` each thread's thread pointer.
pub fn for_each_thread(visit: &mut dyn FnMut(usize)) -> Result<()> {
    let Some(outer) = outer() else {
        return system::for_each_thread(visit);
    };
    let mut visit = |&pointer: &usize| {
        visit(pointer);
        0
    };
    let is_done = (outer.for_each_thread)(Visitor::new(&mut visit));
    is_done.then_some(()).ok_or_else(unknown_layout)
}

/// The `r_debug_extended` that debuggers read, given the program's `DT_DEBUG`.
pub fn debugger_record(dt_debug: usize) -> Option<usize> {
    match outer() {
        Some(outer) => Some((outer.debugger_record)()),
        None => system::debugger_record(dt_debug),
    }
}

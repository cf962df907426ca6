//! Serves the copies of sograft that our libraries hold, as ld.so and libc serve this one.

#[cfg_attr(
    not(all(feature = "bridge", target_feature = "crt-static")),
    path = "no_stand_ins.rs"
)]
mod stand_ins;
#[cfg(all(feature = "bridge", target_feature = "crt-static"))]
mod table_image;

use super::{SERVICES, dladdr, dlfcn};
use crate::arch::FIRST_MODULE;
use crate::host::outer::{LentModule, Libc, List, Outer, StampWords, Visitor};
use crate::host::{self, FoundObject, Module, PhdrInfo};
use crate::link::{DIRECTORY, Directory, Id, Object, Space, Visit};
use crate::runtime::{copies, listing};
use crate::{loader, tls};
use alloc::{sync::Arc, vec::Vec};
use core::ffi::c_int;
use core::ptr::null;

pub static TABLE: Outer = Outer {
    libc,
    first_copy,
    stamp,
    modules,
    global_scope,
    lease,
    release,
    iterate,
    find_object,
    dladdr1: dladdr::address_with_extra,
    tls_address,
    fill_tls,
    for_each_thread,
    debugger_record,
    find_in_libc: stand_ins::find,
    depth,
};

/// Every copy numbers its own TLS modules from [`FIRST_MODULE`] on. So an inner copy is given other
/// numbers for ours: a range of this size for each depth, above ld.so's. A process cannot have
/// enough mappings to fill one.
const TLS_IDS_PER_COPY: usize = 1 << 16;

extern "C" fn libc() -> Libc {
    host::libc()
}

extern "C" fn first_copy() -> usize {
    copies::first_address()
}

extern "C" fn depth() -> usize {
    1 + host::outer().map_or(0, |outer| (outer.depth)())
}

/// The namespace that the inner copy sees.
fn space_of(directory: &Directory, inner: usize) -> Space {
    (directory.by_address(inner)).map_or(Space::BASE, |object| dlfcn::home(object))
}

extern "C" fn stamp(inner: usize, may_wait: bool, result: &mut StampWords) -> bool {
    let Some(stamp) = host::stamp_without_waiting().or_else(|| may_wait.then(host::stamp)) else {
        return false;
    };
    *result = stamp.into();
    DIRECTORY.read(|directory| {
        result.adds += directory.changes.0;
        result.removals += directory.changes.1;
        result.global_length += directory.global(space_of(directory, inner)).count();
    });
    true
}

extern "C-unwind" fn modules(inner: usize, mut visitor: Visitor<'_, List<LentModule>>) {
    // The inner copy leaves the host's imports to this one, and an unwinder may be new.
    let _ = loader::hook_host(&SERVICES);
    host::modules(&mut |system| {
        let (mut lent, mut ours) = (Vec::new(), Vec::new());
        DIRECTORY.read(|directory| {
            let space = space_of(directory, inner);
            lent.extend(
                system
                    .iter()
                    .filter_map(|it| lend_hosts(it, directory, space)),
            );
            let first = directory.mapped_after(Id(0));
            let all = core::iter::successors(first, |it| directory.mapped_after(it.id));
            let visible = all.filter(|it| it.space() == space || it.is_runtime());
            ours.extend(visible.map(Visit::new));
        });
        lent.extend(ours.iter().map(|object| lend_own(object)));
        lent.extend(stand_ins::modules());
        visitor.visit(&List::of(&lent));
    });
}

fn lend_hosts(module: &Module<'_>, directory: &Directory, space: Space) -> Option<LentModule> {
    let identity = module.identity;
    let headers = module.headers.as_ptr();
    let known = (directory.by_handle(identity.link_map()))
        .or_else(|| directory.by_address(headers as usize));
    let is_visible =
        !space.is_isolated() || known.is_some_and(|it| it.is_runtime() || it.is_program());
    is_visible.then(|| LentModule {
        info: PhdrInfo {
            bias: identity.bias(),
            path: module.path.as_ptr(),
            headers,
            header_count: module.headers.len() as u16,
            adds: 0,
            subs: 0,
            tls_module: identity.tls_module(),
            tls_data: 0,
        },
        handle: known.map_or(identity.link_map(), |it| it.handle()),
        tls_offset: module.tls_offset.unwrap_or(0),
        aliases: null(),
        may_unload: identity.may_unload(),
    })
}

fn lend_own(object: &Object) -> LentModule {
    let slot = object.tls_module().checked_sub(FIRST_MODULE);
    LentModule {
        info: PhdrInfo {
            path: object.path.as_ptr(),
            tls_module: slot.map_or(0, |slot| depth() * TLS_IDS_PER_COPY + slot),
            ..listing::describe(object)
        },
        handle: object.handle(),
        tls_offset: object.fixed_tls_offset().unwrap_or(0),
        aliases: null(),
        may_unload: true,
    }
}

extern "C-unwind" fn global_scope(inner: usize, mut visitor: Visitor<'_, usize>) {
    // The directory may be behind the stamp that the inner copy has taken.
    let systems = host::global_scope();
    let handles: Vec<_> = DIRECTORY.read(|directory| {
        let space = space_of(directory, inner);
        let handle = |object: &Arc<Object>| match object.is_bridge() {
            true => stand_ins::handle(object.name()),
            false => Some(object.handle()),
        };
        let first = systems.filter(|_| !space.is_isolated());
        let mut handles =
            first.unwrap_or_else(|| Vec::from_iter(directory.program().and_then(handle)));
        for handle in directory.global(space).filter_map(handle) {
            if !handles.contains(&handle) {
                handles.push(handle);
            }
        }
        handles
    });
    handles.iter().for_each(|handle| _ = visitor.visit(handle));
}

extern "C-unwind" fn lease(inner: usize, handle: usize, bias: usize) -> usize {
    let object = dlfcn::by_handle(handle).ok();
    let object = object.filter(|object| object.image.bias == bias);
    // The inner copy is running, perhaps on a thread that its own constructor waits for.
    let hold = |it: &Object| loader::hold(it, !it.image.range().contains(&inner));
    object.filter(|it| hold(it)).map_or(0, |it| it.id.0)
}

extern "C-unwind" fn release(lease: usize) {
    // It fails only inside a callback of an open, and the library then stays.
    let _ = loader::close(Id(lease), false, &SERVICES);
}

extern "C-unwind" fn iterate(mut visitor: Visitor<'_, PhdrInfo>) -> c_int {
    host::iterate(&mut |info| visitor.visit(info))
}

extern "C" fn find_object(address: usize, result: &mut FoundObject) -> bool {
    let found = host::find_object(address).flatten();
    found.map(|found| *result = found).is_some()
}

unsafe extern "C" fn tls_address(module: usize, offset: usize) -> usize {
    let own = module.checked_sub(depth() * TLS_IDS_PER_COPY);
    // SAFETY: the caller keeps the module loaded.
    unsafe { tls::address(own.map_or(module, |slot| FIRST_MODULE + slot), offset) }
}

unsafe extern "C-unwind" fn fill_tls(offset: usize, block: List<u8>) -> bool {
    // SAFETY: the inner copy's TLS lies in our arena, and it vouches for this part.
    loader::exclusively(|| unsafe { tls::fill_static(offset, block.items()) }).is_ok()
}

extern "C-unwind" fn for_each_thread(mut visitor: Visitor<'_, usize>) -> bool {
    host::for_each_thread(&mut |pointer| _ = visitor.visit(&pointer)).is_ok()
}

extern "C" fn debugger_record() -> usize {
    let dt_debug = DIRECTORY.read(|directory| directory.program().map(|it| it.dynamic.debug));
    dt_debug.and_then(host::debugger_record).unwrap_or(0)
}

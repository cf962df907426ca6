//! The modules that ld.so has loaded.

use super::counters;
use super::internals::{INTERNALS, field_offset};
use super::link_maps::{Listed, count_initial};
use super::locks::{self, LoaderLock};
use crate::arch;
use crate::host::{AddressInfo, FoundObject, Module, PhdrInfo};
use crate::sync::SetOnce;
use alloc::vec::Vec;
use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::SeqCst;

type Visitor<'a> = &'a mut dyn FnMut(&PhdrInfo) -> c_int;

type Forward = extern "C-unwind" fn(&PhdrInfo, usize, &mut Visitor<'_>) -> c_int;
type Iterate = unsafe extern "C-unwind" fn(Forward, *mut c_void) -> c_int;

#[allow(improper_ctypes, reason = "libc only passes the data on")]
unsafe extern "C-unwind" {
    fn dl_iterate_phdr(callback: Forward, data: *mut c_void) -> c_int;
}

/// Any copy of sograft may have replaced our module's import. None replaces a variable.
static LINKED_ITERATE: Iterate = dl_iterate_phdr;

unsafe extern "C" {
    fn __tls_get_addr(index: &[usize; 2]) -> usize;
}

/// A module that the program started with. `tls_data` holds an offset from the thread pointer.
struct Initial(PhdrInfo);

// SAFETY: it points only to what ld.so never changes or frees.
unsafe impl Send for Initial {}
// SAFETY: as above.
unsafe impl Sync for Initial {}

static INITIAL: SetOnce<Vec<Initial>> = SetOnce::new();

/// Offers `visit` each module until it gives a non-zero result, under ld.so's lock on its list.
pub(super) fn walk(mut visit: Visitor<'_>) -> c_int {
    extern "C-unwind" fn forward(info: &PhdrInfo, _size: usize, visit: &mut Visitor<'_>) -> c_int {
        visit(info)
    }
    // SAFETY: that is the function's type, and the data is what `forward` takes.
    unsafe {
        // In a program at a fixed address, the variable may lead to that import all the same.
        let iterate = match INTERNALS.get().and_then(|internals| internals.iterate) {
            Some(libcs) => core::mem::transmute::<usize, Iterate>(libcs),
            None => (&raw const LINKED_ITERATE).read_volatile(),
        };
        iterate(forward, (&raw mut visit).cast())
    }
}

/// The modules that the program started with, if ld.so has no others. It takes no lock.
fn only_initial() -> Option<(&'static [Initial], counters::Counts)> {
    let (initial, counts) = (INITIAL.get()?, counters::counts()?);
    (counts.loaded == initial.len() as u64).then_some((initial, counts))
}

/// Offers `visit` each module until it gives a non-zero result. Only a module that may be unloaded
/// needs ld.so's lock.
pub fn iterate(visit: Visitor<'_>) -> c_int {
    if let Some((initial, counts)) = only_initial() {
        return visit_initial(initial, counts, visit);
    }
    let was_locked = locks::holds_list_lock();
    let lock = counters::list_lock().map(LoaderLock::for_walk);
    if let (Some(None), Some(initial), Some(counts)) = (&lock, INITIAL.get(), counters::counts()) {
        return visit_initial(initial, counts, visit);
    }
    // A signal may have come between ld.so's unmapping a module and taking it off the list.
    let is_gone =
        |info: &PhdrInfo| was_locked && crate::os::pages::peek(info.headers as usize).is_none();
    walk(&mut |info| if is_gone(info) { 0 } else { visit(info) })
}

fn visit_initial(initial: &[Initial], counts: counters::Counts, visit: Visitor<'_>) -> c_int {
    let mut statuses = initial.iter().map(|Initial(info)| {
        visit(&PhdrInfo {
            adds: counts.adds,
            subs: counts.adds - counts.loaded,
            tls_data: match info.tls_module {
                0 => 0,
                _ => arch::thread_pointer().wrapping_add(info.tls_data),
            },
            ..*info
        })
    });
    statuses.find(|&status| status != 0).unwrap_or(0)
}

/// Calls `scan` with the modules in load order, while ld.so keeps them all loaded.
pub fn modules(scan: &mut dyn FnMut(&[Module<'_>])) {
    // The lock is recursive, and a first callback is the only way to hold it.
    walk(&mut |_| {
        let was_scanning = locks::IS_SCANNING.swap(true, SeqCst);
        let mut infos = Vec::with_capacity(8);
        walk(&mut |info| {
            infos.push(*info);
            0
        });
        // SAFETY: ld.so holds the lock of its list.
        let list = unsafe { Listed::all() };
        // In a namespace that was opened later, the list is not that of the modules.
        let is_first = list.clone().next().map(|map| map.head().bias) == Some(infos[0].bias);
        let mut list = list.take_while(|_| is_first);
        INITIAL.set_with(|| {
            let initial = &infos[..count_initial(list.clone())];
            is_first.then(|| initial.iter().map(Initial::new).collect())
        });
        let initial = INITIAL.get().map_or(&[][..], Vec::as_slice);
        let describe = |(position, info)| describe(info, list.next(), initial.get(position));
        let modules: Vec<_> = infos.iter().enumerate().map(describe).collect();
        scan(&modules);
        drop(modules);
        drop(infos);
        locks::IS_SCANNING.store(was_scanning, SeqCst);
        1
    });
}

impl Initial {
    fn new(info: &PhdrInfo) -> Self {
        let tls_data = match info.tls_module {
            0 => 0,
            // SAFETY: the module never unloads.
            id => unsafe { tls_address_by_id(id, 0) }.wrapping_sub(arch::thread_pointer()),
        };
        Self(PhdrInfo { tls_data, ..*info })
    }
}

fn describe<'a>(
    info: &'a PhdrInfo,
    map: Option<Listed<'a>>,
    initial: Option<&Initial>,
) -> Module<'a> {
    let map = map.filter(|map| map.head().bias == info.bias);
    // SAFETY: `info` lives no longer than the walk that gave it.
    let mut module = unsafe { Module::new(info) };
    module.identity.link_map = map.map_or(0, Listed::address);
    module.identity.may_unload = initial.is_none();
    module.names = map.and_then(Listed::names).map(Iterator::collect);
    module.tls_offset = match initial {
        // The ABI puts the blocks of the program and of what came with it in static TLS.
        Some(Initial(info)) => (info.tls_module != 0).then_some(info.tls_data),
        None => map.and_then(static_tls_offset),
    };
    module
}

/// Where ld.so has put the TLS block of a module that came later, if that is the same in every
/// thread. Before glibc 2.34 that cannot be told.
fn static_tls_offset(map: Listed<'_>) -> Option<usize> {
    let field = field_offset(|internals| internals.tls_offset, 8)?;
    // SAFETY: the descriptor says that a link map has this field.
    let offset = unsafe { ((map.address() + field) as *const isize).read() };
    // Small and negative values stand for "none yet" and "dynamic for good".
    (offset > 0).then(|| if arch::TLS_GAP.is_some() { offset } else { -offset } as usize)
}

/// The link maps in the host's global scope, in order, or `None` if that cannot be told.
pub fn global_scope() -> Option<Vec<usize>> {
    loop {
        let (array, length) = counters::global_list()?;
        // SAFETY: the array has `length` entries. Should another thread replace it meanwhile,
        // the copy is thrown away.
        let maps = (0..length)
            .map(|index| unsafe { array.add(index).read_volatile() })
            .collect();
        if counters::global_list() == Some((array, length)) {
            return Some(maps);
        }
    }
}

/// Asks ld.so which module holds `address`, without a lock. The outer `None` means it cannot say.
pub fn find_object(address: usize) -> Option<Option<FoundObject>> {
    type FindObject = unsafe extern "C" fn(usize, *mut [usize; 16]) -> c_int;
    let (function, mut words) = (INTERNALS.get()?.find_object?, [0; 16]);
    // SAFETY: that is the function's type, and the buffer is larger than its result.
    let status =
        unsafe { core::mem::transmute::<usize, FindObject>(function)(address, &mut words) };
    let [flags, start, end, link_map, eh_frame_header, ..] = words;
    Some((status == 0).then_some(FoundObject {
        flags: flags as u64,
        start,
        end,
        link_map,
        eh_frame_header,
    }))
}

/// libc's own `dladdr1`, for an address that may lie in a module that we have yet to see.
pub fn describe_address(address: usize, which: c_int) -> Option<(AddressInfo, usize)> {
    type Describe = unsafe extern "C" fn(usize, &mut AddressInfo, &mut usize, c_int) -> c_int;
    // It takes a lock, so first try the ways to tell without one that there is nothing.
    if only_initial().is_some() || matches!(find_object(address), Some(None)) {
        return None;
    }
    let (mut info, mut extra) = Default::default();
    // SAFETY: that is the function's type.
    let is_found = unsafe {
        let function = core::mem::transmute::<usize, Describe>(INTERNALS.get()?.dladdr1?);
        function(address, &mut info, &mut extra, which) != 0
    };
    is_found.then_some((info, extra))
}

/// # Safety
/// `module` must be the TLS id of a module that stays loaded.
pub unsafe fn tls_address_by_id(module: usize, offset: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { __tls_get_addr(&[module, offset.wrapping_sub(arch::TLS_BIAS)]) }
}

//! An ordinary program, started by glibc's ld.so.
//!
//! glibc's private names are found through our own lookup, so the program links against none.

use super::glibc::{Link, ThreadLists, unknown_layout};
use super::{FoundObject, LinkMap, Module, PhdrInfo, Stamp};
use crate::arch;
use crate::error::Result;
use crate::sync::SetOnce;
use alloc::vec::Vec;
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

type Visitor<'a> = &'a mut dyn FnMut(&PhdrInfo) -> c_int;

#[allow(improper_ctypes, reason = "libc only passes the data on")]
unsafe extern "C-unwind" {
    fn dl_iterate_phdr(
        callback: extern "C-unwind" fn(&PhdrInfo, usize, &mut Visitor<'_>) -> c_int,
        data: *mut core::ffi::c_void,
    ) -> c_int;
}

unsafe extern "C" {
    fn __tls_get_addr(index: &[usize; 2]) -> usize;
    /// The version, the first link map, two words for debuggers, then ld.so's own bias.
    static _r_debug: [usize; 5];
}

type FindObject = unsafe extern "C" fn(usize, *mut [usize; 16]) -> c_int;

/// Addresses in libc and ld.so. Older releases lack some.
struct Internals {
    rtld_global: Option<usize>,
    find_object: Option<usize>,
    /// libthread_db's descriptors of fields: bits, count and offset, as three `u32`s.
    stack_used: Option<usize>,
    stack_user: Option<usize>,
    thread_link: Option<usize>,
    tls_offset: Option<usize>,
}

static INTERNALS: SetOnce<Internals> = SetOnce::new();

/// Notes where libc keeps what we read. `find` looks a name up in libc and ld.so.
pub fn learn(find: &dyn Fn(&[u8]) -> Option<usize>) {
    INTERNALS.set_with(|| {
        Some(Internals {
            rtld_global: find(b"_rtld_global"),
            find_object: find(b"_dl_find_object"),
            stack_used: find(b"_thread_db_rtld_global__dl_stack_used"),
            stack_user: find(b"_thread_db_rtld_global__dl_stack_user"),
            thread_link: find(b"_thread_db_pthread_list"),
            tls_offset: find(b"_thread_db_link_map_l_tls_offset"),
        })
    });
}

/// The offset in a descriptor, if the field has the expected size.
fn field_offset(descriptor: Option<usize>, bytes: u32) -> Option<usize> {
    // SAFETY: the address is that of a descriptor in libc's constant data.
    let [bits, _, offset] = unsafe { *(descriptor? as *const [u32; 3]) };
    (bits == bytes * 8).then_some(offset as usize)
}

/// Offers `visit` each of the system's modules until it gives a non-zero result.
pub fn iterate(mut visit: Visitor<'_>) -> c_int {
    extern "C-unwind" fn forward(info: &PhdrInfo, _size: usize, visit: &mut Visitor<'_>) -> c_int {
        visit(info)
    }
    // SAFETY: the data is what `forward` takes.
    unsafe { dl_iterate_phdr(forward, (&raw mut visit).cast()) }
}

/// The first link map in ld.so's list, which is the program's.
fn first_link_map() -> usize {
    // SAFETY: ld.so sets it before any of our code runs.
    unsafe { _r_debug[1] }
}

/// # Safety
/// `link_map` must be one of ld.so's, and stay loaded.
unsafe fn was_asked_for_by_path(link_map: usize) -> bool {
    // After the public head come the map's own address, its namespace and its list of names.
    let private = (link_map + size_of::<LinkMap>()) as *const [usize; 3];
    // SAFETY: the first two words prove the layout before the third is trusted.
    unsafe {
        let [own, namespace, names] = private.read();
        (own, namespace) == (link_map, 0)
            && names != 0
            && core::ffi::CStr::from_ptr(*(names as *const *const _))
                .to_bytes()
                .contains(&b'/')
    }
}

/// Visits the modules in load order, while ld.so keeps them loaded.
pub fn modules(visit: &mut dyn FnMut(Module<'_>)) {
    let (mut link_map, mut may_unload) = (first_link_map(), false);
    iterate(&mut |info| {
        // SAFETY: ld.so holds the lock of its list.
        let own =
            unsafe { (link_map as *const LinkMap).as_ref() }.filter(|map| map.bias == info.bias);
        // SAFETY: as above.
        let mut module = unsafe { info.module(own.map_or(0, |_| link_map), may_unload) };
        // SAFETY: as above.
        module.is_by_path = own.is_some() && unsafe { was_asked_for_by_path(link_map) };
        // Whatever precedes ld.so in the list was loaded with the program. Its path tells nothing:
        // it is whatever the program was started through.
        // SAFETY: ld.so sets it before any of our code runs.
        may_unload |= info.bias == unsafe { _r_debug[4] };
        visit(module);
        link_map = own.map_or(0, |map| map.next.load(Relaxed));
        0
    });
}

/// The array and the length of ld.so's global scope.
fn global_list() -> Option<(*const usize, usize)> {
    // It starts with the first namespace: its link maps, their count, and its search list.
    let namespace = INTERNALS.get()?.rtld_global? as *const usize;
    // SAFETY: the first word proves the layout before the others are trusted.
    unsafe {
        let list = namespace.add(2).read() as *const usize;
        (namespace.read() == first_link_map() && !list.is_null()).then(|| {
            // ld.so stores a longer array before the longer length.
            let length = list.add(1).cast::<u32>().read_volatile();
            core::sync::atomic::fence(core::sync::atomic::Ordering::Acquire);
            (list.read_volatile() as *const usize, length as usize)
        })
    }
}

/// The link maps in the host's global scope, in order, or `None` if that cannot be told.
pub fn global_scope() -> Option<Vec<usize>> {
    loop {
        let (array, length) = global_list()?;
        // SAFETY: the array has `length` entries. Should another thread replace it meanwhile,
        // the copy is thrown away.
        let maps = (0..length)
            .map(|index| unsafe { array.add(index).read_volatile() })
            .collect();
        if global_list() == Some((array, length)) {
            return Some(maps);
        }
    }
}

pub fn stamp() -> Stamp {
    let mut stamp = [0, 0, global_list().map_or(0, |(_, length)| length as u64)];
    iterate(&mut |info| {
        (stamp[0], stamp[1]) = (info.adds, info.subs);
        1
    });
    stamp
}

/// The `r_debug_extended` that debuggers read, given the program's `DT_DEBUG`.
pub fn debugger_record(dt_debug: usize) -> Option<usize> {
    super::glibc::has_extended_debug_record().then_some(dt_debug)
}

/// Asks ld.so which module holds `address`, without a lock. The outer `None` means it cannot say.
pub fn find_object(address: usize) -> Option<Option<FoundObject>> {
    let mut words = [0; 16];
    // SAFETY: that is the function's type, and the buffer is larger than its result.
    let status = unsafe {
        core::mem::transmute::<usize, FindObject>(INTERNALS.get()?.find_object?)(
            address, &mut words,
        )
    };
    let [flags, start, end, link_map, eh_frame_header, ..] = words;
    Some((status == 0).then_some(FoundObject {
        flags: flags as u64,
        start,
        end,
        link_map,
        eh_frame_header,
    }))
}

/// The offset from the thread pointer of the TLS block of a module that the host opened later, if
/// that is the same in every thread. Before glibc 2.34 that cannot be told.
pub fn static_tls_offset(link_map: usize) -> Option<usize> {
    let field = field_offset(INTERNALS.get()?.tls_offset, 8).filter(|_| link_map != 0)?;
    // SAFETY: the descriptor says that a link map has this field.
    let offset = unsafe { ((link_map + field) as *const isize).read() };
    // Small and negative values stand for "none yet" and "dynamic for good".
    (offset > 0).then(|| if arch::TLS_GAP.is_some() { offset } else { -offset } as usize)
}

/// The calling thread's address of a variable in one of the system's modules.
pub fn tls_address(module: usize, offset: usize) -> usize {
    // SAFETY: the id is one that ld.so gave out.
    unsafe { __tls_get_addr(&[module, offset]) }
}

/// Gives `visit` each thread's thread pointer.
pub fn for_each_thread(visit: &mut dyn FnMut(usize)) -> Result<()> {
    match thread_lists() {
        // SAFETY: `thread_lists` has checked the layout.
        Some(lists) => unsafe { lists.walk(visit) },
        None if crate::os::thread::is_alone() => {
            visit(arch::thread_pointer());
            Ok(())
        }
        None => Err(unknown_layout()),
    }
}

/// Whether both words look like a list's links. They are not followed, as the list may be changing.
///
/// # Safety
/// `head` must be readable.
unsafe fn is_list_head(head: *const Link) -> bool {
    // SAFETY: the caller's promise.
    let links = unsafe { head.cast::<[usize; 2]>().read_volatile() };
    links.iter().all(|&link| link > 4096 && link % 8 == 0)
}

fn thread_lists() -> Option<ThreadLists> {
    let internals = INTERNALS.get()?;
    let head =
        |descriptor| Some((internals.rtld_global? + field_offset(descriptor, 16)?) as *const Link);
    let (used, user) = (head(internals.stack_used)?, head(internals.stack_user)?);
    // No descriptor names the lock. After the two lists come a third, two words, then the lock.
    let (cache, lock) = (user.wrapping_add(1), user.wrapping_add(3));
    // SAFETY: both are inside `_rtld_global`.
    let fits = || unsafe { is_list_head(cache) && lock.cast::<u32>().read_volatile() <= 2 };
    let is_known = user == used.wrapping_add(1) && fits();
    let link_offset = field_offset(internals.thread_link, 16)?;
    is_known.then_some(ThreadLists {
        heads: [used, user],
        lock: lock.cast(),
        link_offset,
    })
}

//! ld.so's counts of its modules, which tell without a lock whether anything has changed.

use super::internals::INTERNALS;
use super::{link_maps, modules::walk};
use crate::host::Stamp;
use crate::sync::SetOnce;
use core::sync::atomic::{
    Ordering::{Acquire, SeqCst},
    fence,
};

/// Words in a `pthread_mutex_t`. Of its `u32`s the second counts the holds of a recursive one, and
/// the fifth is its kind.
const MUTEX_WORDS: usize = crate::arch::linux::GLIBC_MUTEX_WORDS;
const RECURSIVE: usize = 1;

/// Addresses in `_rtld_global`.
struct Places {
    adds: usize,
    /// The lock that `dl_iterate_phdr` takes.
    list_lock: usize,
}

static PLACES: SetOnce<Places> = SetOnce::new();

#[derive(Clone, Copy)]
pub struct Counts {
    /// How many modules have ever been loaded.
    pub adds: u64,
    /// How many the first namespace has now.
    pub loaded: u64,
}

/// The first namespace: its link maps, their count, and its search list.
fn namespace() -> Option<*const usize> {
    let start = INTERNALS.get()?.rtld_global.as_ref()?.start as *const usize;
    // SAFETY: it is the start of `_rtld_global`. Its first word proves the layout.
    (unsafe { start.read() } == link_maps::first_address()).then_some(start)
}

/// No symbol or descriptor names the count of loads, but it follows two or three recursive mutexes.
/// The second is the list's lock, which shows by counting our walks.
pub fn locate() {
    let Some(global) = INTERNALS.get().and_then(|it| it.rtld_global.clone()) else {
        return;
    };
    // SAFETY: every index that is used lies inside `_rtld_global`.
    let word = |index: usize| unsafe { (global.start as *const usize).add(index).read_volatile() };
    let holds = |mutex: usize| word(mutex) >> 32;
    walk(&mut |info| {
        let is_mutex = |start: usize| word(start + 2) == RECURSIVE && word(start + 3) == 0;
        let mut places = (3 * MUTEX_WORDS..global.len() / 8).rev();
        let adds = places.find(|&at| word(at) as u64 == info.adds && is_mutex(at - MUTEX_WORDS));
        let Some(adds) = adds else { return 1 };
        for mutex in [adds - MUTEX_WORDS, adds - 2 * MUTEX_WORDS] {
            let before = holds(mutex);
            if walk(&mut |_| if holds(mutex) == before + 1 { 1 } else { -1 }) == 1 && before > 0 {
                let [adds, list_lock] = [adds, mutex].map(|index| global.start + 8 * index);
                PLACES.set_with(|| Some(Places { adds, list_lock }));
            }
        }
        1
    });
}

/// The recursive mutex that `dl_iterate_phdr` holds.
pub fn list_lock() -> Option<usize> {
    Some(PLACES.get()?.list_lock)
}

/// The recursive mutex that `dlopen` and `dlclose` hold. It comes before the list's.
pub fn load_lock() -> Option<usize> {
    let mutex = (list_lock()? as *const usize).wrapping_sub(MUTEX_WORDS);
    // SAFETY: `locate` has left room for it in `_rtld_global`.
    (unsafe { mutex.add(2).read_volatile() } == RECURSIVE).then_some(mutex as usize)
}

pub fn counts() -> Option<Counts> {
    let (places, namespace) = (PLACES.get()?, namespace()?);
    // SAFETY: both have been checked.
    unsafe {
        let loaded = namespace.add(1).cast::<u32>().read_volatile().into();
        let adds = (places.adds as *const u64).read_volatile().max(loaded);
        Some(Counts { adds, loaded })
    }
}

/// The array and the length of ld.so's global scope.
pub fn global_list() -> Option<(*const usize, usize)> {
    // SAFETY: the layout has been checked.
    unsafe {
        let list = namespace()?.add(2).read() as *const usize;
        (!list.is_null()).then(|| {
            // ld.so stores a longer array before the longer length.
            let length = list.add(1).cast::<u32>().read_volatile();
            fence(Acquire);
            (list.read_volatile() as *const usize, length as usize)
        })
    }
}

fn stamp_of(adds: u64, removals: u64) -> Stamp {
    let global_length = global_list().map_or(0, |(_, length)| length);
    Stamp {
        adds,
        removals,
        global_length,
    }
}

/// A signal handler may ask. `None` if this ld.so's layout is unknown.
pub fn stamp_without_waiting() -> Option<Stamp> {
    counts().map(|Counts { adds, loaded }| stamp_of(adds, adds - loaded))
}

pub fn stamp() -> Stamp {
    stamp_without_waiting().unwrap_or_else(|| {
        let mut stamp = Stamp::default();
        walk(&mut |info| {
            stamp = stamp_of(info.adds, info.subs);
            1
        });
        stamp
    })
}

/// Frees the list's lock, which a thread that the child lacks may have held. glibc leaves it, but
/// its `dlsym` does not need it, and our scan does.
///
/// # Safety
/// Only for a forked child.
pub unsafe fn reset_after_fork() {
    super::locks::IS_SCANNING.store(false, SeqCst);
    if let Some(places) = PLACES.get() {
        // SAFETY: no other thread exists. These words are the lock, its count and its owner.
        unsafe { (places.list_lock as *mut [usize; 2]).write([0; 2]) };
    }
}

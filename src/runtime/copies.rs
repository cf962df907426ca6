//! All copies of sograft in the process, such as a program's and its plugin's.
//!
//! They form one list, and each answers an unwinder for all of them. So it does not matter whose
//! function an import of the host leads to. A copy joins at its first use, and is never unloaded.
// A static program has no imports to patch, but an inner copy reads all of its record.
#![cfg_attr(target_feature = "crt-static", allow(dead_code))]

use super::listing;
use crate::host::outer::Visitor;
use crate::host::{self, FoundObject, Module, PhdrInfo};
use crate::os::RawLock;
use core::ffi::c_int;
use core::ptr::{self, null_mut};
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};

/// Other releases read this too. A change needs a new number in the ELF note and in the outer copy's
/// symbol.
#[repr(C)]
struct Record {
    next: AtomicPtr<Record>,
    changes: extern "C" fn(&mut [u64; 2]),
    find: extern "C" fn(address: usize, &mut FoundObject) -> bool,
    walk: extern "C-unwind" fn(Visitor<'_, PhdrInfo>) -> c_int,
    /// What it has put in place of the program's `pthread_create`, or 0.
    programs_create: AtomicUsize,
    /// The first copy's is held while any copy changes the host's imports.
    patching: RawLock,
}

static OWN: Record = Record {
    next: AtomicPtr::new(null_mut()),
    changes: own_changes,
    find: find_own,
    walk: walk_own,
    programs_create: AtomicUsize::new(0),
    patching: RawLock::new(),
};

static FIRST: AtomicPtr<Record> = AtomicPtr::new((&raw const OWN).cast_mut());

extern "C" fn own_changes(changes: &mut [u64; 2]) {
    *changes = listing::changes();
}

extern "C" fn find_own(address: usize, result: &mut FoundObject) -> bool {
    listing::find(address).map(|it| *result = it).is_some()
}

extern "C-unwind" fn walk_own(mut visitor: Visitor<'_, PhdrInfo>) -> c_int {
    listing::walk(&mut |info| visitor.visit(info))
}

fn first() -> &'static Record {
    // SAFETY: it is the record of a copy that stays loaded.
    unsafe { &*FIRST.load(SeqCst) }
}

fn all() -> impl Iterator<Item = &'static Record> {
    // SAFETY: as above, or null.
    core::iter::successors(Some(first()), |it| unsafe { it.next.load(SeqCst).as_ref() })
}

fn others() -> impl Iterator<Item = &'static Record> {
    all().filter(|&record| !ptr::eq(record, &OWN))
}

/// What an inner copy needs to join.
pub fn first_address() -> usize {
    FIRST.load(SeqCst) as usize
}

pub fn is_first() -> bool {
    ptr::eq(first(), &OWN)
}

/// Enters this copy in the list, if it is not there yet.
pub fn join(modules: &[Module<'_>]) {
    let own = (&raw const OWN).cast_mut();
    FIRST.store(host::first_copy(modules, own as usize) as *mut _, SeqCst);
    // Each link is read after the attempt on it, so the walk ends at our own record.
    let mut record = first();
    while !ptr::eq(record, own) {
        let _ = record
            .next
            .compare_exchange(null_mut(), own, SeqCst, SeqCst);
        // SAFETY: the link is not null now, and a listed copy stays loaded.
        record = unsafe { &*record.next.load(SeqCst) };
    }
}

/// How many modules all copies have added, and how many removed.
pub fn changes() -> [u64; 2] {
    all().fold([0, 0], |[adds, removals], record| {
        let mut own = [0, 0];
        (record.changes)(&mut own);
        [adds + own[0], removals + own[1]]
    })
}

/// The library of another copy that holds `address`.
pub fn find_in_others(address: usize) -> Option<FoundObject> {
    others().find_map(|record| {
        let mut found = FoundObject::default();
        (record.find)(address, &mut found).then_some(found)
    })
}

/// Offers `visit` each library of the other copies until it gives a non-zero result.
pub fn walk_others(mut visit: &mut dyn FnMut(&PhdrInfo) -> c_int) -> c_int {
    let mut statuses = others().map(|record| (record.walk)(Visitor::new(&mut visit)));
    statuses.find(|&status| status != 0).unwrap_or(0)
}

/// Runs `patch` while no other copy lifts or restores the protection of the host's pages.
/// The loader's lock must be held, so that `fork` waits for it.
pub fn while_patching<R>(patch: impl FnOnce() -> R) -> R {
    struct Held(&'static RawLock);
    impl Drop for Held {
        fn drop(&mut self) {
            self.0.unlock();
        }
    }
    first().patching.lock();
    let _held = Held(&first().patching);
    patch()
}

/// Notes what this copy puts in place of the program's `pthread_create`.
pub fn set_programs_create(function: usize) {
    OWN.programs_create.store(function, SeqCst);
}

/// Whether another copy has put `function` there.
pub fn is_others_create(function: usize) -> bool {
    others().any(|record| record.programs_create.load(SeqCst) == function)
}

pub fn has_programs_create() -> bool {
    OWN.programs_create.load(SeqCst) != 0
}

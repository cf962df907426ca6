//! Shows our objects to debuggers as one more link-map namespace.
//!
//! They must not join glibc's own list, which it takes for its private, larger records.

use crate::host::{self, LinkMap};
use crate::link::Object;
use crate::os::Mutex;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicI32, AtomicUsize};

const CONSISTENT: i32 = 0;
const ADDING: i32 = 1;
const DELETING: i32 = 2;

/// `struct r_debug_extended`. The last field exists from version 2 on.
#[repr(C)]
struct Rendezvous {
    version: AtomicI32,
    first: AtomicUsize,
    /// A function on which the debugger keeps a breakpoint.
    breakpoint: AtomicUsize,
    state: AtomicI32,
    loader_base: AtomicUsize,
    next: AtomicUsize,
}

static OURS: Rendezvous = Rendezvous {
    version: AtomicI32::new(2),
    first: AtomicUsize::new(0),
    breakpoint: AtomicUsize::new(0),
    state: AtomicI32::new(CONSISTENT),
    loader_base: AtomicUsize::new(0),
    next: AtomicUsize::new(0),
};

/// The last link map of our list. Only the holder of the loader's lock comes here.
static LAST: Mutex<usize> = Mutex::new(0);

/// Each object must be [`remove`]d before it is dropped.
pub fn add<'a>(program: &Object, objects: impl Iterator<Item = &'a Object>) {
    change(program, ADDING, |last| {
        for object in objects {
            object.link_map.previous.store(*last, Relaxed);
            forward_link(*last).store(object.handle(), Relaxed);
            *last = object.handle();
        }
    });
}

pub fn remove<'a>(program: &Object, objects: impl Iterator<Item = &'a Object>) {
    change(program, DELETING, |last| {
        for object in objects {
            let (previous, next) = (
                object.link_map.previous.load(Relaxed),
                object.link_map.next.load(Relaxed),
            );
            forward_link(previous).store(next, Relaxed);
            match listed(next) {
                Some(next) => next.previous.store(previous, Relaxed),
                None => *last = previous,
            }
        }
    });
}

fn listed(link_map: usize) -> Option<&'static LinkMap> {
    // SAFETY: the list holds only link maps of live objects.
    unsafe { (link_map as *const LinkMap).as_ref() }
}

/// The pointer to whatever follows `link_map`, where 0 is the head of the list.
fn forward_link(link_map: usize) -> &'static AtomicUsize {
    listed(link_map).map_or(&OURS.first, |map| &map.next)
}

fn change(program: &Object, state: i32, edit: impl FnOnce(&mut usize)) {
    let breakpoint = join(program);
    let announce = |state| {
        OURS.state.store(state, SeqCst);
        breakpoint.inspect(|function| function());
    };
    announce(state);
    edit(&mut LAST.lock());
    announce(CONSISTENT);
}

/// Puts our record at the end of the host's chain, which `dlmopen` may have rewritten since the
/// last time, and gives the function that the debugger watches.
fn join(program: &Object) -> Option<extern "C" fn()> {
    // SAFETY: the host has a record with the field `next` there, as have all that follow it.
    let root =
        unsafe { (host::debugger_record(program.dynamic.debug)? as *const Rendezvous).as_ref() }?;
    let mut record = root;
    while !core::ptr::eq(record, &OURS) {
        let _ = record
            .next
            .compare_exchange(0, &raw const OURS as usize, SeqCst, SeqCst);
        // SAFETY: as above.
        record = unsafe { &*(record.next.load(SeqCst) as *const Rendezvous) };
    }
    root.version.fetch_max(2, SeqCst);
    OURS.loader_base
        .store(root.loader_base.load(Relaxed), Relaxed);
    OURS.breakpoint
        .store(root.breakpoint.load(Relaxed), Relaxed);
    // SAFETY: the field is null or an empty function.
    unsafe { core::mem::transmute::<usize, Option<extern "C" fn()>>(root.breakpoint.load(Relaxed)) }
}

//! Shows our objects to debuggers as one more link-map namespace.
//!
//! They must not join glibc's own list, which it takes for its private, larger records.

use crate::host;
use crate::link::{Id, Object};
use crate::os::Mutex;
use crate::sorted::Map;
use alloc::sync::Arc;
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

/// The objects of our list, in its order. It keeps them alive, and with them their link maps.
/// Only the holder of the loader's lock comes here.
static LISTED: Mutex<Map<Id, Arc<Object>>> = Mutex::new(Map::new());

pub fn add<'a>(program: &Object, objects: impl Iterator<Item = &'a Arc<Object>>) {
    change(program, ADDING, |listed| {
        for object in objects {
            let [previous, next] = neighbours(listed, object.id);
            connect(Some(object), next);
            connect(previous, Some(object));
            listed.insert(object.id, object.clone());
        }
    });
}

pub fn remove<'a>(program: &Object, objects: impl Iterator<Item = &'a Arc<Object>>) {
    change(program, DELETING, |listed| {
        for object in objects {
            if listed.remove(&object.id).is_some() {
                let [previous, next] = neighbours(listed, object.id);
                connect(previous, next);
            }
        }
    });
}

/// The objects on either side of one that is not listed.
fn neighbours(listed: &Map<Id, Arc<Object>>, id: Id) -> [Option<&Arc<Object>>; 2] {
    let [before, after] = listed.split(id);
    [before.last(), after.first()].map(|entry| entry.map(|(_, object)| object))
}

/// `None` stands for the head of the list, or for its end.
fn connect(first: Option<&Arc<Object>>, second: Option<&Arc<Object>>) {
    let address = |object: Option<&Arc<Object>>| object.map_or(0, |object| object.handle());
    let forward = first.map_or(&OURS.first, |first| &first.link_map.next);
    forward.store(address(second), Relaxed);
    second.inspect(|second| second.link_map.previous.store(address(first), Relaxed));
}

fn change(program: &Object, state: i32, edit: impl FnOnce(&mut Map<Id, Arc<Object>>)) {
    let breakpoint = join(program);
    let announce = |state| {
        OURS.state.store(state, SeqCst);
        breakpoint.inspect(|function| function());
    };
    announce(state);
    edit(&mut LISTED.lock());
    announce(CONSISTENT);
}

/// Puts our record at the end of the host's chain, which `dlmopen` may have rewritten since the
/// last time, and gives the function that the debugger watches.
fn join(program: &Object) -> Option<extern "C" fn()> {
    let is_program = program.is_program() && program.identity().is_some();
    // SAFETY: the host has a record with the field `next` there, as have all that follow it.
    let root = unsafe {
        (host::debugger_record(is_program.then_some(program.dynamic.debug)?)? as *const Rendezvous)
            .as_ref()
    }?;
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

//! The modules that musl has loaded, and its global scope. Both lists only grow at their ends.

use super::functions::{iterate, tls_address_by_id};
use crate::arch;
use crate::elf::ProgramHeader;
use crate::host::{LinkMap, Module, PhdrInfo, Stamp, VDSO};
use crate::os::{self, RawLock};
use alloc::{vec, vec::Vec};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};

/// The start of musl's `struct dso`. Only `head` is public.
#[repr(C)]
struct Record {
    head: LinkMap,
    headers: *const ProgramHeader,
    header_count: i32,
    header_size: usize,
    tables: [usize; 5],
    next_global: AtomicUsize,
}

/// `struct r_debug`.
#[repr(C)]
pub struct Debug {
    pub version: i32,
    pub first: usize,
    pub breakpoint: usize,
    pub state: i32,
    pub loader_base: usize,
}

unsafe extern "C" {
    static _dl_debug_addr: *const Debug;
}

pub fn debug() -> *const Debug {
    // SAFETY: it never changes.
    unsafe { _dl_debug_addr }
}

/// What the latest scan saw of one list.
struct Seen {
    length: AtomicUsize,
    /// The link in its last record, which stays null until the list grows.
    end: AtomicPtr<AtomicUsize>,
}

static MODULES: Seen = Seen::new();
static GLOBAL: Seen = Seen::new();

/// Keeps scans apart, so that a later one never has fewer modules.
static SCANNING: RawLock = RawLock::new();
static SCANNER: AtomicUsize = AtomicUsize::new(0);

impl Seen {
    const fn new() -> Self {
        Self {
            length: AtomicUsize::new(0),
            end: AtomicPtr::new(null_mut()),
        }
    }

    fn set(&self, length: usize, end: &'static AtomicUsize) {
        self.length.store(length, SeqCst);
        self.end.store(core::ptr::from_ref(end).cast_mut(), SeqCst);
    }

    fn has_grown(&self) -> bool {
        // SAFETY: it is null, or lies in a record that musl never frees.
        unsafe { self.end.load(SeqCst).as_ref() }.is_some_and(|end| end.load(SeqCst) != 0)
    }

    /// The length, or one more if the list has grown. A scan sees only what it has listed.
    fn stamp(&self) -> usize {
        let has_grown = self.has_grown() && SCANNER.load(SeqCst) != os::current_thread();
        self.length.load(SeqCst) + usize::from(has_grown)
    }
}

/// Whether there may be a module that no scan has seen.
pub fn has_grown() -> bool {
    MODULES.length.load(SeqCst) == 0 || MODULES.has_grown()
}

pub fn stamp() -> Stamp {
    Stamp {
        adds: MODULES.stamp() as u64,
        removals: 0,
        global_length: GLOBAL.stamp(),
    }
}

/// A signal handler may ask.
pub fn stamp_without_waiting() -> Option<Stamp> {
    Some(stamp())
}

/// Each module with its record. An open that fails frees its records, so a link is followed only
/// once musl's own walk has passed it.
fn list() -> Vec<(PhdrInfo, &'static Record)> {
    let mut all: Vec<(PhdrInfo, &Record)> = Vec::new();
    iterate(&mut |info| {
        let address = match all.last() {
            Some((_, previous)) => previous.head.next.load(SeqCst),
            // SAFETY: musl sets it before any constructor runs.
            None => unsafe { (*debug()).first },
        };
        // SAFETY: it is the record of a module that is loaded for good.
        all.push((*info, unsafe { &*(address as *const Record) }));
        0
    });
    all
}

/// Notes how far the global scope reaches, if the private fields are where we expect them.
fn measure_global_scope(all: &[(PhdrInfo, &'static Record)]) {
    let fits = |(info, record): &(PhdrInfo, &Record)| {
        (record.headers, record.header_count, record.header_size)
            == (
                info.headers,
                info.header_count.into(),
                size_of::<ProgramHeader>(),
            )
    };
    let program = all[0].1;
    if !all.iter().all(fits) || program.next_global.load(SeqCst) != program.head.next.load(SeqCst) {
        return;
    }
    // An open that is under way adds to the scope for a while, starting with a module that is new.
    let next = |record: &&Record| {
        let address = record.next_global.load(SeqCst);
        let mut records = all.iter().map(|&(_, record)| record);
        records.find(|&record| core::ptr::from_ref(record) as usize == address)
    };
    let scope = core::iter::successors(Some(program), next).take(all.len());
    if let Some((position, last)) = scope.enumerate().last() {
        GLOBAL.set(position + 1, &last.next_global);
    }
}

/// The link maps in the host's global scope, in order, or `None` if that cannot be told.
pub fn global_scope() -> Option<Vec<usize>> {
    let length = Some(GLOBAL.length.load(SeqCst)).filter(|&length| length != 0)?;
    // SAFETY: a scan has checked that many records, whose links no longer change.
    let (mut scope, next) = unsafe {
        let next = |record| (*(record as *const Record)).next_global.load(SeqCst);
        (vec![(*debug()).first], next)
    };
    while scope.len() < length {
        scope.push(next(scope[scope.len() - 1]));
    }
    Some(scope)
}

/// Calls `scan` with the modules in load order, unless this thread is in a scan already.
pub fn modules(scan: &mut dyn FnMut(&[Module<'_>])) {
    struct Turn;
    impl Drop for Turn {
        fn drop(&mut self) {
            SCANNER.store(0, SeqCst);
            SCANNING.unlock();
        }
    }
    if SCANNER.load(SeqCst) == os::current_thread() {
        return;
    }
    SCANNING.lock();
    SCANNER.store(os::current_thread(), SeqCst);
    let _turn = Turn;
    let all = list();
    MODULES.set(all.len(), &all[all.len() - 1].1.head.next);
    measure_global_scope(&all);
    scan(&describe(&all));
}

fn describe<'a>(all: &'a [(PhdrInfo, &Record)]) -> Vec<Module<'a>> {
    // SAFETY: musl sets it before any constructor runs.
    let libc = unsafe { (*debug()).loader_base };
    let mut modules = Vec::with_capacity(all.len());
    // The vDSO follows all that the program started with. Without one, libc is the last that is
    // sure to be among them.
    let mut last_initial = 0;
    for (position, (info, record)) in all.iter().enumerate() {
        // SAFETY: it is loaded for good.
        let mut module = unsafe { Module::new(info) };
        module.identity.link_map = core::ptr::from_ref(*record) as usize;
        if position == 0 {
            module.path = c"";
        } else if module.path.is_empty() {
            (module.path, last_initial) = (VDSO, position);
        } else if info.bias == libc {
            let file = os::path::split(module.path.to_bytes()).1;
            (module.names, last_initial) = (Some(vec![b"libc.so", file]), position);
        }
        modules.push(module);
    }
    for (position, module) in modules.iter_mut().enumerate() {
        let identity = &mut module.identity;
        identity.may_unload = position > last_initial;
        module.tls_offset = (identity.tls_module != 0 && !identity.may_unload).then(|| {
            // SAFETY: musl gave out the id.
            unsafe { tls_address_by_id(identity.tls_module, 0) }
                .wrapping_sub(arch::thread_pointer())
        });
    }
    modules
}

/// Ends the scan of a thread that the child lacks.
///
/// # Safety
/// Only for a forked child.
pub unsafe fn reset_after_fork() {
    if SCANNER.load(SeqCst) != os::current_thread() {
        SCANNER.store(0, SeqCst);
        SCANNING.unlock();
    }
}

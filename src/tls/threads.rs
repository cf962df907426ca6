//! The records of all threads, so that a module's blocks can be found and a dead thread's freed.
//!
//! Unloading clears the module's entry in every vector, which spares each access a check.

use super::record::{OwnRecord, Record};
use super::template::{TEMPLATES, Template};
use crate::error::Result;
use crate::host::ThreadKey;
use crate::os::{self, Access, Guard, Mutex, Placement, SignalsBlocked, pages};
use crate::sorted::Map;
use crate::sync::SetOnce;
use alloc::{sync::Arc, vec::Vec};
use core::ffi::c_void;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Signal handlers never take it.
pub static THREADS: Mutex<Threads> = Mutex::new(Threads {
    records: Map::new(),
    ending: Map::new(),
    first_free_slot: 0,
});

/// The newest of the records that are not in [`THREADS`] yet. A thread adds its own without a lock.
static ARRIVALS: AtomicUsize = AtomicUsize::new(0);

static KEY: SetOnce<ThreadKey> = SetOnce::new();

/// A smaller block is not worth a system call for each thread when its module is unloaded.
const LARGE_BLOCK: usize = 64 << 10;

pub struct Threads {
    /// The address of each record, by its thread's pointer.
    records: Map<usize, usize>,
    /// The kernel's numbers for the threads whose key destructors have begun. Later ones may still
    /// use TLS, so the memory is freed only once the kernel says that the thread is gone.
    ending: Map<usize, u32>,
    first_free_slot: usize,
}

/// Created ahead of any signal handler's need. The earlier the better: keys run out, and glibc
/// calls `calloc` to set any but the first 32.
pub fn create_key() -> Result<()> {
    if KEY.get().is_none() {
        let key = ThreadKey::new(thread_is_ending)?;
        KEY.set_with(|| Some(key));
    }
    Ok(())
}

/// The calling thread's record, which is made if need be. A signal handler may call it.
pub fn enrol() -> Option<OwnRecord> {
    OwnRecord::get().or_else(|| {
        let signals = SignalsBlocked::new();
        OwnRecord::get().or_else(|| OwnRecord::create(&signals).inspect(announce))
    })
}

fn announce(own: &OwnRecord) {
    let record = own.shared();
    let _ = ARRIVALS.fetch_update(SeqCst, SeqCst, |next| {
        record.next_arrival.store(next, SeqCst);
        Some(core::ptr::from_ref(record) as usize)
    });
    KEY.get().inspect(|key| key.arm());
}

extern "C" fn thread_is_ending(_: *mut c_void) {
    let mut threads = lock();
    threads.reap();
    // A key that a dead thread's last signal armed goes, with its stack, to a thread with no record.
    if OwnRecord::get().is_some() {
        threads
            .ending
            .insert(os::current_thread(), os::thread::id());
    }
}

pub fn lock() -> Guard<'static, Threads> {
    let mut threads = THREADS.lock();
    threads.list_arrivals();
    threads
}

impl Threads {
    fn record(&self, address: usize) -> &Record {
        // SAFETY: callers pass listed records, which are freed only through `&mut self`.
        unsafe { &*(address as *const Record) }
    }

    /// A thread ends unannounced if its first use of TLS is in a signal handler after its key
    /// destructors. That it is gone shows when another thread has its pointer.
    fn list_arrivals(&mut self) {
        let listed = |address| (address != 0).then_some(address);
        let next = |&address: &usize| listed(self.record(address).next_arrival.load(SeqCst));
        let newest_first = core::iter::successors(listed(ARRIVALS.swap(0, SeqCst)), next);
        for address in newest_first.collect::<Vec<_>>().into_iter().rev() {
            let thread = self.record(address).thread;
            // SAFETY: the thread that had this pointer before is gone.
            unsafe { self.free(thread) };
            self.records.insert(thread, address);
        }
    }

    /// A module's entry in every vector of every thread.
    fn entries(&mut self, slot: usize) -> impl Iterator<Item = &AtomicUsize> {
        self.list_arrivals();
        let this = &*self;
        (this.records.values()).flat_map(move |&address| this.record(address).entries(slot))
    }

    /// Gives the module's slot.
    pub(super) fn add_module(&mut self, template: &Arc<Template>) -> usize {
        let first = self.first_free_slot;
        let taken = |all: &[Option<_>]| all[first..].iter().take_while(|it| it.is_some()).count();
        let slot = first + TEMPLATES.read(|all| taken(all));
        TEMPLATES.update(|all| {
            all.resize(all.len().max(slot + 1), None);
            all[slot] = Some(template.clone());
        });
        self.first_free_slot = slot + 1;
        slot
    }

    /// Moves a module to a fixed offset, unless some thread has a block of it.
    pub(super) fn fix_module(&mut self, slot: usize, template: &Template, offset: usize) -> bool {
        template.fix(offset, || self.has_blocks(slot))
    }

    pub(super) fn has_blocks(&mut self, slot: usize) -> bool {
        self.reap();
        self.entries(slot).any(|entry| entry.load(SeqCst) != 0)
    }

    /// Each thread keeps its block's memory for the slot's next module, apart from a large one's.
    pub(super) fn remove_module(&mut self, slot: usize, template: &Template) {
        TEMPLATES.update(|all| all[slot] = None);
        self.reap();
        let (size, page) = (template.layout.size() - template.lead, pages::size());
        let is_large = size >= LARGE_BLOCK.max(2 * page) && template.fixed_offset().is_none();
        for block in self.entries(slot).map(|entry| entry.swap(0, SeqCst)) {
            if block != 0 && is_large {
                let (start, end) = (block.next_multiple_of(page), (block + size) / page * page);
                let over = Placement::Over {
                    start,
                    populate: false,
                };
                // SAFETY: the pages lie inside the block, and its module is gone.
                let _ = unsafe { pages::map(over, end - start, Access::WRITE, None) };
            }
        }
        self.first_free_slot = self.first_free_slot.min(slot);
    }

    /// Frees the records of threads that have finished ending.
    fn reap(&mut self) {
        let ending = self.ending.entries().iter().copied();
        let gone: Vec<_> = ending
            .filter(|&(_, id)| os::thread::has_exited(id))
            .collect();
        for (thread, _) in gone {
            // SAFETY: a thread that the kernel has forgotten uses nothing.
            unsafe { self.free(thread) };
        }
    }

    /// Frees the record that is listed for this thread pointer, if there is one.
    ///
    /// # Safety
    /// The thread that made that record must be gone.
    unsafe fn free(&mut self, thread: usize) {
        self.ending.remove(&thread);
        if let Some(address) = self.records.remove(&thread) {
            // SAFETY: the caller's promise.
            unsafe { Record::free(address as *const Record) };
        }
    }

    /// In a forked child: the other threads' blocks stay, since the child may still point to them.
    #[cfg(feature = "std")]
    pub fn forget_others(&mut self) {
        self.list_arrivals();
        (self.records, self.ending) = Default::default();
        OwnRecord::get().inspect(announce);
    }
}

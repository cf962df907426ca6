//! Every module's blocks in every thread. Signal handlers come here, so nothing calls `malloc`.
//!
//! Unloading clears the module's entry in every vector, which spares each access a check.

use super::Template;
use super::message::Message;
use super::record::{self, Thread, blocks_of, members, own_thread, push, unlink};
use crate::arch;
use crate::error::{Error, ErrorKind, Result};
use crate::host::ThreadKey;
use crate::sys::{self, Mutex, Once, Pool};
use core::alloc::Layout;
use core::ffi::{c_char, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub static THREADS: Mutex<Threads> = Mutex::new(Threads {
    pool: Pool::new(),
    modules: &mut [],
    first_free: 0,
    running: null_mut(),
    ending: null_mut(),
});

static KEY: Once<ThreadKey> = Once::new();

pub struct Threads {
    pool: Pool,
    modules: &'static mut [Option<Template>],
    first_free: usize,
    running: *mut Thread,
    /// Threads whose key destructors have begun. Later ones may still use TLS, so the memory is
    /// freed only once the kernel says that the thread is gone.
    ending: *mut Thread,
}

// SAFETY: the pointers lead to pool memory, which is only changed under the lock.
unsafe impl Send for Threads {}

/// Created outside the lock and ahead of any signal handler's need. The earlier the better: keys
/// run out, and glibc calls `calloc` to set any but the first 32.
pub fn create_key() -> Result<()> {
    if KEY.get().is_none() {
        let key = ThreadKey::new(thread_is_ending)?;
        KEY.set_with(|| Some(key));
    }
    Ok(())
}

pub fn add_module(template: Template) -> Result<usize> {
    create_key()?;
    let slot = THREADS.lock_masked().add_module(template);
    slot.ok_or_else(|| {
        Error::new(
            ErrorKind::System,
            "out of memory for the table of TLS modules",
        )
    })
}

extern "C" fn thread_is_ending(_: *mut c_void) {
    let mut threads = THREADS.lock_masked();
    threads.reap();
    let thread = own_thread();
    // SAFETY: the key is armed only once the thread has its record, and the lock is held.
    unsafe {
        (*thread).id = Some(rustix::thread::gettid());
        unlink(thread);
        push(&raw mut threads.ending, thread);
    }
}

/// Runs `work` on the calling thread's message, if the thread has a record.
fn with_message<T>(work: impl FnOnce(&mut Message) -> T) -> Option<T> {
    let thread = own_thread();
    // SAFETY: the record is live, and only the thread itself uses this field.
    (!thread.is_null()).then(|| work(unsafe { &mut (*thread).message }))
}

/// Keeps `text` for the calling thread's next `dlerror`. `None` forgets any earlier one.
pub fn set_message(text: Option<&[u8]>) {
    with_message(|message| message.is_pending = false);
    if let Some(text) = text.filter(|_| create_key().is_ok()) {
        let mut threads = THREADS.lock_masked();
        threads.enrol(0);
        // SAFETY: all texts are in this pool, and `dlerror`'s lasts only until the next failure.
        with_message(|message| unsafe { message.replace(text, &mut threads.pool) });
    }
}

/// The pending message as a C string, once. It lasts until the next is set.
pub fn take_message() -> *const c_char {
    with_message(Message::take).unwrap_or(core::ptr::null())
}

impl Threads {
    fn add_module(&mut self, template: Template) -> Option<usize> {
        let free = self.modules[self.first_free..]
            .iter()
            .position(Option::is_none);
        let slot = free.map_or(self.modules.len(), |free| self.first_free + free);
        if slot == self.modules.len() {
            let layout = |length| Layout::array::<Option<Template>>(length).ok();
            let length = (2 * slot).max(16);
            let table = self.pool.allocate(layout(length)?)? as *mut Option<Template>;
            // SAFETY: the new table is filled before it is viewed, and the old came from the pool.
            unsafe {
                (0..length).for_each(|index| {
                    table
                        .add(index)
                        .write(self.modules.get(index).copied().flatten())
                });
                let old = core::mem::replace(
                    &mut self.modules,
                    core::slice::from_raw_parts_mut(table, length),
                );
                if slot > 0 {
                    self.pool.release(old.as_mut_ptr() as usize, layout(slot)?);
                }
            }
        }
        self.modules[slot] = Some(template);
        self.first_free = slot + 1;
        Some(slot)
    }

    /// The module's entry in each thread's vector.
    fn entries(&self, slot: usize) -> impl Iterator<Item = &'static AtomicUsize> + use<> {
        // SAFETY: callers hold the lock, and free no record while they iterate.
        unsafe {
            members(self.running)
                .chain(members(self.ending))
                .filter_map(move |thread| blocks_of(thread).get(slot))
        }
    }

    /// Moves a module to a fixed offset, unless some thread has a block of it.
    pub(super) fn fix_module(&mut self, slot: usize, offset: usize) -> bool {
        self.reap();
        let is_unused = self.entries(slot).all(|entry| entry.load(Relaxed) == 0);
        if let Some(template) = self.modules[slot].as_mut().filter(|_| is_unused) {
            template.fixed_offset = Some(offset);
        }
        is_unused
    }

    pub(super) fn remove_module(&mut self, slot: usize) {
        self.entries(slot)
            .for_each(|entry| self.free_block(slot, entry));
        self.modules[slot] = None;
        self.first_free = self.first_free.min(slot);
    }

    fn free_block(&mut self, slot: usize, entry: &AtomicUsize) {
        let block = entry.swap(0, Relaxed);
        if block != 0
            && let Some(template) =
                self.modules[slot].filter(|template| template.fixed_offset.is_none())
        {
            // SAFETY: `create_block` allocated it, and its module or its thread is gone.
            unsafe { self.pool.release(block - template.lead, template.layout) };
        }
    }

    pub(super) fn create_block(&mut self, slot: usize) -> Option<usize> {
        let template = (*self.modules.get(slot)?)?;
        // SAFETY: it is the calling thread's record.
        let entry = &unsafe { blocks_of(self.enrol(slot)?) }[slot];
        // A signal handler may have been here since the caller looked.
        if entry.load(Relaxed) == 0 {
            let block = match template.fixed_offset {
                Some(offset) => arch::thread_pointer().wrapping_add(offset),
                None => {
                    let block = self.pool.allocate(template.layout)? + template.lead;
                    // SAFETY: the image stays mapped while the module is registered, and fits.
                    unsafe {
                        (block as *mut u8)
                            .copy_from(template.image as *const u8, template.image_size)
                    };
                    block
                }
            };
            entry.store(block, Relaxed);
        }
        Some(entry.load(Relaxed))
    }

    /// The calling thread's record, with a vector that has room for `slot`.
    fn enrol(&mut self, slot: usize) -> Option<*mut Thread> {
        let mut thread = own_thread();
        // SAFETY: the lock is held, the pool gives zeroed memory, and the record is the caller's.
        unsafe {
            if thread.is_null() {
                self.reap();
                thread = self.pool.allocate(Layout::new::<Thread>())? as *mut Thread;
                push(&raw mut self.running, thread);
                record::grow_vector(thread, &mut self.pool)?;
                KEY.get().inspect(|key| key.arm());
            }
            while blocks_of(thread).len() <= slot {
                record::grow_vector(thread, &mut self.pool)?;
            }
        }
        Some(thread)
    }

    /// Frees the records of threads that have finished ending.
    fn reap(&mut self) {
        // SAFETY: the lock is held, and a thread that the kernel has forgotten uses nothing.
        unsafe {
            for thread in members(self.ending) {
                if thread == own_thread() || !(*thread).id.is_some_and(sys::has_exited) {
                    continue;
                }
                unlink(thread);
                blocks_of(thread)
                    .iter()
                    .enumerate()
                    .for_each(|(slot, entry)| self.free_block(slot, entry));
                record::free(thread, &mut self.pool);
            }
        }
    }
}

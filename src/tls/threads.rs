//! Each thread's vector of blocks. Signal handlers come here, so nothing calls `malloc`.
//!
//! Unloading clears the module's entry in every vector, which spares each access a check.

use super::Template;
use crate::arch::{self, VECTOR_HEADER};
use crate::error::{Error, ErrorKind, Result};
use crate::host::ThreadKey;
use crate::sys::{self, Mutex, Once, Pool};
use core::alloc::Layout;
use core::ffi::{c_char, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use rustix::thread::Pid;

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

/// All zeros is a valid one.
struct Thread {
    next: *mut Thread,
    /// The pointer that points here.
    link: *mut *mut Thread,
    /// Outgrown vectors are kept, since an interrupted access may be reading one.
    /// The last is current, and each is twice the size of the one before.
    vectors: [usize; 24],
    vector_count: usize,
    id: Option<Pid>,
    /// The text for `dlerror`, and the size of its allocation.
    message: (usize, usize),
    has_message: bool,
}

/// Words in a thread's first vector.
const FIRST_VECTOR: usize = 16;

fn vector_layout(generation: usize) -> Layout {
    Layout::array::<usize>(FIRST_VECTOR << generation).expect("a vector has at most 2^28 words")
}

fn byte_layout(size: usize) -> Layout {
    Layout::array::<u8>(size).expect("it is the size of a slice")
}

/// The word in our static TLS that points to the calling thread's vector.
fn own_vector() -> &'static AtomicUsize {
    // SAFETY: the word lives as long as the thread, and the reference does not leave this module.
    unsafe {
        AtomicUsize::from_ptr(
            arch::thread_pointer().wrapping_add(arch::vector_offset()) as *mut usize
        )
    }
}

/// # Safety
/// `vector` must be a live vector.
unsafe fn blocks<'a>(vector: usize) -> &'a [AtomicUsize] {
    let header = vector as *const usize;
    // SAFETY: the first word counts those after the header.
    unsafe { core::slice::from_raw_parts(header.add(VECTOR_HEADER).cast(), header.read()) }
}

/// The second word of a vector. Null until the thread has needed anything.
fn own_thread() -> *mut Thread {
    // SAFETY: the thread's vector is live, and has a header.
    unsafe {
        (own_vector().load(Relaxed) as *const *mut Thread)
            .add(1)
            .read()
    }
}

pub fn own_block(slot: usize) -> Option<usize> {
    // SAFETY: the thread's vector is live.
    let block = unsafe { blocks(own_vector().load(Relaxed)) }
        .get(slot)?
        .load(Relaxed);
    (block != 0).then_some(block)
}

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

/// Keeps `text` for the calling thread's next `dlerror`. `None` forgets any earlier one.
pub fn set_message(text: Option<&[u8]>) {
    // SAFETY: only the thread itself uses this field while it runs.
    unsafe {
        own_thread()
            .as_mut()
            .map(|thread| thread.has_message = false)
    };
    if let Some(text) = text.filter(|_| create_key().is_ok()) {
        THREADS.lock_masked().store_message(text);
    }
}

/// The pending message as a C string, once. It lasts until the next is set.
pub fn take_message() -> *const c_char {
    // SAFETY: only the thread itself uses these fields while it runs.
    let pending = unsafe { own_thread().as_mut() }.filter(|thread| thread.has_message);
    pending.map_or(core::ptr::null(), |thread| {
        thread.has_message = false;
        thread.message.0 as *const c_char
    })
}

/// # Safety
/// The lock must be held, and `thread` must be in no list.
unsafe fn push(head: *mut *mut Thread, thread: *mut Thread) {
    // SAFETY: the caller's promise.
    unsafe {
        ((*thread).next, (*thread).link) = (*head, head);
        if !(*head).is_null() {
            (**head).link = &raw mut (*thread).next;
        }
        *head = thread;
    }
}

/// # Safety
/// The lock must be held, and `thread` must be in a list.
unsafe fn unlink(thread: *mut Thread) {
    // SAFETY: the caller's promise.
    unsafe {
        *(*thread).link = (*thread).next;
        if !(*thread).next.is_null() {
            (*(*thread).next).link = (*thread).link;
        }
    }
}

/// Each item's successor is read first, so the item may be freed.
///
/// # Safety
/// The lock must be held while the iterator is used.
unsafe fn members(head: *mut Thread) -> impl Iterator<Item = *mut Thread> {
    let present = |thread: *mut Thread| (!thread.is_null()).then_some(thread);
    core::iter::successors(present(head), move |&thread| {
        // SAFETY: the caller's promise.
        present(unsafe { (*thread).next })
    })
}

/// # Safety
/// `thread` must be a live record.
unsafe fn blocks_of<'a>(thread: *mut Thread) -> &'a [AtomicUsize] {
    // SAFETY: a record's current vector is live.
    unsafe {
        (*thread)
            .vector_count
            .checked_sub(1)
            .map_or(&[], |last| blocks((*thread).vectors[last]))
    }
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
        // SAFETY: the lock is held, the pool gives zeroed memory, and the vectors are the caller's.
        unsafe {
            if thread.is_null() {
                self.reap();
                thread = self.pool.allocate(Layout::new::<Thread>())? as *mut Thread;
                push(&raw mut self.running, thread);
            }
            while blocks_of(thread).len() <= slot {
                let generation = (*thread).vector_count;
                let vector = self.pool.allocate(vector_layout(generation))?;
                (vector as *mut [usize; VECTOR_HEADER]).write([
                    (FIRST_VECTOR << generation) - VECTOR_HEADER,
                    thread as usize,
                ]);
                blocks(vector)
                    .iter()
                    .zip(blocks_of(thread))
                    .for_each(|(new, old)| new.store(old.load(Relaxed), Relaxed));
                *(*thread).vectors.get_mut(generation)? = vector;
                (*thread).vector_count += 1;
                own_vector().store(vector, Relaxed);
                if generation == 0 {
                    KEY.get().inspect(|key| key.arm());
                }
            }
        }
        Some(thread)
    }

    fn store_message(&mut self, text: &[u8]) -> Option<()> {
        let thread = self.enrol(0)?;
        let message = self.pool.allocate(byte_layout(text.len() + 1))?;
        // SAFETY: the zeroed allocation has room for the text and a NUL; the record is our own.
        unsafe {
            (message as *mut u8).copy_from(text.as_ptr(), text.len());
            self.free_message(thread);
            ((*thread).message, (*thread).has_message) = ((message, text.len() + 1), true);
        }
        Some(())
    }

    /// # Safety
    /// `thread` must be a live record whose message is not used again.
    unsafe fn free_message(&mut self, thread: *mut Thread) {
        // SAFETY: the caller's promise.
        unsafe {
            if let (message @ 1.., size) = (*thread).message {
                self.pool.release(message, byte_layout(size));
            }
        }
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
                for generation in 0..(*thread).vector_count {
                    self.pool
                        .release((*thread).vectors[generation], vector_layout(generation));
                }
                self.free_message(thread);
                self.pool.release(thread as usize, Layout::new::<Thread>());
            }
        }
    }
}

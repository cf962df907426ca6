//! What we keep for one thread: its vector of blocks, and its text for `dlerror`.
//!
//! The thread makes its own blocks, from its own [`Heap`], so a signal handler that does so takes
//! no lock and calls no `malloc`. Other threads only clear entries, when a module is unloaded.

use super::heap::Heap;
use super::template::{Template, Templates};
use crate::arch::{self, VECTOR_HEADER};
use crate::os::SignalsBlocked;
use core::alloc::Layout;
use core::ffi::c_char;
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize};

/// Entries in a thread's first vector.
const FIRST_VECTOR: usize = 16;

pub struct Record {
    heap: Heap,
    /// Each is at least twice as long as the one before, and the last is current. The outgrown ones are
    /// kept, since an interrupted access may be reading one.
    vectors: [AtomicUsize; 24],
    message: Room,
    has_message: AtomicBool,
    /// The thread's pointer.
    pub thread: usize,
    /// The next of the records that have yet to be listed.
    pub next_arrival: AtomicUsize,
}

/// A part of the heap that is used again, by each module that has a slot or by each message.
#[derive(Default)]
struct Room {
    start: AtomicUsize,
    size: AtomicUsize,
}

impl Room {
    fn set(&self, start: usize, size: usize) {
        // In this order, a signal handler never finds a start without its size.
        self.size.store(size, Release);
        self.start.store(start, Release);
    }

    /// Zeroed memory: its own if that fits, or else more.
    fn renew(&self, layout: Layout, heap: &Heap) -> Option<usize> {
        let (start, size) = (self.start.load(SeqCst), self.size.load(SeqCst));
        if start != 0 && start.is_multiple_of(layout.align()) && size >= layout.size() {
            // SAFETY: it is this thread's memory, and whatever used it last has gone.
            unsafe { (start as *mut u8).write_bytes(0, layout.size()) };
            return Some(start);
        }
        // Doubling bounds what a series of ever larger users wastes.
        let size = layout.size().max(2 * size.min(layout.size()));
        let start = heap.allocate(Layout::from_size_align(size, layout.align()).ok()?)?;
        self.set(start, size);
        Some(start)
    }
}

/// What the assembly in `arch` reads: a length, the record, then a block's address or 0 for each
/// slot. A [`Room`] for each slot follows.
#[derive(Clone, Copy, PartialEq)]
struct Vector(*const usize);

/// The word in our static TLS that points to the calling thread's vector.
fn vector_word() -> &'static AtomicUsize {
    let address = arch::thread_pointer().wrapping_add(arch::vector_offset());
    // SAFETY: the word lives as long as the thread, and the reference does not leave this module.
    unsafe { AtomicUsize::from_ptr(address as *mut usize) }
}

impl Vector {
    fn current() -> Self {
        Self(vector_word().load(SeqCst) as *const usize)
    }

    fn blocks<'a>(self) -> &'a [AtomicUsize] {
        // SAFETY: a vector lasts as long as its record, and its first word is its length.
        unsafe { core::slice::from_raw_parts(self.0.add(VECTOR_HEADER).cast(), self.0.read()) }
    }

    fn rooms<'a>(self) -> &'a [Room] {
        let blocks = self.blocks();
        // SAFETY: `grow` allocates them after the blocks.
        unsafe { core::slice::from_raw_parts(blocks.as_ptr_range().end.cast(), blocks.len()) }
    }
}

/// The calling thread's block, if it has made one.
pub fn own_block(slot: usize) -> Option<usize> {
    let block = Vector::current().blocks().get(slot)?.load(Relaxed);
    (block != 0).then_some(block)
}

/// The calling thread's record. Only this form of it allocates.
#[derive(Clone, Copy)]
pub struct OwnRecord(*const Record);

impl OwnRecord {
    /// `None` until the thread has needed anything.
    pub fn get() -> Option<Self> {
        // SAFETY: the second word of a vector is its record, or null in the empty one.
        let record = unsafe { Vector::current().0.cast::<*const Record>().add(1).read() };
        (!record.is_null()).then_some(Self(record))
    }

    /// Gives the calling thread, which has none, a record that lies in its own heap.
    pub fn create(signals: &SignalsBlocked) -> Option<Self> {
        let heap = Heap::default();
        let record = heap.allocate(Layout::new::<Record>())? as *mut Record;
        // SAFETY: the allocation is new, and zeros are a record with nothing in it.
        unsafe { ((*record).heap, (*record).thread) = (heap, arch::thread_pointer()) };
        Self(record).grow(&Templates::new(), signals)?;
        Some(Self(record))
    }

    pub fn shared(&self) -> &Record {
        // SAFETY: a record is freed only when its thread is gone, and this type is not `Send`.
        unsafe { &*self.0 }
    }

    /// Gives the thread its first vector, or a longer one with an entry for every module.
    fn grow(self, templates: &Templates, _signals: &SignalsBlocked) -> Option<()> {
        let (record, old) = (self.shared(), Vector::current());
        let length = (FIRST_VECTOR.max(2 * old.blocks().len())).max(templates.len());
        let size = size_of::<usize>() * (VECTOR_HEADER + length) + size_of::<Room>() * length;
        let layout = Layout::from_size_align(size, align_of::<usize>()).ok()?;
        let new = Vector(record.heap.allocate(layout)? as *const usize);
        // SAFETY: the allocation is new, and starts with room for the header.
        unsafe { (new.0 as *mut [usize; VECTOR_HEADER]).write([length, self.0 as usize]) };
        for (slot, (block, room)) in old.blocks().iter().zip(old.rooms()).enumerate() {
            new.rooms()[slot].set(room.start.load(SeqCst), room.size.load(SeqCst));
            // Another thread may be clearing the entries of a module that has left the table.
            if matches!(templates.get(slot), Some(Some(_))) {
                new.blocks()[slot].store(block.load(SeqCst), SeqCst);
            }
        }
        let unused = record.vectors.iter().find(|it| it.load(SeqCst) == 0);
        unused?.store(new.0 as usize, SeqCst);
        vector_word().store(new.0 as usize, SeqCst);
        Some(())
    }

    /// Makes the thread's block of a module. `templates` must be the current reading of the table.
    pub fn create_block(self, slot: usize, templates: &Templates) -> Option<usize> {
        let template = templates.get(slot)?.as_deref()?;
        // A handler may make the same block at any point, or replace the vector. Each round then
        // ends in a write that is not seen, and the next finds or makes the block.
        loop {
            if let Some(block) = own_block(slot) {
                return Some(block);
            }
            let vector = Vector::current();
            match vector.rooms().get(slot) {
                Some(room) if room.start.load(SeqCst) == 0 => {
                    let fresh = Room::default();
                    let block = self.fill(&fresh, template)?;
                    if (vector.blocks()[slot].compare_exchange(0, block, SeqCst, SeqCst)).is_ok() {
                        room.set(fresh.start.into_inner(), fresh.size.into_inner());
                    }
                }
                _ => self.create_undisturbed(slot, template, templates)?,
            }
        }
    }

    /// The rarer cases, which are worth two system calls: a short vector, or a room to use again.
    fn create_undisturbed(self, slot: usize, template: &Template, all: &Templates) -> Option<()> {
        let signals = SignalsBlocked::new();
        while Vector::current().blocks().len() <= slot {
            self.grow(all, &signals)?;
        }
        if own_block(slot).is_none() {
            let vector = Vector::current();
            vector.blocks()[slot].store(self.fill(&vector.rooms()[slot], template)?, SeqCst);
        }
        Some(())
    }

    /// The address of a block with its initial values.
    fn fill(self, room: &Room, template: &Template) -> Option<usize> {
        if let Some(offset) = template.begin_use() {
            return Some(arch::thread_pointer().wrapping_add(offset));
        }
        let allocation = room.renew(template.layout, &self.shared().heap)?;
        // SAFETY: it is zeroed and fits, and an image stays mapped while the table has its template.
        unsafe { template.initialise(allocation as *mut u8) };
        Some(allocation + template.lead)
    }

    /// Keeps `text` for the next [`take_message`](Self::take_message).
    pub fn set_message(self, text: &[u8]) -> Option<()> {
        let (record, layout) = (self.shared(), Layout::array::<u8>(text.len() + 1).ok()?);
        let copy = record.message.renew(layout, &record.heap)?;
        // SAFETY: the zeroed memory has room for the text and a NUL.
        unsafe { (copy as *mut u8).copy_from(text.as_ptr(), text.len()) };
        record.has_message.store(true, Relaxed);
        Some(())
    }

    /// The message as a C string, once. It lasts until the next is set.
    pub fn take_message(self) -> Option<*const c_char> {
        let record = self.shared();
        let text = record.message.start.load(Relaxed) as *const c_char;
        let has_message = record.has_message.load(Relaxed);
        record.has_message.store(false, Relaxed);
        has_message.then_some(text)
    }
}

impl Record {
    /// A module's entry in each of the vectors.
    pub fn entries(&self, slot: usize) -> impl Iterator<Item = &AtomicUsize> {
        let vectors = self.vectors.iter().map(|vector| vector.load(SeqCst));
        vectors
            .take_while(|&vector| vector != 0)
            .filter_map(move |vector| Vector(vector as *const usize).blocks().get(slot))
    }

    /// Frees a record with all of its thread's blocks.
    ///
    /// # Safety
    /// Its thread must be gone, and nothing may use the record again.
    pub unsafe fn free(record: *const Self) {
        // SAFETY: the caller's promise. The heap is moved out first, as the record lies in it.
        unsafe { (&raw const (*record).heap).read().release() };
    }
}

//! Small functions that add a fourth argument and jump to a target.
//!
//! The first are built into the program. Further ones come a page at a time: identical code,
//! followed by a page of data, so that code is written only once.

use super::Mapping;
use crate::arch::{self, THUNK_SIZE};
use crate::error::Result;
use crate::os::{Masked, Mutex, pages};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// More than the number of distinct targets in the crate.
const TARGETS: usize = 16;

/// How many functions an importer can have a thunk of its own for.
const SLOTS: usize = 9;

pub static THUNKS: Mutex<Thunks> = Mutex::new(Thunks {
    unused: 0..0,
    free: [(0, 0); TARGETS],
});

/// A released thunk is only reused for the same target, because loaded code may keep a pointer to
/// `dlsym` for longer than the library that it came from.
pub struct Thunks {
    unused: core::ops::Range<usize>,
    /// Each target with the head of its free list.
    free: [(usize, usize); TARGETS],
}

#[repr(C)]
struct Data {
    context: AtomicUsize,
    target: AtomicUsize,
    /// The next thunk of its free list, or of its owner.
    next: AtomicUsize,
}

/// One library's thunks, released on drop.
pub struct OwnedThunks {
    slots: [AtomicUsize; SLOTS],
    /// The head of the list of all of them.
    newest: AtomicUsize,
}

impl OwnedThunks {
    pub const fn new() -> Self {
        Self {
            slots: [const { AtomicUsize::new(0) }; SLOTS],
            newest: AtomicUsize::new(0),
        }
    }

    /// A new function that calls `target` with its own first three arguments and `context`.
    pub fn create(&self, target: usize, context: usize) -> Result<usize> {
        self.add(&mut Masked::lock(&THUNKS), target, context)
    }

    /// As `create`, but the same function each time that `slot` is given.
    pub fn get_or_create(&self, slot: usize, target: usize, context: usize) -> Result<usize> {
        let slot = &self.slots[slot];
        if slot.load(Acquire) == 0 {
            let mut thunks = Masked::lock(&THUNKS);
            if slot.load(Acquire) == 0 {
                slot.store(self.add(&mut thunks, target, context)?, Release);
            }
        }
        Ok(slot.load(Acquire))
    }

    fn add(&self, thunks: &mut Thunks, target: usize, context: usize) -> Result<usize> {
        let thunk = thunks.create(target, context)?;
        // SAFETY: it has just been created.
        unsafe { data(thunk) }
            .next
            .store(self.newest.swap(thunk, Relaxed), Relaxed);
        Ok(thunk)
    }
}

impl Drop for OwnedThunks {
    fn drop(&mut self) {
        let mut thunk = *self.newest.get_mut();
        let mut thunks = None;
        while thunk != 0 {
            // SAFETY: the list holds each of our thunks once.
            unsafe {
                let next = data(thunk).next.load(Relaxed);
                thunks
                    .get_or_insert_with(|| Masked::lock(&THUNKS))
                    .release(thunk);
                thunk = next;
            }
        }
    }
}

impl Thunks {
    fn create(&mut self, target: usize, context: usize) -> Result<usize> {
        let thunk = match *self.free_list(target) {
            0 => self.take_unused()?,
            thunk => thunk,
        };
        // SAFETY: it is one of ours.
        let data = unsafe { data(thunk) };
        *self.free_list(target) = data.next.swap(0, Relaxed);
        data.context.store(context, Relaxed);
        data.target.store(target, Relaxed);
        Ok(thunk)
    }

    /// From now on the thunk passes 0, until it is reused.
    ///
    /// # Safety
    /// `thunk` must come from `create`, and be released only once.
    unsafe fn release(&mut self, thunk: usize) {
        // SAFETY: the caller's promise.
        let data = unsafe { data(thunk) };
        data.context.store(0, Relaxed);
        let head = self.free_list(data.target.load(Relaxed));
        data.next.store(core::mem::replace(head, thunk), Relaxed);
    }

    fn free_list(&mut self, target: usize) -> &mut usize {
        let list = self
            .free
            .iter_mut()
            .find(|list| list.0 == target || list.0 == 0);
        let list = list.expect("TARGETS covers every target");
        list.0 = target;
        &mut list.1
    }

    fn take_unused(&mut self) -> Result<usize> {
        if self.unused.end == 0 {
            self.unused = built_in();
        } else if self.unused.is_empty() {
            let page = pages::size();
            let start = Mapping::lasting_code(1, |code| {
                code.as_chunks_mut().0.fill(arch::thunk_code(page))
            })?;
            self.unused = start..start + page;
        }
        self.unused.start += THUNK_SIZE;
        Ok(self.unused.start - THUNK_SIZE)
    }
}

/// # Safety
/// `thunk` must be a thunk's address.
unsafe fn data(thunk: usize) -> &'static Data {
    let distance = match built_in().contains(&thunk) {
        true => (arch::THUNK_DATA.as_ptr() as usize).wrapping_sub(built_in().start),
        false => pages::size(),
    };
    // SAFETY: that is where its data lies, which is never unmapped.
    unsafe { &*(thunk.wrapping_add(distance) as *const Data) }
}

fn built_in() -> core::ops::Range<usize> {
    let start = arch::built_in_thunks as *const () as usize;
    start..start + arch::BUILT_IN_THUNKS * THUNK_SIZE
}

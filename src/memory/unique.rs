//! A box whose address can be kept from ever coming to mean anything else.
//!
//! C code's handle to a library is the address of its link map, and a closed handle must not be
//! taken for the next library's. So these come from address space that is used once. Its pages go
//! back to the kernel, but stay reserved.

use super::Mapping;
use crate::os::{Access, Advice, Mutex, pages};
use alloc::{boxed::Box, vec::Vec};
use core::ops::{Deref, Range};
use core::ptr::NonNull;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

/// A page starts with a slot that counts its live values.
const SLOT: usize = 64;
const RESERVATION: usize = 4 << 20;

/// Only the holder of the loader's lock takes it.
static SPACE: Mutex<Space> = Mutex::new(Space {
    unused: 0..0,
    pages: Vec::new(),
});

struct Space {
    unused: Range<usize>,
    /// The pages that have been begun and not given back.
    pages: Vec<usize>,
}

pub struct UniqueBox<T> {
    value: NonNull<T>,
    is_on_heap: bool,
    is_exposed: AtomicBool,
}

// SAFETY: it owns its value, as a box does.
unsafe impl<T: Send> Send for UniqueBox<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for UniqueBox<T> {}

/// # Safety
/// `address` must be in a page that has been begun.
unsafe fn live_count<'a>(address: usize) -> &'a AtomicUsize {
    // SAFETY: such a page stays mapped, and starts with its count.
    unsafe { &*((address / pages::size() * pages::size()) as *const AtomicUsize) }
}

impl Space {
    fn take(&mut self) -> Option<usize> {
        if self.unused.is_empty() {
            let start = Mapping::anonymous(RESERVATION, 1, Access::WRITE)
                .ok()?
                .leak();
            self.unused = start..start + RESERVATION;
        }
        if self.unused.start.is_multiple_of(pages::size()) {
            // SAFETY: each has been begun. All are full, so none is given another value.
            let is_dead = |page: &mut usize| unsafe { live_count(*page) }.load(SeqCst) == 0;
            for page in self.pages.extract_if(.., is_dead) {
                // SAFETY: it has no live value.
                unsafe { pages::advise(page, pages::size(), Advice::Discard) };
            }
            self.pages.push(self.unused.start);
            self.unused.start += SLOT;
        }
        let slot = self.unused.start;
        self.unused.start += SLOT;
        // SAFETY: its page has been begun.
        unsafe { live_count(slot) }.fetch_add(1, SeqCst);
        Some(slot)
    }
}

impl<T> UniqueBox<T> {
    /// Unless it is `likely_exposed`, it goes on the heap, where it is never freed once exposed.
    pub fn new(value: T, likely_exposed: bool) -> Self {
        const { assert!(size_of::<T>() <= SLOT && !core::mem::needs_drop::<T>()) };
        let slot = likely_exposed
            .then(|| NonNull::new(SPACE.lock().take()? as *mut T))
            .flatten();
        Self {
            value: match slot {
                Some(slot) => {
                    // SAFETY: the slot is unused, and large and aligned enough.
                    unsafe { slot.write(value) };
                    slot
                }
                None => NonNull::from(Box::leak(Box::new(value))),
            },
            is_on_heap: slot.is_none(),
            is_exposed: AtomicBool::new(false),
        }
    }

    /// From now on no other value is ever given its address.
    pub fn expose(&self) {
        self.is_exposed.store(true, SeqCst);
    }
}

impl<T> Deref for UniqueBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the value lives as long as the box.
        unsafe { self.value.as_ref() }
    }
}

impl<T> Drop for UniqueBox<T> {
    fn drop(&mut self) {
        // SAFETY: `new` took the value's place from the heap or from a page that it had begun.
        unsafe {
            if !self.is_on_heap {
                live_count(self.value.as_ptr() as usize).fetch_sub(1, SeqCst);
            } else if !*self.is_exposed.get_mut() {
                drop(Box::from_raw(self.value.as_ptr()));
            }
        }
    }
}

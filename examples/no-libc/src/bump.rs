//! The simplest allocator: it hands out a zeroed range in order, and takes nothing back.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub const SIZE: usize = 16 << 20;

/// Takes a block from the [`SIZE`] bytes at `start`, of which `used` are gone.
pub fn take(start: usize, used: &AtomicUsize, layout: Layout) -> Option<NonNull<u8>> {
    let block = |used: usize| (start + used).next_multiple_of(layout.align());
    let after = |used| Some(block(used) + layout.size() - start).filter(|&end| end <= SIZE);
    NonNull::new(block(used.fetch_update(Relaxed, Relaxed, after).ok()?) as *mut u8)
}

pub struct Heap;

// SAFETY: each block is a part of `BYTES` that has not been given out before.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        static mut BYTES: [u8; SIZE] = [0; SIZE];
        static USED: AtomicUsize = AtomicUsize::new(0);
        take(&raw mut BYTES as usize, &USED, layout).map_or(null_mut(), NonNull::as_ptr)
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

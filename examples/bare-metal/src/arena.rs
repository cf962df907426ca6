//! Memory for the heap and for libraries. It is handed out in order, and never taken back.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use sograft::{Access, Memory};

/// Free memory above the kernel, in a machine with QEMU's default of 128 MiB.
const FREE: core::ops::Range<usize> = 32 << 20..96 << 20;

pub struct Arena;

// SAFETY: each block is new and zeroed, and the page tables allow every access to it.
unsafe impl Memory for Arena {
    fn allocate(&self, layout: Layout) -> Option<NonNull<u8>> {
        static NEXT: AtomicUsize = AtomicUsize::new(FREE.start);
        let room = layout.size() + layout.align();
        let start = Some(NEXT.fetch_add(room, Relaxed)).filter(|start| start + room <= FREE.end)?;
        let block = NonNull::new(start.next_multiple_of(layout.align()) as *mut u8)?;
        // SAFETY: the block is mapped, and nothing else has been given it.
        unsafe { block.write_bytes(0, layout.size()) };
        Some(block)
    }

    unsafe fn protect(&self, _: NonNull<u8>, _: usize, _: Access) -> bool {
        true
    }

    unsafe fn release(&self, _: NonNull<u8>, _: Layout) {}
}

// SAFETY: as above.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.allocate(layout).map_or(null_mut(), NonNull::as_ptr)
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

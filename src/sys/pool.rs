//! An allocator that a signal handler can use, because it never calls `malloc`.

use super::{Access, Mapping};
use core::alloc::Layout;

const SMALLEST: usize = 32;
/// Larger blocks get pages of their own. No page is smaller, so small blocks are self-aligned.
const LARGEST: usize = 4096;
const CLASSES: usize = (LARGEST / SMALLEST).ilog2() as usize + 1;

/// Free lists of power-of-two blocks, each linked through its first word.
pub struct Pool {
    free: [usize; CLASSES],
}

fn class(layout: Layout) -> Option<usize> {
    let size = layout
        .size()
        .max(layout.align())
        .max(SMALLEST)
        .next_power_of_two();
    (size <= LARGEST).then(|| (size / SMALLEST).ilog2() as usize)
}

impl Pool {
    pub const fn new() -> Self {
        Self { free: [0; CLASSES] }
    }

    /// The address of a zeroed block.
    pub fn allocate(&mut self, layout: Layout) -> Option<usize> {
        let Some(class) = class(layout) else {
            let pages = Mapping::anonymous(layout.size().max(1), layout.align(), Access::WRITE);
            return pages.ok().map(Mapping::leak);
        };
        let size = SMALLEST << class;
        if self.free[class] == 0 {
            let page = super::page_size();
            let start = Mapping::anonymous(page, 1, Access::WRITE).ok()?.leak();
            for block in (start..start + page).step_by(size) {
                // SAFETY: the page is new, so the block is unused.
                unsafe { self.push(class, block) };
            }
        }
        let block = self.free[class];
        // SAFETY: a free block is `size` writable bytes that start with the link.
        unsafe {
            self.free[class] = (block as *const usize).read();
            (block as *mut u8).write_bytes(0, size);
        }
        Some(block)
    }

    /// # Safety
    /// `block` must come from `allocate` with this layout, and is not used again.
    pub unsafe fn release(&mut self, block: usize, layout: Layout) {
        // SAFETY: the caller's promise; a large block owns its pages.
        unsafe {
            match class(layout) {
                Some(class) => self.push(class, block),
                None => drop(rustix::mm::munmap(block as *mut _, layout.size().max(1))),
            }
        }
    }

    /// # Safety
    /// `block` must be unused and of this class.
    unsafe fn push(&mut self, class: usize, block: usize) {
        // SAFETY: the caller's promise.
        unsafe { (block as *mut usize).write(self.free[class]) };
        self.free[class] = block;
    }
}

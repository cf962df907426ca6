//! What each module's blocks are made from, in a table that signal handlers read.

use crate::os::Published;
use alloc::{sync::Arc, vec::Vec};
use core::alloc::Layout;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// By slot. A thread makes a block inside one read, so an update waits for those being made.
pub static TEMPLATES: Published<Templates> = Published::new(Vec::new(), Vec::new());

pub type Templates = Vec<Option<Arc<Template>>>;

// Any other state is the block's offset from the thread pointer, which is never this far. On RISC-V
// it may be zero.
const UNUSED: usize = 1 << 63;
const ALLOCATED: usize = UNUSED + 1;

pub struct Template {
    image: usize,
    pub image_size: usize,
    /// The block starts `lead` bytes into an allocation of this layout, because a variable's
    /// alignment is relative to the segment's link-time address.
    pub layout: Layout,
    pub lead: usize,
    state: AtomicUsize,
}

impl Template {
    pub fn new(image: usize, image_size: usize, layout: Layout, lead: usize) -> Self {
        Self {
            image,
            image_size,
            layout,
            lead,
            state: AtomicUsize::new(UNUSED),
        }
    }

    /// Writes the initial values.
    ///
    /// # Safety
    /// `allocation` must be zeroed and fit the layout, and the module's image must be mapped.
    pub unsafe fn initialise(&self, allocation: *mut u8) {
        // SAFETY: the caller's promise; the layout has room for the image after the lead.
        unsafe { (allocation.add(self.lead)).copy_from(self.image as *const u8, self.image_size) };
    }

    /// The block's offset from the thread pointer, if it is in the arena.
    pub fn fixed_offset(&self) -> Option<usize> {
        Some(self.state.load(SeqCst)).filter(|&state| state != UNUSED && state != ALLOCATED)
    }

    /// As `fixed_offset`, for a thread that will otherwise allocate a block.
    pub fn begin_use(&self) -> Option<usize> {
        if self.state.load(SeqCst) == UNUSED {
            let _ = self
                .state
                .compare_exchange(UNUSED, ALLOCATED, SeqCst, SeqCst);
        }
        self.fixed_offset()
    }

    /// Moves the blocks to `offset`, unless `has_blocks` finds one or a thread makes one meanwhile.
    pub fn fix(&self, offset: usize, has_blocks: impl FnOnce() -> bool) -> bool {
        // The threads that had one may be gone by now.
        if self.state.swap(UNUSED, SeqCst) == ALLOCATED {
            TEMPLATES.update(|_| {});
            if has_blocks() {
                self.state.store(ALLOCATED, SeqCst);
            }
        }
        (self.state.compare_exchange(UNUSED, offset, SeqCst, SeqCst)).is_ok()
    }
}

//! A thread's text for `dlerror`.

use crate::sys::Pool;
use core::alloc::Layout;
use core::ffi::c_char;

/// All zeros is one without a text.
pub struct Message {
    /// A C string in the pool, and the size of its allocation.
    text: usize,
    size: usize,
    /// `dlerror` has yet to give it.
    pub is_pending: bool,
}

fn layout(size: usize) -> Layout {
    Layout::array::<u8>(size).expect("it is the size of a slice")
}

impl Message {
    /// # Safety
    /// As for [`free`](Self::free).
    pub unsafe fn replace(&mut self, text: &[u8], pool: &mut Pool) -> Option<()> {
        let size = text.len() + 1;
        let copy = pool.allocate(layout(size))?;
        // SAFETY: the zeroed allocation has room for the text and a NUL; and the caller's promise.
        unsafe {
            (copy as *mut u8).copy_from(text.as_ptr(), text.len());
            self.free(pool);
        }
        (self.text, self.size, self.is_pending) = (copy, size, true);
        Some(())
    }

    /// The text if it is pending, or null. It lasts until it is replaced.
    pub fn take(&mut self) -> *const c_char {
        match core::mem::take(&mut self.is_pending) {
            true => self.text as *const c_char,
            false => core::ptr::null(),
        }
    }

    /// # Safety
    /// `pool` must be the one that holds the text, which is not used again.
    pub unsafe fn free(&mut self, pool: &mut Pool) {
        if self.text != 0 {
            // SAFETY: the caller's promise.
            unsafe { pool.release(self.text, layout(self.size)) };
        }
    }
}

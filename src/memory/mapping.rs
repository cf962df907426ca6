//! Owned address ranges, from the kernel or from the embedder.

use super::Memory;
use crate::error::{Error, ErrorKind, Result};
use crate::os::{Access, Advice, Errno, Offset, Placement, failed, file, pages};
use alloc::sync::Arc;
use core::alloc::Layout;
use core::ptr::NonNull;

/// A range of whole pages, released on drop.
pub struct Mapping {
    start: usize,
    length: usize,
    supplier: Option<(Arc<dyn Memory>, Layout)>,
}

impl Mapping {
    /// Zeroed pages. It does not touch the heap.
    pub fn anonymous(length: usize, align: usize, access: Access) -> Result<Self, Errno> {
        Self::anonymous_near(0, length, align, access)
    }

    /// Zeroed pages, at `wish` if that is free.
    pub fn anonymous_near(
        wish: usize,
        length: usize,
        align: usize,
        access: Access,
    ) -> Result<Self, Errno> {
        let length = length.next_multiple_of(pages::size());
        let slack = align.saturating_sub(pages::size());
        let mut mapping = Self::new(wish, length + slack, access, None)?;
        let head = mapping.start.next_multiple_of(align) - mapping.start;
        mapping.trim(head, length)?;
        Ok(mapping)
    }

    /// A private view of a file or of zeros, at `wish` if that is free. `length` is whole pages,
    /// and may pass the file's end.
    pub fn new(
        wish: usize,
        length: usize,
        access: Access,
        source: Option<(file::Borrowed<'_>, Offset)>,
    ) -> Result<Self, Errno> {
        Ok(Self {
            // SAFETY: this placement replaces nothing.
            start: unsafe { pages::map(Placement::Near(wish), length, access, source) }?,
            length,
            supplier: None,
        })
    }

    /// Pages that are never unmapped: one of code, which `write` fills, then `data` writable ones.
    /// Gives the address of the first.
    pub fn lasting_code(data: usize, write: impl FnOnce(&mut [u8])) -> Result<usize> {
        let page = pages::size();
        let code = Self::anonymous((1 + data) * page, 1, Access::WRITE)
            .map_err(|errno| failed("mmap", errno))?;
        // SAFETY: the first page is new, writable and not yet handed out.
        unsafe {
            write(core::slice::from_raw_parts_mut(code.start as *mut u8, page));
            crate::arch::flush_instructions(code.start, page);
            code.protect(code.start, page, Access::EXECUTE)?;
        }
        Ok(code.leak())
    }

    /// Keeps `length` bytes from `head` on, and gives back the rest.
    pub fn trim(&mut self, head: usize, length: usize) -> Result<(), Errno> {
        assert!(self.supplier.is_none() && head + length <= self.length);
        if head > 0 {
            // SAFETY: the pages are ours, and `&mut self` shows that nothing views them.
            unsafe { pages::unmap(self.start, head) }?;
            (self.start, self.length) = (self.start + head, self.length - head);
        }
        if length < self.length {
            // SAFETY: as above.
            unsafe { pages::unmap(self.start + length, self.length - length) }?;
            self.length = length;
        }
        Ok(())
    }

    pub fn supplied(memory: &Arc<dyn Memory>, length: usize, align: usize) -> Result<Self> {
        let refused = || {
            Error::new(
                ErrorKind::System,
                alloc::format!("the supplied memory has no room for {length} bytes"),
            )
        };
        let layout = Layout::from_size_align(length, align).map_err(|_| refused())?;
        let start = memory.allocate(layout).ok_or_else(refused)?.as_ptr() as usize;
        Ok(Self {
            start,
            length,
            supplier: Some((memory.clone(), layout)),
        })
    }

    /// Replaces pages with a view of a file, or with zeros. `populate` copies them in at once,
    /// which is cheaper than a fault for each.
    pub fn overlay(
        &mut self,
        start: usize,
        length: usize,
        access: Access,
        source: Option<(file::Borrowed<'_>, Offset)>,
        populate: bool,
    ) -> Result<(), Errno> {
        assert!(self.supplier.is_none() && self.contains(start, length));
        // SAFETY: the pages are ours, and `&mut self` shows that nothing views them.
        unsafe { pages::map(Placement::Over { start, populate }, length, access, source) }.map(drop)
    }

    /// Says how a range is going to be used. Kernels before 5.14 do not listen.
    pub fn hint(&self, start: usize, length: usize, advice: Advice) {
        if self.contains(start, length) && !matches!(advice, Advice::Discard) {
            let lead = start % pages::size();
            // SAFETY: it changes no contents.
            unsafe { pages::advise(start - lead, lead + length, advice) };
        }
    }

    /// # Safety
    /// Nothing may depend on access that the pages lose.
    pub unsafe fn protect(&self, start: usize, length: usize, access: Access) -> Result<()> {
        assert!(self.contains(start, length));
        match (&self.supplier, NonNull::new(start as *mut u8)) {
            // SAFETY: the range lies in our block.
            (Some((memory, _)), Some(start)) => unsafe { memory.protect(start, length, access) }
                .then_some(())
                .ok_or_else(|| {
                    Error::new(
                        ErrorKind::System,
                        "the supplied memory refused a change of access",
                    )
                }),
            _ => {
                // SAFETY: the caller's promise.
                unsafe { pages::protect(start, length, access, 0) }
                    .map_err(|errno| failed("mprotect", errno))
            }
        }
    }

    /// Adds one of the CPU's own `PROT_` flags to `access`. A CPU or a kernel without that check
    /// refuses, which is harmless. Supplied memory is the embedder's to protect.
    ///
    /// # Safety
    /// As for [`protect`](Self::protect).
    pub unsafe fn harden(&self, start: usize, length: usize, access: Access, flag: u32) {
        assert!(self.contains(start, length));
        if self.supplier.is_none() {
            // SAFETY: the caller's promise.
            let _ = unsafe { pages::protect(start, length, access, flag) };
        }
    }

    fn contains(&self, start: usize, length: usize) -> bool {
        start >= self.start && start - self.start + length <= self.length
    }

    #[inline]
    pub fn start(&self) -> usize {
        self.start
    }

    /// Gives up ownership without releasing the pages.
    pub fn leak(self) -> usize {
        core::mem::ManuallyDrop::new(self).start
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        match (&self.supplier, NonNull::new(self.start as *mut u8)) {
            // SAFETY: the block came from this allocator, and its views have been dropped.
            (Some((memory, layout)), Some(start)) => unsafe {
                if memory.protect(start, self.length, Access::WRITE) {
                    memory.release(start, *layout);
                }
            },
            // SAFETY: the pages are ours, and their views have been dropped.
            _ => drop(unsafe { pages::unmap(self.start, self.length) }),
        }
    }
}

//! Owned address ranges, from the kernel or from the embedder.

use super::{failed, file::Offset};
use crate::error::{Error, ErrorKind, Result};
use alloc::sync::Arc;
use core::alloc::Layout;
use core::ffi::c_void;
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use rustix::fd::BorrowedFd;
use rustix::io::Errno;
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

/// What may be done with a range of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// It may be read.
    pub read: bool,
    /// It may be written.
    pub write: bool,
    /// It may be run.
    pub execute: bool,
}

impl Access {
    pub(crate) const NONE: Self = Self {
        read: false,
        write: false,
        execute: false,
    };
    pub(crate) const READ: Self = Self {
        read: true,
        ..Self::NONE
    };
    pub(crate) const WRITE: Self = Self {
        write: true,
        ..Self::READ
    };
    pub(crate) const EXECUTE: Self = Self {
        execute: true,
        ..Self::READ
    };

    fn flags(self) -> ProtFlags {
        let mut flags = ProtFlags::empty();
        flags.set(ProtFlags::READ, self.read);
        flags.set(ProtFlags::WRITE, self.write);
        flags.set(ProtFlags::EXEC, self.execute);
        flags
    }
}

/// Memory for library images, supplied by the embedder in place of `mmap`.
///
/// # Safety
/// A block from [`allocate`](Self::allocate) must fit its layout, be zeroed, readable and
/// writable, and be left alone until it is released. After [`protect`](Self::protect) succeeds,
/// the range must allow at least the access asked for.
pub unsafe trait Memory: Send + Sync + 'static {
    /// Gives a block whose size and alignment are multiples of the page size, or `None`.
    fn allocate(&self, layout: Layout) -> Option<NonNull<u8>>;

    /// Sets the access to whole pages of a block, and says whether it could. Memory that always
    /// allows everything need only return `true`.
    ///
    /// # Safety
    /// The range must lie in a live block from this allocator.
    unsafe fn protect(&self, start: NonNull<u8>, length: usize, access: Access) -> bool;

    /// Takes a block back. It has been made readable and writable again.
    ///
    /// # Safety
    /// `start` and `layout` must be those of a live block, which is not used again.
    unsafe fn release(&self, start: NonNull<u8>, layout: Layout);
}

#[inline]
pub fn page_size() -> usize {
    static MEASURED: AtomicUsize = AtomicUsize::new(0);
    if let Some(size) = crate::arch::PAGE_SIZE {
        return size;
    }
    if MEASURED.load(Relaxed) == 0 {
        MEASURED.store(measure_page_size(), Relaxed);
    }
    MEASURED.load(Relaxed)
}

#[cfg(feature = "std")]
fn measure_page_size() -> usize {
    const AT_PAGESZ: core::ffi::c_ulong = 6;
    unsafe extern "C" {
        safe fn getauxval(kind: core::ffi::c_ulong) -> core::ffi::c_ulong;
    }
    getauxval(AT_PAGESZ) as usize
}

/// A program without libc has no auxiliary vector at hand, but the kernel rejects an address that
/// is not on a page boundary, even for an empty range.
#[cfg(not(feature = "std"))]
fn measure_page_size() -> usize {
    // SAFETY: the range is empty, so nothing changes.
    let is_boundary =
        |&size: &usize| unsafe { protect(size, 0, Access::NONE) } != Err(Errno::INVAL);
    [4 << 10, 16 << 10]
        .into_iter()
        .find(is_boundary)
        .unwrap_or(64 << 10)
}

/// # Safety
/// Nothing may depend on access that the pages lose.
pub unsafe fn protect(start: usize, length: usize, access: Access) -> Result<(), Errno> {
    let flags = MprotectFlags::from_bits_retain(access.flags().bits());
    // SAFETY: the caller's promise.
    unsafe { mm::mprotect(start as *mut c_void, length, flags) }
}

/// A range of whole pages, released on drop.
pub struct Mapping {
    start: usize,
    length: usize,
    supplier: Option<(Arc<dyn Memory>, Layout)>,
}

impl Mapping {
    /// Zeroed pages. It does not touch the heap.
    pub fn anonymous(length: usize, align: usize, access: Access) -> Result<Self, Errno> {
        let length = length.next_multiple_of(page_size());
        let slack = align.saturating_sub(page_size());
        // SAFETY: the kernel chooses a free range.
        let start = unsafe {
            mm::mmap_anonymous(
                null_mut(),
                length + slack,
                access.flags(),
                MapFlags::PRIVATE,
            )
        }?;
        let mut mapping = Self {
            start: start as usize,
            length: length + slack,
            supplier: None,
        };
        let head = mapping.start.next_multiple_of(align) - mapping.start;
        mapping.trim(head, length)?;
        Ok(mapping)
    }

    /// Pages that are never unmapped: one of code, which `write` fills, then `data` writable ones.
    /// Gives the address of the first.
    pub fn lasting_code(data: usize, write: impl FnOnce(&mut [u8])) -> Result<usize> {
        let page = page_size();
        let pages = Self::anonymous((1 + data) * page, 1, Access::WRITE)
            .map_err(|errno| failed("mmap", errno))?;
        // SAFETY: the first page is new, writable and not yet handed out.
        unsafe {
            write(core::slice::from_raw_parts_mut(
                pages.start as *mut u8,
                page,
            ));
            crate::arch::flush_instructions(pages.start, page);
            pages.protect(pages.start, page, Access::EXECUTE)?;
        }
        Ok(pages.leak())
    }

    /// Keeps `length` bytes from `head` on, and gives back the rest.
    pub fn trim(&mut self, head: usize, length: usize) -> Result<(), Errno> {
        assert!(self.supplier.is_none() && head + length <= self.length);
        if head > 0 {
            // SAFETY: the pages are ours, and `&mut self` shows that nothing views them.
            unsafe { mm::munmap(self.start as *mut c_void, head) }?;
            (self.start, self.length) = (self.start + head, self.length - head);
        }
        if length < self.length {
            // SAFETY: as above.
            unsafe { mm::munmap((self.start + length) as *mut c_void, self.length - length) }?;
            self.length = length;
        }
        Ok(())
    }

    /// A private view of a file. `length` is whole pages, and may pass the file's end.
    pub fn file(
        file: BorrowedFd<'_>,
        offset: Offset,
        length: usize,
        access: Access,
    ) -> Result<Self, Errno> {
        // SAFETY: the kernel chooses a free range.
        let start = unsafe {
            mm::mmap(
                null_mut(),
                length,
                access.flags(),
                MapFlags::PRIVATE,
                file,
                offset.0 as u64,
            )
        }?;
        Ok(Self {
            start: start as usize,
            length,
            supplier: None,
        })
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
        source: Option<(BorrowedFd<'_>, Offset)>,
        populate: bool,
    ) -> Result<(), Errno> {
        assert!(self.supplier.is_none() && self.contains(start, length));
        let mut flags = MapFlags::PRIVATE | MapFlags::FIXED;
        flags.set(MapFlags::POPULATE, populate);
        let start = start as *mut c_void;
        // SAFETY: the pages are ours, and `&mut self` shows that nothing views them.
        unsafe {
            match source {
                Some((file, offset)) => {
                    mm::mmap(start, length, access.flags(), flags, file, offset.0 as u64)
                }
                None => mm::mmap_anonymous(start, length, access.flags(), flags),
            }
        }
        .map(drop)
    }

    /// Spares random reads most of their TLB misses. It is a hint.
    pub fn prefer_huge_pages(&self) {
        // SAFETY: it changes no contents.
        let _ = unsafe {
            mm::madvise(
                self.start as *mut c_void,
                self.length,
                mm::Advice::LinuxHugepage,
            )
        };
    }

    /// Copies in writable pages at once. It is a hint, which kernels before 5.14 refuse.
    pub fn populate(&self, start: usize, length: usize) {
        assert!(self.contains(start, length));
        // SAFETY: it changes no contents.
        let _ =
            unsafe { mm::madvise(start as *mut c_void, length, mm::Advice::LinuxPopulateWrite) };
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
                unsafe { protect(start, length, access) }.map_err(|errno| failed("mprotect", errno))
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
            let flags = MprotectFlags::from_bits_retain(access.flags().bits() | flag);
            // SAFETY: the caller's promise.
            let _ = unsafe { mm::mprotect(start as *mut c_void, length, flags) };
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
            _ => drop(unsafe { mm::munmap(self.start as *mut c_void, self.length) }),
        }
    }
}

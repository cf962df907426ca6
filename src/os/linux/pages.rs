//! The address space.

use super::file::Borrowed;
use crate::os::{Access, Advice, Errno, Offset, Placement};
use core::ffi::c_void;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

#[inline]
pub fn size() -> usize {
    static MEASURED: AtomicUsize = AtomicUsize::new(0);
    if let Some(size) = crate::arch::PAGE_SIZE {
        return size;
    }
    if MEASURED.load(Relaxed) == 0 {
        MEASURED.store(measure_size(), Relaxed);
    }
    MEASURED.load(Relaxed)
}

#[cfg(feature = "std")]
fn measure_size() -> usize {
    const AT_PAGESZ: core::ffi::c_ulong = 6;
    unsafe extern "C" {
        safe fn getauxval(kind: core::ffi::c_ulong) -> core::ffi::c_ulong;
    }
    getauxval(AT_PAGESZ) as usize
}

/// A program without libc has no auxiliary vector at hand, but the kernel rejects an address that
/// is not on a page boundary, even for an empty range.
#[cfg(not(feature = "std"))]
fn measure_size() -> usize {
    // SAFETY: the range is empty, so nothing changes.
    let is_boundary =
        |&size: &usize| unsafe { protect(size, 0, Access::NONE, 0) } != Err(Errno::INVAL);
    [4 << 10, 16 << 10]
        .into_iter()
        .find(is_boundary)
        .unwrap_or(64 << 10)
}

fn protection(access: Access) -> ProtFlags {
    let mut flags = ProtFlags::empty();
    flags.set(ProtFlags::READ, access.read);
    flags.set(ProtFlags::WRITE, access.write);
    flags.set(ProtFlags::EXEC, access.execute);
    flags
}

/// Maps a private view of `source`, or zeros, and gives its address.
///
/// # Safety
/// Nothing may depend on the pages that [`Placement::Over`] replaces.
pub unsafe fn map(
    placement: Placement,
    length: usize,
    access: Access,
    source: Option<(Borrowed<'_>, Offset)>,
) -> Result<usize, Errno> {
    let (start, mut flags) = (placement.address() as *mut c_void, MapFlags::PRIVATE);
    if let Placement::Over { populate, .. } = placement {
        flags |= MapFlags::FIXED;
        flags.set(MapFlags::POPULATE, populate);
    }
    let access = protection(access);
    // SAFETY: the caller's promise; in any other placement the kernel chooses a free range.
    let start = unsafe {
        match source {
            Some((file, offset)) => mm::mmap(start, length, access, flags, file, offset.0 as u64),
            None => mm::mmap_anonymous(start, length, access, flags),
        }
    };
    Ok(start? as usize)
}

/// # Safety
/// Nothing may use the pages again.
pub unsafe fn unmap(start: usize, length: usize) -> Result<(), Errno> {
    // SAFETY: the caller's promise.
    Ok(unsafe { mm::munmap(start as *mut c_void, length) }?)
}

/// `checks` are the CPU's own `PROT_` flags.
///
/// # Safety
/// Nothing may depend on access that the pages lose.
pub unsafe fn protect(
    start: usize,
    length: usize,
    access: Access,
    checks: u32,
) -> Result<(), Errno> {
    let flags = MprotectFlags::from_bits_retain(protection(access).bits() | checks);
    // SAFETY: the caller's promise.
    Ok(unsafe { mm::mprotect(start as *mut c_void, length, flags) }?)
}

/// Lets the code on a stack run.
///
/// # Safety
/// The range must be a stack's whole pages.
#[cfg(feature = "std")]
pub unsafe fn make_stack_executable(start: usize, end: usize) -> Result<(), Errno> {
    let (all, page) = (Access::WRITE.with(Access::EXECUTE), size());
    // SAFETY: the pages only gain access.
    unsafe {
        // The main thread's stack is mapped only as far as it has grown.
        protect(end - page, page, all, MprotectFlags::GROWSDOWN.bits())
            .or_else(|_| protect(start, end - start, all, 0))
    }
}

/// It is a hint, which an old kernel may refuse.
///
/// # Safety
/// With [`Advice::Discard`], nothing may depend on the pages' contents.
pub unsafe fn advise(start: usize, length: usize, advice: Advice) {
    let advice = match advice {
        Advice::HugePages => mm::Advice::LinuxHugepage,
        Advice::Populate => mm::Advice::LinuxPopulateWrite,
        Advice::Read => mm::Advice::LinuxPopulateRead,
        Advice::Discard => mm::Advice::LinuxDontNeed,
    };
    // SAFETY: the caller's promise.
    let _ = unsafe { mm::madvise(start as *mut c_void, length, advice) };
}

/// The word at `address`, if it is readable. Whoever owns it must not be unmapping it.
#[cfg(feature = "std")]
pub fn peek(address: usize) -> Option<usize> {
    const NO_SUCH_WAY: usize = usize::MAX;
    if address < size() || !address.is_multiple_of(8) {
        return None;
    }
    // SAFETY: the kernel reads a signal mask there before it refuses the first argument, and says
    // which of the two failed. The word is read only if it could.
    unsafe {
        let status = super::cpu::syscall(super::cpu::RT_SIGPROCMASK, [NO_SUCH_WAY, address, 0, 8]);
        (status == -(Errno::INVAL.0 as isize)).then(|| (address as *const usize).read_volatile())
    }
}

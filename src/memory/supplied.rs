//! Memory that the embedder supplies.

use crate::os::Access;
use core::alloc::Layout;
use core::ptr::NonNull;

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

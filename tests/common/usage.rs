//! What a process holds: heap and mappings.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// How many blocks this thread has allocated from [`Counting`].
    pub static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    /// The bytes that it has allocated, less those that it has freed.
    pub static HEAP_BYTES: Cell<usize> = const { Cell::new(0) };
}

/// The system's allocator. It counts per thread, because the harness's own thread allocates at
/// moments of its choosing.
pub struct Counting;

// SAFETY: every request goes to `System` unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        HEAP_BYTES.set(HEAP_BYTES.get().wrapping_add(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HEAP_BYTES.set(HEAP_BYTES.get().wrapping_sub(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// The size of each mapping, but for the two that grow with the harness's own thread.
pub fn mapping_sizes() -> Vec<usize> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let is_counted = |line: &&str| !line.ends_with("[heap]") && !line.ends_with("[stack]");
    let size = |line: &str| {
        let mut ends = line.split(['-', ' ']);
        let mut address = || usize::from_str_radix(ends.next().unwrap(), 16).unwrap();
        address().abs_diff(address())
    };
    maps.lines().filter(is_counted).map(size).collect()
}

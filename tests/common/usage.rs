//! What a process holds: heap and mappings.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ops::Range;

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

/// One line of `/proc/self/maps`.
pub struct Mapping {
    pub range: Range<usize>,
    /// Such as `r-x`.
    pub access: String,
    pub offset: usize,
    /// Empty for anonymous memory.
    pub path: String,
}

/// What the kernel says that this process maps.
pub fn mappings() -> Vec<Mapping> {
    let maps = std::fs::read("/proc/self/maps").expect("cannot read /proc/self/maps");
    let number = |text| usize::from_str_radix(text, 16).unwrap();
    let maps = String::from_utf8_lossy(&maps);
    let parse = maps.lines().map(|line| {
        let fields: Vec<_> = line.splitn(6, ' ').collect();
        let (start, end) = fields[0].split_once('-').unwrap();
        Mapping {
            range: number(start)..number(end),
            access: fields[1][..3].to_owned(),
            offset: number(fields[2]),
            path: fields.get(5).unwrap_or(&"").trim_start().to_owned(),
        }
    });
    parse.collect()
}

/// Whether this process maps a file whose path contains `name`.
pub fn is_mapped(name: &str) -> bool {
    mappings().iter().any(|it| it.path.contains(name))
}

/// The size of each mapping, but for the two that grow with the harness's own thread.
pub fn mapping_sizes() -> Vec<usize> {
    let counted = mappings().into_iter();
    let counted = counted.filter(|it| it.path != "[heap]" && it.path != "[stack]");
    counted.map(|it| it.range.len()).collect()
}

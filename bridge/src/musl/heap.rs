//! What glibc's allocator offers beyond musl's.

use core::ffi::{c_int, c_void};

use crate::errno::fail;
use crate::heap_reports::Totals;

exports! { mallinfo mallinfo2 malloc_trim mallopt pvalloc realloc }

// musl keeps no totals, so they are summed from its records, as laid out since 1.2.1. It never
// frees a record, so reading them without its lock is safe; a busy thread can only blur the sums.

#[repr(C)]
struct Context {
    secret: u64,
    _state: [usize; 6],
    first_area: *const Area,
}

#[repr(C)]
struct Area {
    secret: u64,
    next: *const Area,
    count: c_int,
    groups: [Group; 0],
}

/// Up to 32 slots of one size, in a mapping of their own or in one slot of a larger group.
#[derive(Clone, Copy)]
#[repr(C)]
struct Group {
    _links: [usize; 2],
    memory: usize,
    available: u32,
    freed: u32,
    /// From the low end: last slot (5 bits), freeable (1), size class (6), pages mapped.
    bits: usize,
}

unsafe extern "C" {
    static __malloc_context: Context;
    static __malloc_size_classes: [u16; 48];
}

unsafe extern "C" fn mallinfo2() -> Totals {
    const UNIT: usize = 16;
    // SAFETY: the records are never freed, as said above, and each is copied before it is used.
    let context = (&raw const __malloc_context).read_volatile();
    let mut totals = Totals::default();
    let mut area = context.first_area;
    // Each area repeats the secret, which also proves the layout.
    while !area.is_null() && (*area).secret == context.secret {
        for index in 0..(*area).count as usize {
            let group = (&raw const (*area).groups)
                .cast::<Group>()
                .add(index)
                .read_volatile();
            let mapped = (group.bits >> 12) * 4096;
            match __malloc_size_classes.get(group.bits >> 6 & 63) {
                _ if group.memory == 0 => {}
                Some(&units) => {
                    let free = (group.available | group.freed).count_ones() as usize;
                    totals.arena += mapped;
                    totals.free_slots += free;
                    totals.free += free * usize::from(units) * UNIT;
                }
                None => {
                    totals.mappings += 1;
                    totals.mapped += mapped;
                }
            }
        }
        area = (&raw const (*area).next).read_volatile();
    }
    totals.used = totals.arena.saturating_sub(totals.free);
    totals
}

#[repr(C)]
struct NarrowTotals([c_int; 10]);

unsafe extern "C" fn mallinfo() -> NarrowTotals {
    // SAFETY: `Totals` is ten words with no gaps.
    NarrowTotals(core::mem::transmute::<Totals, [usize; 10]>(mallinfo2()).map(|it| it as c_int))
}

/// Reports that nothing was released: musl unmaps a group as soon as it is empty.
extern "C" fn malloc_trim(_keep: usize) -> c_int {
    0
}

/// Reports failure: musl's allocator has no settings.
extern "C" fn mallopt(_setting: c_int, _value: c_int) -> c_int {
    0
}

unsafe extern "C" fn pvalloc(size: usize) -> *mut c_void {
    match size.checked_next_multiple_of(super::page_size()) {
        Some(size) => libc::memalign(super::page_size(), size),
        None => fail(libc::ENOMEM, core::ptr::null_mut()),
    }
}

/// A size of zero frees the block. musl would return a new one, which such a caller leaks.
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    if size == 0 && !block.is_null() {
        libc::free(block);
        return core::ptr::null_mut();
    }
    libc::realloc(block, size)
}

//! The records of musl's allocator, as laid out since 1.2.1.
//!
//! It never frees a record, so reading them without its lock is safe. A busy thread can only blur
//! those of blocks that the reader does not own.

use core::ffi::c_int;
use core::iter::successors;

use crate::heap_reports::Totals;

const UNIT: usize = 16;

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

/// The sizes of musl's slots, in units of 16 bytes.
pub(super) fn slot_units() -> &'static [u16; 48] {
    // SAFETY: the table is constant.
    unsafe { &__malloc_size_classes }
}

/// From a group's `bits`. `None` for a mapping that holds one large block.
#[inline]
fn slot_size(bits: usize) -> Option<usize> {
    Some(usize::from(*slot_units().get(bits >> 6 & 63)?) * UNIT)
}

/// A copy of each group that is in use.
fn groups() -> impl Iterator<Item = Group> {
    // SAFETY: the records are never freed, and each is copied before it is used.
    unsafe {
        let context = (&raw const __malloc_context).read_volatile();
        // Each area repeats the secret, which also proves the layout.
        let checked = move |area: *const Area| {
            (!area.is_null() && (*area).secret == context.secret).then_some(area)
        };
        let next = move |&area: &*const Area| checked((&raw const (*area).next).read_volatile());
        let groups = successors(checked(context.first_area), next).flat_map(|area| {
            let first = (&raw const (*area).groups).cast::<Group>();
            (0..(*area).count as usize).map(move |index| first.add(index).read_volatile())
        });
        groups.filter(|group| group.memory != 0)
    }
}

/// Whether `malloc` is musl's, and neither a replacement nor a wrapper that adds a header.
pub(super) fn is_musls_heap() -> bool {
    // SAFETY: it takes any size. This one fills a slot, and so starts where that does.
    let block = unsafe { libc::malloc(UNIT - 4) };
    let is_slot = groups().any(|group| {
        let offset = (block as usize).wrapping_sub(group.memory + UNIT);
        slot_size(group.bits) == Some(UNIT) && offset < UNIT * ((group.bits & 31) + 1)
    });
    // SAFETY: the block is ours.
    unsafe { libc::free(block) };
    is_slot
}

/// What `malloc_usable_size` gives for a live block in a group of slots, in a third of its steps.
/// `None` for any other, and for one that is freed, damaged or overrun, so that musl has its say.
#[inline]
pub(super) unsafe fn size_in_group(block: *const u8) -> Option<usize> {
    /// In a header: the count of unused bytes is at the slot's end. Larger values mean freed.
    const STORED: usize = 5;
    let [is_far, place, low, high] = block.sub(4).cast::<[u8; 4]>().read();
    let (slot, unused) = (usize::from(place & 31), usize::from(place >> 5));
    if is_far != 0 || unused > STORED {
        return None;
    }
    let memory = block.sub(UNIT * (usize::from(u16::from_le_bytes([low, high])) + 1));
    // SAFETY: a group's memory starts with the address of its record. Other threads change only the
    // links and the masks of a group that has a live block.
    let (start, bits) = unsafe {
        let group = memory.cast::<*const Group>().read();
        ((*group).memory, (*group).bits)
    };
    // A group of one slot may be cut short.
    if start != memory as usize || bits & 31 == 0 {
        return None;
    }
    let end = memory.add(UNIT + slot_size(bits)? * (slot + 1) - 4);
    let stored = end.sub(4).cast::<u32>().read() as usize;
    let unused = if unused == STORED { stored } else { unused };
    let size = (end as usize).checked_sub(block as usize + unused)?;
    (*block.add(size) == 0).then_some(size)
}

/// musl keeps no totals, so they are summed here.
pub(super) fn totals() -> Totals {
    let mut totals = Totals::default();
    for group in groups() {
        let mapped = (group.bits >> 12) * 4096;
        if let Some(size) = slot_size(group.bits) {
            let free = (group.available | group.freed).count_ones() as usize;
            totals.arena += mapped;
            totals.free_slots += free;
            totals.free += free * size;
        } else {
            totals.mappings += 1;
            totals.mapped += mapped;
        }
    }
    totals.used = totals.arena.saturating_sub(totals.free);
    totals
}

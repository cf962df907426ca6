//! What glibc's allocator offers beyond musl's.

use core::ffi::{c_int, c_void};

use super::{heap_records, spare_blocks};
use crate::errno::fail;
use crate::heap_reports::Totals;

exports! { mallinfo mallinfo2 malloc_trim mallopt pvalloc }

/// Spare blocks would count as used, so they are freed first.
unsafe extern "C" fn mallinfo2() -> Totals {
    spare_blocks::release();
    heap_records::totals()
}

#[repr(C)]
struct NarrowTotals([c_int; 10]);

unsafe extern "C" fn mallinfo() -> NarrowTotals {
    // SAFETY: `Totals` is ten words with no gaps.
    NarrowTotals(core::mem::transmute::<Totals, [usize; 10]>(mallinfo2()).map(|it| it as c_int))
}

/// Only spare blocks are left to release: musl unmaps a group as soon as it is empty.
unsafe extern "C" fn malloc_trim(_keep: usize) -> c_int {
    spare_blocks::release().into()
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

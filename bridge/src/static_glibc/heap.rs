//! The rest of glibc's allocator, for a program that replaces `malloc`. Each of these answers only
//! if the replacement has no such function.

use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

use crate::errno::fail;
use crate::heap_reports::Totals;

exports! { aligned_alloc memalign valloc pvalloc mallinfo mallinfo2 malloc_trim mallopt }

extern "C" fn memalign(alignment: usize, size: usize) -> *mut c_void {
    let Some(alignment) = alignment
        .max(size_of::<usize>())
        .checked_next_power_of_two()
    else {
        return fail(libc::EINVAL, null_mut());
    };
    let mut block = null_mut();
    // SAFETY: the result goes to `block`.
    match unsafe { libc::posix_memalign(&mut block, alignment, size) } {
        0 => block,
        code => fail(code, null_mut()),
    }
}

use memalign as aligned_alloc;

fn page_size() -> usize {
    // SAFETY: no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

extern "C" fn valloc(size: usize) -> *mut c_void {
    memalign(page_size(), size)
}

extern "C" fn pvalloc(size: usize) -> *mut c_void {
    match size.checked_next_multiple_of(page_size()) {
        Some(size) => valloc(size),
        None => fail(libc::ENOMEM, null_mut()),
    }
}

// A dynamic program with a replacement gets these from glibc, about a heap that nothing uses.

extern "C" fn mallinfo2() -> Totals {
    Totals::default()
}

#[repr(C)]
struct NarrowTotals([c_int; 10]);

extern "C" fn mallinfo() -> NarrowTotals {
    NarrowTotals([0; 10])
}

extern "C" fn malloc_trim(_keep: usize) -> c_int {
    0
}

extern "C" fn mallopt(_setting: c_int, _value: c_int) -> c_int {
    1
}

//! A stable `qsort` that C++ can throw through.

use alloc::vec::Vec;
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

exports! { qsort qsort_r }

pub(super) type Compare = unsafe extern "C-unwind" fn(*const u8, *const u8, *mut c_void) -> c_int;

/// A merge sort, as in glibc: callers have come to rely on equal elements keeping their order, and
/// C++ may throw from `compare`.
pub(super) unsafe extern "C-unwind" fn qsort_r(
    base: *mut u8,
    count: usize,
    size: usize,
    compare: Compare,
    extra: *mut c_void,
) {
    /// # Safety
    /// `spare` has room for all the elements, and does not overlap them.
    unsafe fn merge(
        base: *mut u8,
        count: usize,
        size: usize,
        spare: *mut u8,
        in_order: &impl Fn(*const u8, *const u8) -> bool,
    ) {
        if count < 2 {
            return;
        }
        let (middle, end) = (base.add(count / 2 * size), base.add(count * size));
        merge(base, count / 2, size, spare, in_order);
        merge(middle, count - count / 2, size, spare, in_order);
        // Elements are compared where they lie in the array, as the standard requires.
        let (mut left, mut right, mut merged) = (base, middle, 0);
        while left < middle && right < end {
            let next = if in_order(left, right) {
                &mut left
            } else {
                &mut right
            };
            spare.add(merged).copy_from_nonoverlapping(*next, size);
            (*next, merged) = (next.add(size), merged + size);
        }
        base.add(merged)
            .copy_from(left, middle.offset_from_unsigned(left));
        base.copy_from_nonoverlapping(spare, merged);
    }
    unsafe extern "C" {
        #[link_name = "qsort_r"]
        fn in_place(base: *mut u8, count: usize, size: usize, compare: Compare, extra: *mut c_void);
    }
    let mut small = core::mem::MaybeUninit::<[u8; 1024]>::uninit();
    let mut large = Vec::<u8>::new();
    let spare = match count * size {
        0 => return,
        1..=1024 => small.as_mut_ptr().cast(),
        bytes if large.try_reserve_exact(bytes).is_ok() => large.as_mut_ptr(),
        _ => return in_place(base, count, size, compare, extra),
    };
    // SAFETY: `spare` was chosen above to hold `count * size` bytes.
    merge(base, count, size, spare, &|left, right| {
        compare(left, right, extra) <= 0
    });
}

/// A comparison of two arguments ignores the third.
unsafe extern "C-unwind" fn qsort(base: *mut u8, count: usize, size: usize, compare: Compare) {
    qsort_r(base, count, size, compare, null_mut());
}

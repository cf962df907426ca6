//! C23's `<stdbit.h>`, from glibc 2.39. A position counts from 1, and is 0 if there is no such bit.

#![forbid(unsafe_code)]

use core::ffi::{c_uchar, c_uint, c_ulong, c_ulonglong, c_ushort};

use crate::export::Adapter;
use crate::version::Audience;

/// Defines each function for each of the five unsigned types, which its body knows as `Word`.
macro_rules! for_each_width {
    ($($name:ident($x:ident) -> $result:ty $body:block)*) => {
        pub(super) const EXPORTS: &[Adapter] = &[$(
            for_each_width!(@ $name "_uc" c_uchar, $x, $result, $body),
            for_each_width!(@ $name "_us" c_ushort, $x, $result, $body),
            for_each_width!(@ $name "_ui" c_uint, $x, $result, $body),
            for_each_width!(@ $name "_ul" c_ulong, $x, $result, $body),
            for_each_width!(@ $name "_ull" c_ulonglong, $x, $result, $body),
        )*];
    };
    (@ $name:ident $suffix:literal $word:ty, $x:ident, $result:ty, $body:block) => {{
        type Word = $word;
        extern "C" fn function($x: Word) -> $result $body
        Adapter::new(concat!(stringify!($name), $suffix), Audience::later("2.39"), function as _)
    }};
}

for_each_width! {
    stdc_leading_zeros(x) -> u32 { x.leading_zeros() }
    stdc_leading_ones(x) -> u32 { x.leading_ones() }
    stdc_trailing_zeros(x) -> u32 { x.trailing_zeros() }
    stdc_trailing_ones(x) -> u32 { x.trailing_ones() }
    stdc_first_leading_zero(x) -> u32 { (x.leading_ones() + 1) % (Word::BITS + 1) }
    stdc_first_leading_one(x) -> u32 { (x.leading_zeros() + 1) % (Word::BITS + 1) }
    stdc_first_trailing_zero(x) -> u32 { (x.trailing_ones() + 1) % (Word::BITS + 1) }
    stdc_first_trailing_one(x) -> u32 { (x.trailing_zeros() + 1) % (Word::BITS + 1) }
    stdc_count_zeros(x) -> u32 { x.count_zeros() }
    stdc_count_ones(x) -> u32 { x.count_ones() }
    stdc_has_single_bit(x) -> bool { x.is_power_of_two() }
    stdc_bit_width(x) -> u32 { Word::BITS - x.leading_zeros() }
    stdc_bit_floor(x) -> Word { x.checked_ilog2().map_or(0, |log| 1 << log) }
    stdc_bit_ceil(x) -> Word { x.checked_next_power_of_two().unwrap_or(0) }
}

//! What the machine's libm imports for `nan` and its kin: a NaN with the payload that a text names.

// `_Float128` is passed in a vector register, as a `Quad` is.
#![allow(improper_ctypes_definitions)]

use core::ffi::c_char;

use super::float::{Quad, long_double_nan};
use crate::c_text::bytes;
use crate::errno::{errno, set_errno};
use crate::export::Adapter;
use crate::version::Audience::Private;

pub(super) const EXPORTS: &[Adapter] = &[
    Adapter::new("__strtof_nan", Private, float as _),
    Adapter::new("__strtod_nan", Private, double as _),
    Adapter::new("__strtold_nan", Private, long_double_nan as _),
    Adapter::new("__strtof128_nan", Private, float128 as _),
];

/// The number that all of `text` is, or 0. libm passes nothing else that counts.
pub(super) unsafe fn payload(text: *const c_char) -> u64 {
    let (before, mut end) = (errno(), core::ptr::null_mut());
    let number = libc::strtoull(text, &mut end, 0);
    set_errno(before);
    let is_plain = bytes(text).iter().all(u8::is_ascii_alphanumeric);
    if is_plain && *end == 0 { number } else { 0 }
}

unsafe extern "C" fn float(text: *const c_char) -> f32 {
    f32::from_bits(0x7fc0_0000 | payload(text) as u32 & 0x3f_ffff)
}

unsafe extern "C" fn double(text: *const c_char) -> f64 {
    f64::from_bits(0x7ff8 << 48 | payload(text) & ((1 << 51) - 1))
}

pub(super) unsafe extern "C" fn float128(text: *const c_char) -> Quad {
    // SAFETY: both are sixteen plain bytes.
    core::mem::transmute(0x7fff_8000 << 96 | u128::from(payload(text)))
}

//! A TLS descriptor function that lies among the libraries.
//!
//! A dynamic program lies terabytes from them, and on AMD's Zen 3 a call that far adds a
//! nanosecond to an access that otherwise takes three.

use super::Mapping;
use crate::arch;
use crate::sync::SetOnce;

/// The function for a descriptor at `place` whose argument is the offset from the thread pointer.
pub fn static_descriptor_near(place: usize) -> usize {
    static COPY: SetOnce<usize> = SetOnce::new();
    let built_in = arch::static_descriptor_entry();
    if let Some(code) = arch::STATIC_DESCRIPTOR_CODE
        && built_in.abs_diff(place) > u32::MAX as usize
    {
        COPY.set_with(|| {
            Mapping::lasting_code(0, |page| page[..code.len()].copy_from_slice(code)).ok()
        });
        return *COPY.get().unwrap_or(&built_in);
    }
    built_in
}

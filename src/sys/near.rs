//! A TLS descriptor function that lies among the libraries.
//!
//! A dynamic program lies terabytes from them, and on AMD's Zen 3 a call that far adds a
//! nanosecond to an access that otherwise takes three.

use super::{Access, Mapping, Once, page_size};
use crate::arch;

/// The function for a descriptor at `place` whose argument is the offset from the thread pointer.
pub fn static_descriptor_near(place: usize) -> usize {
    static COPY: Once<usize> = Once::new();
    let built_in = arch::static_descriptor_entry();
    if let Some(code) = arch::STATIC_DESCRIPTOR_CODE
        && built_in.abs_diff(place) > u32::MAX as usize
    {
        COPY.set_with(|| map_code(code));
        return *COPY.get().unwrap_or(&built_in);
    }
    built_in
}

fn map_code(code: &[u8]) -> Option<usize> {
    let page = Mapping::anonymous(page_size(), 1, Access::WRITE).ok()?;
    // SAFETY: the page is new, writable and not yet handed out.
    unsafe {
        (page.start() as *mut u8).copy_from(code.as_ptr(), code.len());
        arch::flush_instructions(page.start(), code.len());
        page.protect(page.start(), page_size(), Access::EXECUTE)
            .ok()?;
    }
    Some(page.leak())
}

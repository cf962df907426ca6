//! Registers frames with a static glibc host's unwinder, whose other sources cannot be reached.

use super::eh_frame;
use crate::elf::{Span, Vaddr};
use crate::image::Image;
use crate::link::Object;
use alloc::{sync::Arc, vec::Vec};

unsafe extern "C" {
    fn __register_frame(frames: usize);
    fn __deregister_frame(frames: usize);
}

/// An object's `.eh_frame`, registered until this is dropped.
pub struct Frames {
    address: Option<usize>,
    /// Stands in for a section that lacks the zero at which the unwinder stops.
    _copy: Option<Vec<u64>>,
    _object: Arc<Object>,
}

impl Frames {
    pub fn register(object: &Arc<Object>) -> Self {
        let image = &object.image;
        let (mut address, mut copy) = (None, None);
        if let Some(section) = section(image)
            && let Ok(records) = image.read(section, ".eh_frame")
            && let start = image.address(section.start)
            && eh_frame::check(&records, start, image.range()).is_some()
        {
            if word(image, section.end()) == Some(0) {
                address = Some(start);
            } else {
                copy = eh_frame::copy(&records, start);
                address = copy.as_ref().map(|copy| copy.as_ptr().addr());
            }
        }
        // SAFETY: it is a list of records that ends with a zero, and we keep it and its code.
        address.inspect(|&address| unsafe { __register_frame(address) });
        Self {
            address,
            _copy: copy,
            _object: object.clone(),
        }
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        // SAFETY: it was registered.
        self.address
            .inspect(|&address| unsafe { __deregister_frame(address) });
    }
}

fn word(image: &Image, start: Vaddr) -> Option<u32> {
    let bytes = image.read(Span { start, size: 4 }, ".eh_frame").ok()?;
    Some(u32::from_le_bytes(*bytes.first_chunk()?))
}

/// `.eh_frame` up to the end of its last FDE. Program headers give only its start, so that FDE is
/// found in the search table, which also spares us from paging in the section itself.
fn section(image: &Image) -> Option<Span> {
    /// Version 1 as every linker writes it: the section's address relative to its field, a count,
    /// and pairs of offsets from the header, all of four bytes.
    const HEADER: u32 = 0x3b03_1b01;
    const PAIRS_AT_ONCE: usize = 4096;
    let header = image.layout.eh_frame_header?.start;
    word(image, header).filter(|&head| head == HEADER)?;
    let start = header
        .plus(4)
        .plus(word(image, header.plus(4))? as i32 as usize);
    let count = word(image, header.plus(8))? as usize;
    in_file(image, header, 12 + 8 * count)?;
    let mut last = None;
    for first in (0..count).step_by(PAIRS_AT_ONCE) {
        let span = Span {
            start: header.plus(12 + 8 * first),
            size: 8 * (count - first).min(PAIRS_AT_ONCE),
        };
        let table = image.read(span, ".eh_frame_hdr").ok()?;
        let fde = |&[.., a, b, c, d]: &[u8; 8]| i32::from_le_bytes([a, b, c, d]);
        last = last.max(table.as_chunks().0.iter().map(fde).max());
    }
    let last = header.plus(last? as usize);
    let end = last.plus(4 + word(image, last)? as usize);
    let size = end.0.checked_sub(start.0)?;
    in_file(image, start, size)
}

/// Going by its length alone, a table could span gigabytes of `.bss`.
fn in_file(image: &Image, start: Vaddr, size: usize) -> Option<Span> {
    let contents = image.layout.segment(start, size)?.contents();
    contents.holds(start, size).then_some(Span { start, size })
}

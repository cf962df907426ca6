//! Registers frames with a static glibc host's unwinder, whose other sources cannot be reached.

use crate::elf::{Span, Vaddr};
use crate::image::Image;
use crate::link::Object;
use alloc::sync::Arc;

unsafe extern "C" {
    fn __register_frame(frames: usize);
    fn __deregister_frame(frames: usize);
}

/// An object's `.eh_frame`, registered until this is dropped.
pub struct Frames(Option<(usize, Arc<Object>)>);

impl Frames {
    pub fn register(object: &Arc<Object>) -> Self {
        let frames = terminated_frames(&object.image).map(|frames| object.image.address(frames));
        // SAFETY: it is a list of records that ends with a zero, and we keep its image mapped.
        frames.inspect(|&frames| unsafe { __register_frame(frames) });
        Self(frames.map(|frames| (frames, object.clone())))
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        // SAFETY: it was registered.
        self.0
            .as_ref()
            .inspect(|(frames, _)| unsafe { __deregister_frame(*frames) });
    }
}

fn terminated_frames(image: &Image) -> Option<Vaddr> {
    /// Version 1, with `eh_frame_ptr` as four signed bytes relative to itself.
    const HEADER: u32 = 0x1b01;
    let word = |start: Vaddr| {
        Some(u32::from_le_bytes(
            *image
                .read(Span { start, size: 4 }, "")
                .ok()?
                .first_chunk()?,
        ))
    };
    let header = image.layout.eh_frame_header?.start;
    word(header).filter(|head| head & 0xffff == HEADER)?;
    let frames = header.plus(4).plus(word(header.plus(4))? as i32 as usize);
    let mut record = frames;
    while let length @ 1.. = word(record)? {
        record = record.plus(4 + length as usize);
    }
    Some(frames)
}

//! The libraries that this copy of sograft has loaded, in the forms that unwinders and tools read.
//! Nothing here takes a lock or touches the heap.
#![forbid(unsafe_code)]

use crate::host::{FoundObject, PhdrInfo};
use crate::link::{DIRECTORY, Id, Object, Visit};
use core::ffi::{c_char, c_int};

/// How many modules have been added, and how many removed.
pub fn changes() -> [u64; 2] {
    DIRECTORY.read(|directory| directory.changes.into())
}

/// One of our libraries, or a module that the program started with.
pub fn find(address: usize) -> Option<FoundObject> {
    DIRECTORY.read(|directory| {
        let object = directory.by_address(address)?;
        let (image, range) = (&object.image, object.image.range());
        let header = image.layout.eh_frame_header;
        Some(FoundObject {
            flags: 0,
            start: range.start,
            end: range.end,
            link_map: object.handle(),
            eh_frame_header: header.map_or(0, |header| image.address(header.start)),
        })
    })
}

/// Offers `visit` each of our libraries until it gives a non-zero result.
pub fn walk(visit: &mut dyn FnMut(&PhdrInfo) -> c_int) -> c_int {
    let (mut last, mut status) = (Id(0), 0);
    while status == 0
        && let Some(object) =
            DIRECTORY.read(|directory| directory.mapped_after(last).map(Visit::new))
    {
        last = object.id;
        status = visit(&describe(&object));
    }
    status
}

/// One of our libraries, without the counts of changes.
pub fn describe(object: &Object) -> PhdrInfo {
    let block = object.tls.as_ref().and_then(|tls| tls.existing_block());
    PhdrInfo {
        bias: object.image.bias,
        path: object.link_map.path as *const c_char,
        headers: object.image.headers.address as *const _,
        header_count: object.image.headers.count as u16,
        adds: 0,
        subs: 0,
        tls_module: object.tls_module(),
        tls_data: block.unwrap_or(0),
    }
}

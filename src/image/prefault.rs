//! Bringing in at once the pages that linking would fault in one by one.

use super::{Backing, Image};
use crate::memory::{HUGE_PAGE, Mapping};
use crate::os::{Access, Advice, Errno, Offset, file};
use core::ops::Range;

/// A fault maps 64 KiB of a file, so a smaller table is not worth a system call.
const LARGE_TABLE: usize = 128 << 10;

impl Image {
    /// Says that one of its tables is about to be read. A copy of a table needs nothing.
    pub fn prefault(&self, table: &[u8]) {
        if let Backing::File(mapping) = &self.backing
            && table.len() >= LARGE_TABLE
        {
            mapping.hint(table.as_ptr() as usize, table.len(), Advice::Read);
        }
    }
}

/// The whole huge pages among `pages`, if there are any.
pub(super) fn huge_part(pages: Range<usize>) -> Option<Range<usize>> {
    let part = pages.start.next_multiple_of(HUGE_PAGE)..pages.end / HUGE_PAGE * HUGE_PAGE;
    (!part.is_empty()).then_some(part)
}

/// Replaces a writable view of a file, which starts at `offset` there, with a copy in huge pages.
/// The kernel would copy a private view into small ones. The rest of the segment stays a view, which
/// is how debuggers and profilers recognise it.
pub(super) fn copy_to_huge_pages(
    mapping: &mut Mapping,
    part: Range<usize>,
    access: Access,
    (file, offset): (file::Borrowed<'_>, Offset),
) -> Result<(), Errno> {
    mapping.overlay(part.start, part.len(), access, None, false)?;
    mapping.hint(part.start, part.len(), Advice::HugePages);
    mapping.hint(part.start, part.len(), Advice::Populate);
    // SAFETY: the pages are writable and new, and `&mut` shows that nothing views them.
    let copy = unsafe { core::slice::from_raw_parts_mut(part.start as *mut u8, part.len()) };
    match file::read_at(file, copy, offset) {
        Ok(()) => Ok(()),
        // A view may end past the file, in its last page.
        Err(_) => mapping.overlay(part.start, part.len(), access, Some((file, offset)), true),
    }
}

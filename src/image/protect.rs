//! The access to an image's pages.

use super::{Backing, Image};
use crate::elf::{Span, Vaddr};
use crate::error::Result;
use crate::os::{self, Access, pages};

impl Image {
    /// # Safety
    /// Nothing may depend on access that the pages lose.
    pub(super) unsafe fn protect(&self, pages: Span, access: Access) -> Result<()> {
        let start = self.address(pages.start);
        // SAFETY: the caller's promise.
        unsafe {
            match self.mapping() {
                Some(_) if matches!(self.backing, Backing::Excerpt(_)) => Ok(()),
                Some(mapping) => mapping.protect(start, pages.size, access),
                None => pages::protect(start, pages.size, access, 0)
                    .map_err(|errno| os::failed("mprotect", errno)),
            }
        }
    }

    /// Gives the segments that `is_chosen` picks the access that their flags ask for.
    pub(super) fn protect_segments(&self, is_chosen: impl Fn(Access) -> bool) -> Result<()> {
        let page = pages::size();
        // The last page of the segment before, and what all the segments in it need.
        let mut last_page: Option<(Span, Access)> = None;
        for segment in &self.layout.segments {
            let pages = segment.memory.pages(page);
            let shared = last_page
                .filter(|(last, _)| last.end() > pages.start)
                .map(|(last, access)| (last, access.with(segment.access)));
            if is_chosen(segment.access) || shared.is_some() {
                // SAFETY: it is the segment's own access, and a shared page regains the rest below.
                unsafe { self.protect(pages, segment.access) }?;
            }
            if let Some((first, access)) = shared {
                // SAFETY: the page has the access of every segment in it.
                unsafe { self.protect(first, access) }?;
            }
            let start = Vaddr(pages.end().0.wrapping_sub(page));
            let own_last = (Span { start, size: page }, segment.access);
            last_page = shared.filter(|_| pages.size == page).or(Some(own_last));
        }
        Ok(())
    }

    /// Guards the code and makes the RELRO pages read-only. No writer may be used afterwards.
    pub fn seal(&self) -> Result<()> {
        self.guard_branches();
        // SAFETY: the file says that only relocation writes there.
        self.layout
            .relro_pages(pages::size())
            .map_or(Ok(()), |pages| unsafe { self.protect(pages, Access::READ) })
    }
}

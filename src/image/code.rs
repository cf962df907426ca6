//! What some CPUs need for executable segments: checked levels, flushed caches, guarded branches.

use super::{Backing, Image};
use crate::arch;
use crate::elf::{Segment, gnu_property};
use crate::os::{Access, pages};
use object::elf::GnuPropertyType;

impl Image {
    pub(super) fn code(&self) -> impl Iterator<Item = &Segment> {
        self.layout
            .segments
            .iter()
            .filter(|segment| segment.access.execute)
    }

    /// Lets the CPU fetch what has been written to the chosen executable segments.
    ///
    /// # Safety
    /// They must be readable now, whatever their flags say.
    pub(super) unsafe fn flush_code(&self, is_written: impl Fn(Access) -> bool) {
        for segment in self.code().filter(|segment| is_written(segment.access)) {
            // SAFETY: the caller's promise.
            unsafe {
                arch::flush_instructions(self.address(segment.memory.start), segment.file_size)
            };
        }
    }

    fn property(&self, kind: GnuPropertyType) -> Option<u32> {
        /// Linkers write one note of a few properties. A longer segment is not worth copying.
        const LONGEST: usize = 4096;
        let span = self.layout.properties.filter(|span| span.size <= LONGEST)?;
        gnu_property(&self.read(span, "PT_GNU_PROPERTY").ok()?, kind)
    }

    /// False if the file says that it needs instructions that this CPU lacks.
    pub fn suits_cpu(&self) -> bool {
        arch::REQUIREMENTS
            .is_none_or(|needs| self.property(needs.property).is_none_or(needs.are_met))
    }

    /// Has the CPU enforce landing pads, if the file says that all of its code has them.
    pub(super) fn guard_branches(&self) -> Option<()> {
        let (guard, mapping) = (arch::BRANCH_GUARD?, self.mapping()?);
        (!matches!(self.backing, Backing::Excerpt(_))).then_some(())?;
        self.property(guard.property)
            .filter(|features| features & guard.bit != 0)?;
        let page = pages::size();
        // A page that two segments share needs the access of both.
        self.layout.suits_paging(page).then_some(())?;
        for segment in self.code() {
            let pages = segment.memory.pages(page);
            // SAFETY: the pages keep their access, and the file vouches for its pads.
            unsafe {
                mapping.harden(
                    self.address(pages.start),
                    pages.size,
                    segment.access,
                    guard.protection,
                )
            };
        }
        Some(())
    }
}

//! From a file or bytes to segments in memory.

use super::prefault::{copy_to_huge_pages, huge_part};
use super::{Backing, Headers, Image};
use crate::elf::{Dynamic, Layout, Segment, Span, Vaddr};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{Mapping, Memory};
use crate::os::{self, Access, Advice, Errno, Offset, file, pages};
use crate::search::Input;
use alloc::{sync::Arc, vec::Vec};

/// The most RELRO that is copied in ahead of the relocations that will write it.
const LARGEST_PREFAULT: usize = 256 << 20;

/// What an image is made for.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Running,
    /// Running, while others may write the file.
    RunningACopy,
    /// Only linking. Nobody has promised to leave the file alone, and a view of a file that is cut
    /// short kills whoever reads it, so what linking needs is read in.
    Checking,
}

impl Image {
    /// With `base`, that is its lowest address.
    pub fn map(
        input: &Input<'_>,
        memory: Option<&Arc<dyn Memory>>,
        purpose: Use,
        base: Option<usize>,
    ) -> Result<Self> {
        let page = pages::size();
        let layout = Layout::read(&input.headers);
        layout.check(input.size, page)?;
        let plan = Plan::new(&layout, page, base);
        // Zeroing the tail of a read-only segment would need write access to a file's page.
        let can_page = layout.suits_paging(page)
            && layout
                .segments
                .iter()
                .all(|segment| segment.access.write || segment.file_size == segment.memory.size);
        let file = input
            .contents
            .file()
            .filter(|(_, start)| can_page && start.0 % page == 0 && memory.is_none())
            .filter(|_| purpose != Use::RunningACopy);
        let mapping = Arc::new(match (file, purpose) {
            (Some((file, start)), Use::Running | Use::RunningACopy) => {
                plan.map_file(file, start)
                    .map_err(|errno| mapping_error(file, errno))?
            }
            (Some((file, _)), Use::Checking) => plan.excerpt(input, file)?,
            (None, _) => plan.copy(input, memory)?,
        });
        let bias = mapping.start().wrapping_sub(plan.pages.start.0);
        if let Some(base) = base.filter(|_| mapping.start() != plan.wish) {
            let align = plan.align;
            let cause = alloc::format!(
                "it cannot go at {base:#x}: that is in use, out of reach, or not aligned to {align:#x}"
            );
            return Err(Error::new(ErrorKind::InvalidInput, cause));
        }
        let mapped_headers =
            find_headers(input, &layout).map(|address| bias.wrapping_add(address.0));
        let image = Self {
            bias,
            backing: match (file, purpose) {
                (Some(_), Use::Running | Use::RunningACopy) => Backing::File(mapping),
                (Some(_), Use::Checking) => Backing::Excerpt(mapping),
                (None, _) => Backing::Copy(mapping),
            },
            trust: Default::default(),
            headers: Headers::new(&input.headers, mapped_headers),
            layout,
        };
        if file.is_none() {
            // SAFETY: the copy is still writable throughout.
            unsafe { image.flush_code(|_| true) };
            image.protect_segments(|access| access != Access::WRITE)?;
        }
        gaps(&image.layout, page)
            // SAFETY: no segment has these pages.
            .try_for_each(|gap| unsafe { image.protect(gap, Access::NONE) })?;
        Ok(image)
    }
}

struct Plan<'a> {
    layout: &'a Layout,
    page: usize,
    /// What to reserve. It starts on a multiple of `align`, so that the bias is one too.
    pages: Span,
    /// Where to ask for that: by default at the address that the library was linked for.
    wish: usize,
    align: usize,
}

impl<'a> Plan<'a> {
    fn new(layout: &'a Layout, page: usize, base: Option<usize>) -> Self {
        let (align, extent) = (layout.align.max(page), layout.extent());
        let start = extent.pages(align).start;
        Self {
            layout,
            page,
            pages: Span {
                start,
                size: extent.pages(page).end().0 - start.0,
            },
            wish: base.map_or(start.0, |base| {
                base.wrapping_sub(extent.pages(page).start.0 - start.0)
            }),
            align,
        }
    }

    /// The file page that belongs at `address`, going by `segment` of a library at `start`.
    fn offset_at(segment: &Segment, address: Vaddr, start: Offset) -> Offset {
        Offset(
            (start.0 + segment.offset.0)
                .wrapping_add(address.0)
                .wrapping_sub(segment.memory.start.0),
        )
    }

    fn map_file(&self, file: file::Borrowed<'_>, start: Offset) -> Result<Mapping, Errno> {
        // The first segment's mapping reserves the whole range.
        let first = &self.layout.segments[0];
        let reserves = self.align == self.page && first.file_size > 0 && !first.access.write;
        let base_offset = Self::offset_at(first, self.pages.start, start);
        let mut mapping = match reserves {
            true => Mapping::new(
                self.wish,
                self.pages.size,
                first.access,
                Some((file, base_offset)),
            )?,
            false => Mapping::anonymous_near(self.wish, self.pages.size, self.align, Access::NONE)?,
        };
        // That often shows the constant data too, but valgrind reads no symbols, and aborts on a
        // reload, unless each segment has its own call.
        let may_skip = reserves && !os::process::may_be_under_valgrind();
        for segment in &self.layout.segments[usize::from(reserves)..] {
            let is_in_place = segment.access == first.access
                && Self::offset_at(segment, self.pages.start, start) == base_offset;
            if !(may_skip && is_in_place) {
                self.map_segment(&mut mapping, segment, file, start)?;
            }
        }
        Ok(mapping)
    }

    fn map_segment(
        &self,
        mapping: &mut Mapping,
        segment: &Segment,
        file: file::Borrowed<'_>,
        start: Offset,
    ) -> Result<(), Errno> {
        let bias = mapping.start().wrapping_sub(self.pages.start.0);
        let address = |address: Vaddr| bias.wrapping_add(address.0);
        let all = segment.memory.pages(self.page);
        let mut zeros = all.start;
        if segment.file_size > 0 {
            let pages = segment.contents().pages(self.page);
            // Relocation writes nearly every page of RELRO, but a large `.data` may stay clean.
            let relro = self.layout.relro_pages(self.page).filter(|relro| {
                segment.access.write
                    && pages.holds(relro.start, relro.size)
                    && relro.size <= LARGEST_PREFAULT
            });
            let dirty = relro.map_or(0, |relro| relro.size);
            let whole = segment.access.write && pages.size - dirty <= 2 * self.page + dirty / 16;
            let source = |at| (file, Self::offset_at(segment, at, start));
            let huge = relro.and_then(|it| huge_part(address(it.start)..address(it.end())));
            let is_populated = whole && huge.is_none();
            mapping.overlay(
                address(pages.start),
                pages.size,
                segment.access,
                Some(source(pages.start)),
                is_populated,
            )?;
            if let Some(huge) = huge {
                let source = source(Vaddr(huge.start.wrapping_sub(bias)));
                copy_to_huge_pages(mapping, huge, segment.access, source)?;
            }
            if let Some(dirty) = whole.then_some(pages).or(relro).filter(|_| !is_populated) {
                mapping.hint(address(dirty.start), dirty.size, Advice::Populate);
            }
            zeros = pages.end();
            if segment.memory.size > segment.file_size {
                let end = segment.contents().end();
                // SAFETY: the rest of a writable page that was just mapped from within the file.
                unsafe { (address(end) as *mut u8).write_bytes(0, zeros.0 - end.0) };
            }
        }
        if zeros < all.end() {
            mapping.overlay(
                address(zeros),
                all.end().0 - zeros.0,
                segment.access,
                None,
                false,
            )?;
        }
        Ok(())
    }

    /// Fills fresh writable memory with the segments' contents.
    fn copy(&self, input: &Input<'_>, memory: Option<&Arc<dyn Memory>>) -> Result<Mapping> {
        let mut mapping = match memory {
            Some(memory) => Mapping::supplied(memory, self.pages.size, self.align)?,
            None => Mapping::anonymous_near(self.wish, self.pages.size, self.align, Access::WRITE)
                .map_err(|errno| os::failed("mmap", errno))?,
        };
        let mut segments = self.layout.segments.iter();
        segments.try_for_each(|segment| {
            self.read_in(&mut mapping, input, segment, segment.contents())
                .map(drop)
        })?;
        Ok(mapping)
    }

    /// Fresh writable memory with those of the segments that linking reads.
    fn excerpt(&self, input: &Input<'_>, file: file::Borrowed<'_>) -> Result<Mapping> {
        let segments = &self.layout.segments;
        // A view that is never read shows whether the system would let the file run.
        if segments.iter().any(|segment| segment.access.execute) {
            Mapping::new(0, self.page, Access::EXECUTE, Some((file, Offset(0))))
                .map_err(|errno| mapping_error(file, errno))?;
        }
        let mut mapping =
            Mapping::anonymous_near(self.wish, self.pages.size, self.align, Access::WRITE)
                .map_err(|errno| os::failed("mmap", errno))?;
        let mut starts = Vec::from_iter(self.layout.properties.map(|span| span.start));
        if let Some(mut section) = self.layout.dynamic {
            section.size = section.size.min(Dynamic::MAX_SIZE);
            starts.push(section.start);
            if let Some(segment) = self.layout.segment(section.start, section.size) {
                let bytes = self.read_in(&mut mapping, input, segment, section)?;
                starts.extend(Dynamic::table_starts(bytes));
            }
        }
        for segment in segments {
            let contents = segment.contents();
            if segment.access.write || starts.iter().any(|&start| contents.holds(start, 1)) {
                self.read_in(&mut mapping, input, segment, contents)?;
            }
        }
        Ok(mapping)
    }

    /// Reads as much of `span`, a part of `segment`, as the file has.
    fn read_in<'m>(
        &self,
        mapping: &'m mut Mapping,
        input: &Input<'_>,
        segment: &Segment,
        span: Span,
    ) -> Result<&'m [u8]> {
        let size = (span.size).min(segment.contents().end().0.saturating_sub(span.start.0));
        let start = mapping.start() + (span.start.0 - self.pages.start.0);
        // SAFETY: the segment lies in the mapping, which is writable and borrowed uniquely.
        let target = unsafe { core::slice::from_raw_parts_mut(start as *mut u8, size) };
        if size > 0 {
            input
                .contents
                .read_at(target, Self::offset_at(segment, span.start, Offset(0)))?;
        }
        Ok(target)
    }
}

fn gaps(layout: &Layout, page: usize) -> impl Iterator<Item = Span> {
    layout.segments.windows(2).filter_map(move |pair| {
        let (start, end) = (
            pair[0].memory.pages(page).end(),
            pair[1].memory.pages(page).start,
        );
        (start < end).then(|| Span {
            start,
            size: end.0 - start.0,
        })
    })
}

/// Where a segment maps the program headers. `PT_PHDR` is not trusted to say.
fn find_headers(input: &Input<'_>, layout: &Layout) -> Option<Vaddr> {
    layout
        .segments
        .iter()
        .filter(|segment| segment.access.read)
        .find_map(|segment| {
            let address = segment
                .memory
                .start
                .plus(input.headers_offset.0.checked_sub(segment.offset.0)?);
            (address.0 % 8 == 0
                && segment
                    .contents()
                    .holds(address, size_of_val(&input.headers[..])))
            .then_some(address)
        })
}

fn mapping_error(file: file::Borrowed<'_>, errno: Errno) -> Error {
    if matches!(errno, Errno::PERM | Errno::ACCESS) && file::is_on_noexec_mount(file) {
        return Error::new(
            ErrorKind::System,
            "the file is on a file system mounted noexec; move it, or mount that with exec",
        )
        .with_errno(errno.0);
    }
    os::failed("mmap", errno)
}

//! From a file or bytes to segments in memory.

use super::{Headers, Image};
use crate::elf::{Layout, Segment, Span, Vaddr};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{Mapping, Memory};
use crate::os::{self, Access, Errno, Offset, file, pages};
use crate::search::Input;
use alloc::sync::Arc;

/// The most RELRO that is copied in ahead of the relocations that will write it.
const LARGEST_PREFAULT: usize = 256 << 20;

impl Image {
    pub fn map(input: &Input<'_>, memory: Option<&Arc<dyn Memory>>) -> Result<Self> {
        let page = pages::size();
        let layout = Layout::read(&input.headers);
        layout.check(input.size, page)?;
        let plan = Plan::new(&layout, page);
        // Zeroing the tail of a read-only segment would need write access to a file's page.
        let can_page = layout.suits_paging(page)
            && layout
                .segments
                .iter()
                .all(|segment| segment.access.write || segment.file_size == segment.memory.size);
        let file = input
            .contents
            .file()
            .filter(|(_, start)| can_page && start.0 % page == 0 && memory.is_none());
        let mapping = match file {
            Some((file, start)) => plan
                .map_file(file, start)
                .map_err(|errno| mapping_error(file, errno))?,
            None => plan.copy(input, memory)?,
        };
        let bias = mapping.start().wrapping_sub(plan.pages.start.0);
        let mapped_headers =
            find_headers(input, &layout).map(|address| bias.wrapping_add(address.0));
        let image = Self {
            bias,
            mapping: Some(Arc::new(mapping)),
            is_copy: file.is_none(),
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
    /// A library that was linked for an address gets it, if it is free.
    pages: Span,
    align: usize,
}

impl<'a> Plan<'a> {
    fn new(layout: &'a Layout, page: usize) -> Self {
        let (align, extent) = (layout.align.max(page), layout.extent());
        let start = extent.pages(align).start;
        Self {
            layout,
            page,
            pages: Span {
                start,
                size: extent.pages(page).end().0 - start.0,
            },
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
        // The first segment's mapping reserves the whole range. It often shows the constant data
        // too, but valgrind reads no symbols, and aborts on a reload, unless that has its own call.
        let first = &self.layout.segments[0];
        let reserves = self.align == self.page && first.file_size > 0 && !first.access.write;
        let base_offset = Self::offset_at(first, self.pages.start, start);
        let mut mapping = match reserves {
            true => Mapping::new(
                self.pages.start.0,
                self.pages.size,
                first.access,
                Some((file, base_offset)),
            )?,
            false => Mapping::anonymous_near(
                self.pages.start.0,
                self.pages.size,
                self.align,
                Access::NONE,
            )?,
        };
        for segment in &self.layout.segments[usize::from(reserves)..] {
            self.map_segment(&mut mapping, segment, file, start)?;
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
            let source = Some((file, Self::offset_at(segment, pages.start, start)));
            mapping.overlay(
                address(pages.start),
                pages.size,
                segment.access,
                source,
                whole,
            )?;
            if let Some(relro) = relro.filter(|_| !whole) {
                mapping.populate(address(relro.start), relro.size);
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
        let mapping = match memory {
            Some(memory) => Mapping::supplied(memory, self.pages.size, self.align)?,
            None => Mapping::anonymous_near(
                self.pages.start.0,
                self.pages.size,
                self.align,
                Access::WRITE,
            )
            .map_err(|errno| os::failed("mmap", errno))?,
        };
        for segment in self
            .layout
            .segments
            .iter()
            .filter(|segment| segment.file_size > 0)
        {
            let start = mapping.start() + (segment.memory.start.0 - self.pages.start.0);
            // SAFETY: the segment lies in the new mapping, which nothing else knows yet.
            let target =
                unsafe { core::slice::from_raw_parts_mut(start as *mut u8, segment.file_size) };
            input.contents.read_at(target, segment.offset)?;
        }
        Ok(mapping)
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

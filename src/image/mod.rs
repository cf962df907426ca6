//! A module in memory, with reads and writes that are checked against its segments.

mod code;
mod headers;
mod map;
mod tables;
mod write;

use headers::Headers;
pub use write::Writer;

use crate::elf::{Layout, Span, Vaddr};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::Mapping;
use crate::os::{self, Access, pages};
use crate::{arch, host};
use alloc::{format, sync::Arc, vec::Vec};
use core::ops::Range;

#[derive(Default)]
pub struct Image {
    /// `None` for a module of the host.
    mapping: Option<Arc<Mapping>>,
    /// Run-time address minus link-time address.
    pub bias: usize,
    pub layout: Layout,
    /// Its contents were read into memory, so no mapping holds a file.
    pub is_copy: bool,
    pub headers: Headers,
}

impl Image {
    /// A view of one of the host's modules. The host can unload that under us: see
    /// `docs/loading.md`.
    pub fn adopt(module: &host::Module<'_>) -> Self {
        Self {
            mapping: None,
            is_copy: false,
            bias: module.bias,
            layout: Layout::read(module.headers),
            headers: Headers::new(module.headers, Some(module.headers.as_ptr() as usize)),
        }
    }

    #[inline]
    pub fn address(&self, address: Vaddr) -> usize {
        self.bias.wrapping_add(address.0)
    }

    #[inline]
    pub fn vaddr(&self, address: usize) -> Vaddr {
        Vaddr(address.wrapping_sub(self.bias))
    }

    /// The run-time addresses that it spans.
    pub fn range(&self) -> Range<usize> {
        let extent = self.layout.extent();
        self.address(extent.pages(pages::size()).start)..self.address(extent.end())
    }

    /// Whether an address in its range is its own. The kernel leaves the gaps in the program and
    /// in ld.so free for other mappings.
    pub fn owns(&self, address: usize) -> bool {
        let (address, page) = (self.vaddr(address), pages::size());
        let mut segments = self.layout.segments.iter();
        self.mapping.is_some() || segments.any(|it| it.memory.pages(page).holds(address, 1))
    }

    pub fn is_code(&self, address: usize) -> bool {
        let address = self.vaddr(address);
        self.layout
            .segment(address, 1)
            .is_some_and(|segment| segment.access.execute && segment.contents().holds(address, 1))
    }

    /// The run-time address of `span`, if all of it is readable.
    fn readable(&self, span: Span) -> Option<*const u8> {
        let segment = self.layout.segment(span.start, span.size)?;
        segment
            .access
            .read
            .then(|| self.address(span.start) as *const u8)
    }

    /// A copy of what `span` holds now.
    pub fn read(&self, span: Span, field: &str) -> Result<Vec<u8>> {
        if span.size == 0 {
            return Ok(Vec::new());
        }
        let start = self.readable(span).ok_or_else(|| {
            Error::invalid(format!(
                "{field} ({}) is outside the readable segments",
                span.start
            ))
        })?;
        let mut copy = Vec::new();
        copy.try_reserve_exact(span.size).map_err(|_| {
            Error::new(
                ErrorKind::System,
                format!("out of memory for a copy of {field} ({} bytes)", span.size),
            )
        })?;
        // SAFETY: the range is mapped and readable, and the view ends with the copy.
        copy.extend_from_slice(unsafe { core::slice::from_raw_parts(start, span.size) });
        Ok(copy)
    }

    /// Runs an ifunc resolver. Whoever opened the library has vouched for its code.
    pub fn call_ifunc(&self, resolver: usize) -> Option<usize> {
        // SAFETY: it is this module's code, and callers wait until the module is relocated.
        self.is_code(resolver)
            .then(|| unsafe { arch::call_ifunc(resolver, host::hwcaps) })
    }

    /// # Safety
    /// Nothing may depend on access that the pages lose.
    unsafe fn protect(&self, pages: Span, access: Access) -> Result<()> {
        let start = self.address(pages.start);
        // SAFETY: the caller's promise.
        unsafe {
            match &self.mapping {
                Some(mapping) => mapping.protect(start, pages.size, access),
                None => pages::protect(start, pages.size, access, 0)
                    .map_err(|errno| os::failed("mprotect", errno)),
            }
        }
    }

    /// Gives every segment the access that its flags ask for. A page that two segments share
    /// gets the access of both.
    fn protect_segments(&self, wanted: impl Fn(Access) -> bool) -> Result<()> {
        let page = pages::size();
        let mut previous: Option<(Vaddr, Access)> = None;
        for segment in &self.layout.segments {
            let pages = segment.memory.pages(page);
            let shared = previous
                .filter(|&(end, _)| end > pages.start)
                .map(|(_, access)| access);
            let both = shared.map(|other| other.with(segment.access));
            // SAFETY: each page keeps the access of every segment in it.
            unsafe {
                if wanted(segment.access) || both.is_some() {
                    self.protect(pages, segment.access)?;
                }
                both.map_or(Ok(()), |both| {
                    self.protect(
                        Span {
                            size: page,
                            ..pages
                        },
                        both,
                    )
                })?;
            }
            previous = Some((
                pages.end(),
                both.filter(|_| pages.size == page)
                    .unwrap_or(segment.access),
            ));
        }
        Ok(())
    }

    /// Guards the code and makes the RELRO pages read-only. No [`Writer`] may be used afterwards.
    pub fn seal(&self) -> Result<()> {
        self.guard_branches();
        // SAFETY: the file says that only relocation writes there.
        self.layout
            .relro_pages(pages::size())
            .map_or(Ok(()), |pages| unsafe { self.protect(pages, Access::READ) })
    }
}

//! A module in memory, with reads and writes that are checked against its segments.

mod code;
#[cfg(all(target_env = "musl", target_arch = "x86_64"))]
mod glibc_thread;
mod headers;
mod map;
#[cfg(all(feature = "std", not(target_feature = "crt-static")))]
mod patch;
mod prefault;
mod protect;
mod run;
mod tables;
mod trust;
mod write;

use headers::Headers;
pub use map::Use;
pub use tables::Parsed;
#[cfg(all(feature = "std", not(target_feature = "crt-static")))]
pub use tables::lists_modules;
pub use trust::Trust;
pub use write::Writer;

use crate::elf::{Layout, Span, Vaddr};
use crate::error::{Error, ErrorKind, Result};
use crate::host::{self, Identity, Lease};
use crate::memory::Mapping;
use crate::os::pages;
use crate::sync::SetOnce;
use alloc::{format, sync::Arc, vec::Vec};
use core::ops::Range;

#[derive(Default)]
pub struct Image {
    backing: Backing,
    /// Run-time address minus link-time address.
    pub bias: usize,
    pub layout: Layout,
    pub headers: Headers,
    /// Set once its code may run.
    trust: SetOnce<Trust>,
}

/// Whose memory it is.
#[derive(Default)]
enum Backing {
    /// It has no segments.
    #[default]
    None,
    /// Ours, as a view of a file.
    File(Arc<Mapping>),
    /// Ours, with the contents read in, so that no file is held.
    Copy(Arc<Mapping>),
    /// Ours, with only what linking reads, and all of it left writable.
    Excerpt(Arc<Mapping>),
    Host(Identity),
}

impl Image {
    /// A view of one of the host's modules.
    pub fn adopt(module: &host::Module<'_>) -> Self {
        Self {
            backing: Backing::Host(module.identity),
            bias: module.identity.bias(),
            layout: Layout::read(module.headers),
            headers: Headers::new(module.headers, Some(module.headers.as_ptr() as usize)),
            trust: SetOnce::new(),
        }
    }

    /// As [`adopt`](Self::adopt), if this code is a part of the module. That cannot go while we run.
    pub fn adopt_if_own(module: &host::Module<'_>) -> Option<Self> {
        let image = Self::adopt(module);
        let is_own = image.is_code(Self::adopt_if_own as *const () as usize);
        is_own.then(|| Self {
            backing: Backing::Host(Identity::default()),
            ..image
        })
    }

    fn mapping(&self) -> Option<&Arc<Mapping>> {
        match &self.backing {
            Backing::File(ours) | Backing::Copy(ours) | Backing::Excerpt(ours) => Some(ours),
            Backing::None | Backing::Host(_) => None,
        }
    }

    /// Whether it keeps its file's inode from going to another file.
    pub fn holds_file(&self) -> bool {
        matches!(self.backing, Backing::File(_))
    }

    /// Whether its memory is sure to be there. The host may unload a module that has no lease.
    fn stays(&self, lease: Option<&Lease>) -> bool {
        !matches!(self.backing, Backing::Host(module) if !module.stays(lease))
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
        self.mapping().is_some() || segments.any(|it| it.memory.pages(page).holds(address, 1))
    }

    pub fn is_code(&self, address: usize) -> bool {
        let address = self.vaddr(address);
        self.layout
            .segment(address, 1)
            .is_some_and(|segment| segment.access.execute && segment.contents().holds(address, 1))
    }

    /// The run-time address of `span`, if a readable segment holds all of it.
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
        let start = self
            .readable(span)
            .filter(|_| self.stays(None))
            .ok_or_else(|| {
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
}

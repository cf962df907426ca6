//! Writes into an image.

use super::Image;
use crate::elf::{Span, Vaddr};
use crate::error::{Error, Result};
use crate::host::Lease;
use crate::os::{Access, pages};
use alloc::format;
use core::sync::atomic::{AtomicUsize, Ordering};

/// Applies relocations to an image that is not sealed yet.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    image: &'a Image,
    bias: usize,
    writes_text: bool,
    /// The segment of the last write, which is nearly always that of the next:
    /// its start, and the number of places in it where a word fits.
    window: (Vaddr, usize),
}

impl Writer<'_> {
    #[inline]
    fn locate(&mut self, place: Vaddr, size: usize) -> Result<*mut u8> {
        if place.0.wrapping_sub(self.window.0.0) >= self.window.1 {
            self.window = Self::find_window(self.image, self.writes_text, place, size)?;
        }
        Ok(self.bias.wrapping_add(place.0) as *mut u8)
    }

    #[cold]
    fn find_window(
        image: &Image,
        writes_text: bool,
        place: Vaddr,
        size: usize,
    ) -> Result<(Vaddr, usize)> {
        match image.layout.segment(place, size) {
            Some(segment) if segment.access.write || writes_text => {
                let reach = segment.reach(place, size, "r_offset")?;
                Ok((reach.start, reach.size.saturating_sub(7)))
            }
            _ => Err(Error::invalid(format!(
                "r_offset ({place}) of a relocation is outside the writable segments"
            ))),
        }
    }

    /// Hints that this place is about to be written.
    #[inline(always)]
    pub fn prefetch(&self, place: Vaddr) {
        crate::arch::prefetch(self.bias.wrapping_add(place.0));
    }

    /// `N` is at most a word.
    #[inline]
    pub fn read<const N: usize>(&mut self, place: Vaddr) -> Result<[u8; N]> {
        const { assert!(N <= 8) };
        // SAFETY: the bytes are in a segment that is readable and writable now.
        self.locate(place, N)
            .map(|place| unsafe { place.cast::<[u8; N]>().read() })
    }

    #[inline]
    pub fn write<const N: usize>(&mut self, place: Vaddr, bytes: [u8; N]) -> Result<()> {
        const { assert!(N <= 8) };
        // SAFETY: as above, and no view of such a segment exists.
        self.locate(place, N)
            .map(|place| unsafe { place.cast::<[u8; N]>().write(bytes) })
    }

    /// Stores the bias plus `addend`, or without one adds the bias to what is there.
    #[inline]
    pub fn rebase(&mut self, place: Vaddr, addend: Option<usize>) -> Result<()> {
        let addend = addend.map_or_else(|| self.read(place).map(usize::from_le_bytes), Ok)?;
        self.write(place, self.bias.wrapping_add(addend).to_le_bytes())
    }
}

impl Image {
    pub fn writer(&self) -> Writer<'_> {
        assert!(self.mapping().is_some());
        Writer {
            image: self,
            bias: self.bias,
            writes_text: false,
            window: (Vaddr(0), 0),
        }
    }

    /// Runs `work` with a writer. With `writes_text`, which must be what `parse` reported, every
    /// segment is writable meanwhile, and those that were made so are not executable.
    pub fn relocate<'a, T>(
        &'a self,
        writes_text: bool,
        work: impl FnOnce(Writer<'a>) -> Result<T>,
    ) -> Result<T> {
        if !writes_text {
            let result = work(self.writer());
            // SAFETY: a writable segment is readable.
            unsafe { self.flush_code(|access| access.write) };
            return result;
        }
        for segment in self
            .layout
            .segments
            .iter()
            .filter(|segment| !segment.access.write)
        {
            // SAFETY: none of the module's code is running.
            unsafe { self.protect(segment.memory.pages(pages::size()), Access::WRITE) }?;
        }
        let result = work(Writer {
            writes_text,
            ..self.writer()
        })?;
        // SAFETY: every segment is writable now.
        unsafe { self.flush_code(|_| true) };
        self.protect_segments(|access| !access.write)
            .map(|()| result)
    }

    /// Whether the word at `place` can still be replaced atomically after sealing.
    pub fn stays_writable(&self, place: Vaddr) -> bool {
        place.0.is_multiple_of(8)
            && self
                .layout
                .segment(place, 8)
                .is_some_and(|segment| segment.access.write)
            && self
                .layout
                .relro_pages(pages::size())
                .is_none_or(|sealed| !sealed.holds(place, 1))
    }

    /// Replaces a GOT entry that other threads may be jumping through. `choose` is given what it
    /// holds, and may leave it alone.
    pub fn replace_import(
        &self,
        place: Vaddr,
        lease: Option<&Lease>,
        choose: impl FnOnce(usize) -> Option<usize>,
    ) -> Result<()> {
        let span = Span {
            start: Vaddr(place.0 & !7),
            size: 8,
        };
        let word = self.writable(span, lease)?;
        // SAFETY: the word is aligned and stays mapped, and is only written while it is writable.
        let word = unsafe { AtomicUsize::from_ptr(word.cast()) };
        choose(word.load(Ordering::Relaxed)).map_or(Ok(()), |value| {
            self.unsealed(span, lease, |_| word.store(value, Ordering::Release))
        })
    }

    /// The address of `span`, if it lies in a segment that relocation may write.
    fn writable(&self, span: Span, lease: Option<&Lease>) -> Result<*mut u8> {
        let segment = self.layout.segment(span.start, span.size);
        if self.stays(lease) && segment.is_some_and(|segment| segment.access.write) {
            return Ok(self.address(span.start) as *mut u8);
        }
        let cause = format!("{} is outside the writable segments", span.start);
        Err(Error::invalid(cause))
    }

    /// Gives `write` the address of `span`, a part of a writable segment of a sealed image,
    /// with RELRO lifted for the while.
    pub fn unsealed(
        &self,
        span: Span,
        lease: Option<&Lease>,
        write: impl FnOnce(*mut u8),
    ) -> Result<()> {
        let target = self.writable(span, lease)?;
        let (page, relro) = (
            pages::size(),
            self.layout.relro_pages(pages::size()).unwrap_or_default(),
        );
        let (start, end) = (
            span.pages(page).start.max(relro.start),
            span.pages(page).end().min(relro.end()),
        );
        let set = |access| {
            if start < end {
                // SAFETY: the pages gain access, then return to what they had.
                unsafe {
                    self.protect(
                        Span {
                            start,
                            size: end.0 - start.0,
                        },
                        access,
                    )
                }
            } else {
                Ok(())
            }
        };
        set(Access::WRITE)?;
        write(target);
        set(Access::READ)
    }
}

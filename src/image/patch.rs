//! Changes to the pointers in one of the host's modules, while its code may be running.

use super::Image;
use crate::elf::{Span, Vaddr};
use crate::error::Result;
use crate::host::Lease;
use crate::os::pages;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

impl Image {
    /// What the GOT entry at `place` holds.
    pub fn import_at(&self, place: Vaddr, lease: Option<&Lease>) -> Result<usize> {
        let mut value = 0;
        self.replace_import(place, lease, |current| {
            value = current;
            None
        })?;
        Ok(value)
    }

    /// Stores each value in its GOT entry. RELRO is lifted once for all of them.
    pub fn replace_imports(&self, new: &[(Vaddr, usize)], lease: Option<&Lease>) -> Result<()> {
        let Some(&(first, _)) = new.first() else {
            return Ok(());
        };
        let segment = self.layout.segment(first, 8);
        let is_near = |place: Vaddr| segment.is_some_and(|it| it.memory.holds(place, 8));
        let (near, far): (alloc::vec::Vec<_>, alloc::vec::Vec<_>) = (new.iter().copied())
            .partition(|&(place, _)| place.0.is_multiple_of(8) && is_near(place));
        let places = || near.iter().map(|&(place, _)| place);
        if let Some((start, last)) = places().min().zip(places().max()) {
            let size = last.0 + 8 - start.0;
            self.unsealed(Span { start, size }, lease, |_| {
                for &(place, value) in &near {
                    // SAFETY: the word is aligned, and lies in the span that is writable now.
                    unsafe { AtomicUsize::from_ptr(self.address(place) as _) }.store(value, SeqCst);
                }
            })?;
        }
        (far.into_iter())
            .try_for_each(|(place, value)| self.replace_import(place, lease, |_| Some(value)))
    }

    /// Offers `choose` each word of its variables that is not zero, and stores what that gives.
    pub fn replace_pointers(&self, lease: Option<&Lease>, choose: &dyn Fn(usize) -> Option<usize>) {
        let sealed = self.layout.relro_pages(pages::size()).unwrap_or_default();
        let segments = self.layout.segments.iter();
        for segment in segments.filter(|it| it.access.write && self.stays(lease)) {
            let (start, end) = (segment.memory.start.0, segment.memory.end().0);
            let (start, end) = (start.next_multiple_of(8), end & !7);
            for part in [
                start..end.min(sealed.start.0),
                start.max(sealed.end().0)..end,
            ] {
                let first = self.address(Vaddr(part.start)) as *const AtomicUsize;
                // SAFETY: the words are aligned and writable, and the module stays.
                for word in unsafe { core::slice::from_raw_parts(first, part.len() / 8) } {
                    let current = word.load(SeqCst);
                    if current != 0
                        && let Some(new) = choose(current)
                    {
                        let _ = word.compare_exchange(current, new, SeqCst, SeqCst);
                    }
                }
            }
        }
    }
}

//! The static TLS that the host reserves for initial-exec libraries.

use super::template::Template;
use crate::arch::{self, ARENA_ALIGN, ARENA_SIZE};
use crate::elf::{Span, Vaddr};
use crate::error::{Error, ErrorKind, Result};
use crate::host;
use crate::image::Image;
use crate::os::{Mutex, Published};
use crate::sync::SetOnce;
use alloc::{format, vec, vec::Vec};
use core::alloc::Layout;
use core::ops::Range;

pub static ARENA: Mutex<Arena> = Mutex::new(Arena {
    taken: Vec::new(),
    used_up_to: 0,
});

/// Its readers are the threads that are inside `pthread_create`.
pub static CREATORS: Published<()> = Published::new((), ());

/// The host module that the arena is part of.
pub static OWN_IMAGE: SetOnce<Image> = SetOnce::new();

/// The end of the image that libc copies in place of the host's own, once a program needs that.
pub static WHOLE_IMAGE: SetOnce<usize> = SetOnce::new();

pub struct Arena {
    /// Sorted.
    taken: Vec<Range<usize>>,
    /// Beyond this no thread has ever written, so all hold zeros there.
    used_up_to: usize,
}

/// The arena's size and use.
pub(super) fn usage() -> (usize, usize) {
    let used = host::enter().map_or(0, |()| ARENA.lock().taken.iter().map(Range::len).sum());
    (ARENA_SIZE, used)
}

/// Keeps `module` if it is the one that this crate is linked into.
pub fn adopt_own_image(module: &host::Module<'_>, image: &Image) {
    if image
        .range()
        .contains(&(&raw const arch::EMPTY_VECTOR as usize))
    {
        OWN_IMAGE.set_with(|| Image::adopt_if_own(module));
    }
}

/// Runs libc's `pthread_create` so that the new thread cannot miss a library's initial values.
#[cfg(feature = "std")]
pub fn while_creating_thread<R>(create: impl FnOnce() -> R) -> R {
    CREATORS.read(|()| create())
}

/// A part of the arena, given back on drop.
pub struct Place(pub(super) Range<usize>);

impl Place {
    pub fn take(layout: Layout) -> Result<Self> {
        if layout.align() > ARENA_ALIGN {
            let cause = format!(
                "its initial-exec TLS needs {}-byte alignment, and static TLS has {ARENA_ALIGN}",
                layout.align()
            );
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        let mut arena = ARENA.lock();
        let starts = [0]
            .into_iter()
            .chain(arena.taken.iter().map(|range| range.end));
        let limits = arena
            .taken
            .iter()
            .map(|range| range.start)
            .chain([ARENA_SIZE]);
        let gap = starts
            .zip(limits)
            .enumerate()
            .find_map(|(index, (start, limit))| {
                let start = start.next_multiple_of(layout.align());
                (start + layout.size() <= limit).then_some((index, start..start + layout.size()))
            });
        let Some((index, range)) = gap else {
            let used: usize = arena.taken.iter().map(Range::len).sum();
            let enough =
                (arena.taken.last().map_or(0, |last| last.end) + layout.size() + ARENA_ALIGN)
                    .next_multiple_of(1024);
            let cause = format!(
                "its initial-exec TLS needs {} bytes, and the static TLS arena has \
                 {} of {ARENA_SIZE} free",
                layout.size(),
                ARENA_SIZE - used
            );
            let advice = format!("build the program with SOGRAFT_STATIC_TLS={enough} or more");
            let words = format!("cannot allocate memory in static TLS block; {advice}");
            let error = Error::new(ErrorKind::StaticTlsExhausted, cause).in_glibcs_words(words);
            return Err(error.note(advice));
        };
        arena.taken.insert(index, range.clone());
        Ok(Self(range))
    }

    /// An untouched place within the first sixteenth, which leaves the rest for those in need.
    pub fn take_spare(layout: Layout) -> Option<Self> {
        let mut arena = ARENA.lock();
        let start = arena
            .taken
            .last()
            .map_or(0, |last| last.end)
            .max(arena.used_up_to)
            .next_multiple_of(layout.align());
        let range = start..start + layout.size();
        (layout.align() <= ARENA_ALIGN && range.end <= ARENA_SIZE / 16).then(|| {
            arena.taken.push(range.clone());
            Self(range)
        })
    }

    /// From the thread pointer.
    pub fn offset(&self) -> usize {
        arena_offset().wrapping_add(self.0.start)
    }

    /// Writes the initial values for future threads, and then into every existing one.
    pub fn fill(&self, template: &Template) -> Result<()> {
        let mut block = vec![0_u8; self.0.len()];
        // SAFETY: the block has the layout's size, and the module's image is mapped.
        unsafe { template.initialise(block.as_mut_ptr()) };
        let mut arena = ARENA.lock();
        let is_fresh = self.0.start >= arena.used_up_to;
        // A program's place lies beyond the arena.
        if self.0.end <= ARENA_SIZE {
            arena.used_up_to = arena.used_up_to.max(self.0.end);
        }
        drop(arena);
        if is_fresh && block.iter().all(|&byte| byte == 0) {
            return Ok(());
        }
        // SAFETY: no code uses this place yet.
        unsafe { fill_static(self.offset(), &block) }
    }
}

/// The arena's offset from the thread pointer.
pub fn arena_offset() -> usize {
    arch::vector_offset().wrapping_sub(ARENA_SIZE)
}

/// Writes `block` at `offset` from the thread pointer for future threads, and then in every existing
/// one. The loader's lock must be held.
///
/// # Safety
/// That must be a part of the arena that no code uses yet.
pub unsafe fn fill_static(offset: usize, block: &[u8]) -> Result<()> {
    // libc copies no image of ours then: our arena lies in the outer copy's.
    // SAFETY: the caller's promise.
    if let Some(outcome) = unsafe { host::fill_tls_through_outer(offset, block) } {
        return outcome;
    }
    // SAFETY: the target is that part in some copy of the arena.
    let write = |target: *mut u8| unsafe { target.copy_from(block.as_ptr(), block.len()) };
    let (image, arena) = find_arena()
        .ok_or_else(|| Error::new(ErrorKind::Unsupported, "cannot find the host's TLS image"))?;
    let span = Span {
        start: arena.plus(offset.wrapping_sub(arena_offset())),
        size: block.len(),
    };
    match WHOLE_IMAGE.get() {
        Some(end) => write(end.wrapping_add(offset) as *mut u8),
        None => image.unsealed(span, None, write)?,
    }
    // glibc copies the image for a new thread some time before it lists that thread.
    CREATORS.update(|()| {});
    host::for_each_thread(&mut |pointer| write(pointer.wrapping_add(offset) as *mut u8))
}

impl Drop for Place {
    fn drop(&mut self) {
        ARENA.lock().taken.retain(|range| *range != self.0);
    }
}

/// The arena in the image that libc copies for each new thread. The word after it holds an
/// address that nothing else in the image does.
fn find_arena() -> Option<(&'static Image, Vaddr)> {
    let image = OWN_IMAGE.get()?;
    let span = image.layout.tls?.image;
    let marker = (&raw const arch::EMPTY_VECTOR as usize).to_ne_bytes();
    let word = image
        .read(span, "PT_TLS")
        .ok()?
        .as_chunks()
        .0
        .iter()
        .rposition(|word| *word == marker)?;
    Some((image, span.start.plus((word * 8).checked_sub(ARENA_SIZE)?)))
}

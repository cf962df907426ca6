//! Thread-local storage of the libraries that we load.
//!
//! A module's block is allocated in each thread on first use, unless initial-exec code needs it at
//! a fixed offset from the thread pointer. Then it gets a place in the arena.

mod arena;
mod message;
mod record;
mod threads;

pub use arena::{StaticTls, adopt_own_image, static_tls};
pub use threads::{THREADS, set_message, take_message};
// What the start of the program and `fork` need.
#[cfg(feature = "std")]
pub use {
    arena::{ARENA, Arena},
    threads::{Threads, create_key},
};

use crate::arch::{self, FIRST_MODULE};
use crate::error::{Error, ErrorKind, Result};
use crate::host;
use crate::image::Image;
use crate::sys::Once;
use core::alloc::Layout;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What a new block is made from.
#[derive(Clone, Copy)]
struct Template {
    image: usize,
    image_size: usize,
    /// The block starts `lead` bytes into an allocation of this layout, because a variable's
    /// alignment is relative to the segment's link-time address.
    layout: Layout,
    lead: usize,
    /// Its offset from the thread pointer, if it is in the arena.
    fixed_offset: Option<usize>,
}

/// A library's TLS segment. Dropping it frees the block in every thread, so it must be dropped
/// before the image is.
pub struct Module {
    slot: usize,
    template: Template,
    place: Once<arena::Place>,
    is_relocated: AtomicBool,
}

impl Module {
    pub fn register(image: &Image) -> Result<Option<Self>> {
        let Some(segment) = image.layout.tls else {
            return Ok(None);
        };
        let lead = segment.image.start.0 % segment.align;
        let template = Template {
            image: image.address(segment.image.start),
            image_size: segment.image.size,
            layout: Layout::from_size_align(lead + segment.size, segment.align)
                .map_err(|_| Error::invalid("PT_TLS is too large"))?,
            lead,
            fixed_offset: None,
        };
        let slot = threads::add_module(template)?;
        Ok(Some(Self {
            slot,
            template,
            place: Once::new(),
            is_relocated: AtomicBool::new(false),
        }))
    }

    pub fn id(&self) -> usize {
        FIRST_MODULE + self.slot
    }

    /// Its offset from the thread pointer, if it has one.
    pub fn fixed_offset(&self) -> Option<usize> {
        self.place
            .get()
            .map(|place| place.offset() + self.template.lead)
    }

    /// Gives it a place in the arena if it has none. Call it with the loader's lock held.
    pub fn fix(&self) -> Result<usize> {
        if let Some(offset) = self.fixed_offset() {
            return Ok(offset);
        }
        self.settle_in(arena::Place::take(self.template.layout)?)
    }

    /// As [`fix`](Self::fix), if that costs nothing: a small block of zeros in a part of the arena
    /// that no thread has written. Descriptors are faster then.
    pub fn fix_if_free(&self) {
        if self.place.get().is_none()
            && self.template.image_size == 0
            && !self.is_relocated.load(Relaxed)
            && let Some(place) = arena::Place::take_spare(self.template.layout)
        {
            let _ = self.settle_in(place);
        }
    }

    fn settle_in(&self, place: arena::Place) -> Result<usize> {
        if self.is_relocated.load(Relaxed) {
            place.fill(&self.template)?;
        }
        let offset = place.offset() + self.template.lead;
        if !THREADS.lock_masked().fix_module(self.slot, offset) {
            let cause = "another library needs its TLS at a fixed offset (initial-exec), but a \
                         thread is already using it";
            return Err(Error::new(ErrorKind::Unsupported, cause)
                .note("open the two libraries together, before using either"));
        }
        self.place.set_with(|| Some(place));
        Ok(offset)
    }

    /// Gives every thread the initial values, now that they are relocated.
    pub fn start(&self) -> Result<()> {
        self.is_relocated.store(true, Relaxed);
        self.place
            .get()
            .map_or(Ok(()), |place| place.fill(&self.template))
    }

    /// The calling thread's block, if it exists yet.
    pub fn existing_block(&self) -> Option<usize> {
        let fixed = self
            .fixed_offset()
            .map(|offset| arch::thread_pointer().wrapping_add(offset));
        fixed.or_else(|| record::own_block(self.slot))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        THREADS.lock_masked().remove_module(self.slot);
    }
}

/// The calling thread's address of a variable. A signal handler may call it.
pub extern "C" fn address(module: usize, offset: usize) -> usize {
    try_address(module, offset)
        .unwrap_or_else(|| crate::sys::fatal(format_args!("cannot allocate thread-local storage")))
}

/// As [`address`], for a caller that can fail. `None` if there is no memory for the block.
#[inline]
pub fn try_address(module: usize, offset: usize) -> Option<usize> {
    let Some(slot) = module.checked_sub(FIRST_MODULE) else {
        // Module 0 is what an undefined weak variable gets.
        return Some(if module == 0 {
            offset
        } else {
            host::tls_address(module, offset)
        });
    };
    let block = record::own_block(slot).or_else(|| THREADS.lock_masked().create_block(slot));
    Some(block?.wrapping_add(offset))
}

/// Our `__tls_get_addr`.
pub fn get_addr_function() -> usize {
    arch::tls_get_addr_entry(address)
}

/// The two words of a TLS descriptor for a variable that is allocated on first use.
pub fn dynamic_descriptor(module: usize, offset: usize) -> Result<[usize; 2]> {
    let offset = i32::try_from(offset as isize)
        .map_err(|_| Error::invalid("r_addend of a TLS descriptor is out of range"))?;
    Ok([
        arch::dynamic_descriptor_entry(address),
        module << 32 | offset as u32 as usize,
    ])
}

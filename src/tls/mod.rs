//! Thread-local storage of the libraries that we load.
//!
//! A module's block is allocated in each thread on first use, unless initial-exec code needs it at
//! a fixed offset from the thread pointer. Then it gets a place in the arena.

mod arena;
#[cfg(feature = "std")]
mod fork;
mod heap;
#[cfg(all(feature = "std", target_arch = "x86_64"))]
mod program;
mod record;
mod template;
mod threads;
mod usage;

pub use arena::adopt_own_image;
use arena::usage as arena_usage;
pub use usage::{StaticTls, static_tls};
// What the start of the program, new threads and `fork` need.
#[cfg(feature = "std")]
pub use {
    arena::{fill_static, while_creating_thread},
    fork::ForkGuard,
    threads::create_key,
};

use crate::arch::{self, FIRST_MODULE};
use crate::error::{Error, ErrorKind, Result};
use crate::host;
use crate::image::Image;
use crate::sync::SetOnce;
use alloc::sync::Arc;
use core::alloc::Layout;
use core::ffi::c_char;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use record::OwnRecord;
use template::{TEMPLATES, Template};

/// A library's TLS segment. Dropping it frees the block in every thread, so it must be dropped
/// before the image is.
pub struct Module {
    slot: usize,
    template: Arc<Template>,
    place: SetOnce<arena::Place>,
    is_relocated: AtomicBool,
}

/// A place in the arena that a module has yet to move to. Dropping it gives the place back.
pub struct Reservation {
    place: arena::Place,
    /// Of the block, from the thread pointer.
    pub offset: usize,
}

fn in_use() -> Error {
    let cause = "another library needs its TLS at a fixed offset (initial-exec), but a thread is \
                 already using it";
    Error::new(ErrorKind::Unsupported, cause)
        .note("open the two libraries together, before using either")
}

impl Module {
    pub fn register(image: &Image) -> Result<Option<Self>> {
        let Some(segment) = image.layout.tls else {
            return Ok(None);
        };
        let lead = segment.image.start.0 % segment.align;
        let layout = Layout::from_size_align(lead + segment.size, segment.align)
            .map_err(|_| Error::invalid("PT_TLS is too large"))?;
        let start = image.address(segment.image.start);
        let template = Arc::new(Template::new(start, segment.image.size, layout, lead));
        threads::create_key()?;
        let slot = threads::lock().add_module(&template);
        Ok(Some(Self {
            slot,
            template,
            place: SetOnce::new(),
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

    /// Sets a place in the arena aside for it. Nothing changes until that is given to
    /// [`move_to`](Self::move_to).
    pub fn reserve(&self) -> Result<Reservation> {
        if threads::lock().has_blocks(self.slot) {
            return Err(in_use());
        }
        arena::Place::take(self.template.layout).map(|place| self.reservation(place))
    }

    fn reservation(&self, place: arena::Place) -> Reservation {
        let offset = place.offset() + self.template.lead;
        Reservation { place, offset }
    }

    /// Moves it into the arena if that costs nothing: a small block of zeros in a part that no
    /// thread has written. Descriptors are faster then.
    pub fn fix_if_free(&self) {
        if self.place.get().is_none()
            && self.template.image_size == 0
            && !self.is_relocated.load(Relaxed)
            && let Some(place) = arena::Place::take_spare(self.template.layout)
        {
            let _ = self.move_to(self.reservation(place));
        }
    }

    /// Call it with the loader's lock held.
    pub fn move_to(&self, Reservation { place, offset }: Reservation) -> Result<()> {
        if self.place.get().is_some() {
            return Err(in_use());
        }
        if self.is_relocated.load(Relaxed) {
            place.fill(&self.template)?;
        }
        if !threads::lock().fix_module(self.slot, &self.template, offset) {
            return Err(in_use());
        }
        self.place.set_with(|| Some(place));
        Ok(())
    }

    /// The calling thread's address of a variable. `None` if there is no memory for the block.
    #[inline]
    pub fn address(&self, offset: usize) -> Option<usize> {
        Some(block(self.slot)?.wrapping_add(offset))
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
        threads::lock().remove_module(self.slot, &self.template);
    }
}

/// The calling thread's block, which is made if need be. A signal handler may call it.
#[inline]
fn block(slot: usize) -> Option<usize> {
    record::own_block(slot).or_else(|| {
        let own = threads::enrol()?;
        TEMPLATES.read(|templates| own.create_block(slot, templates))
    })
}

/// Where loaded code's access ends up when the thread has no block, or the module is the host's.
///
/// # Safety
/// `module` must be what a relocation gave the caller.
pub unsafe extern "C" fn address(module: usize, offset: usize) -> usize {
    match module.checked_sub(FIRST_MODULE) {
        Some(slot) => block(slot)
            .unwrap_or_else(|| {
                crate::os::fatal(format_args!("cannot allocate thread-local storage"))
            })
            .wrapping_add(offset),
        // It is what an undefined weak variable gets.
        None if module == 0 => offset,
        // SAFETY: a library holds the modules that it is bound to.
        None => unsafe { host::tls_address_by_id(module, offset) },
    }
}

/// Our `__tls_get_addr`.
pub fn get_addr_function() -> Result<usize> {
    Ok(arch::tls_get_addr_entry(address))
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

/// Keeps `text` for the calling thread's next `dlerror`. `None` forgets any earlier one.
pub fn set_message(text: Option<&[u8]>) {
    take_message();
    if let Some(text) = text.filter(|_| threads::create_key().is_ok()) {
        threads::enrol().and_then(|own| own.set_message(text));
    }
}

/// The pending message as a C string, once. It lasts until the next is set.
pub fn take_message() -> *const c_char {
    let message = OwnRecord::get().and_then(OwnRecord::take_message);
    message.unwrap_or(core::ptr::null())
}

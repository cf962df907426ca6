//! A program without libc. It has no arguments or environment that we know of, and its threads
//! are its own business.

use super::{Arguments, Destructor};
use crate::arch::{self, Hwcaps};
use crate::elf;
use crate::error::{Error, ErrorKind, Result};
use crate::os;
use core::alloc::Layout;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Room at the thread pointer for the fields that compilers read, such as the stack guard.
const CONTROL_BLOCK: usize = 256;

/// Gives the first thread that opens a library a thread pointer, if it has none.
pub fn enter() -> Result<()> {
    static HAS_POINTER: AtomicBool = AtomicBool::new(false);
    if !HAS_POINTER.load(Relaxed) && !os::thread::has_thread_pointer() {
        set_up_thread()
            .ok_or_else(|| Error::new(ErrorKind::System, "cannot set up the program's own TLS"))?;
    }
    HAS_POINTER.store(true, Relaxed);
    Ok(())
}

fn set_up_thread() -> Option<()> {
    let mut program = None;
    super::modules(&mut |modules| {
        program = (elf::Layout::read(modules[0].headers).tls).zip(Some(modules[0].identity.bias))
    });
    let ((tls, bias), offset) = (program?, super::fixed_modules::tls_offset());
    let (below, above) = match arch::TLS_GAP {
        Some(_) => (0, offset + tls.size),
        None => (
            offset.wrapping_neg().next_multiple_of(tls.align),
            CONTROL_BLOCK,
        ),
    };
    let layout = Layout::from_size_align(below + above, tls.align).ok()?;
    // SAFETY: the size is not zero, the block has room for the image at `offset`, and it is leaked.
    unsafe {
        let pointer = core::ptr::NonNull::new(alloc::alloc::alloc_zeroed(layout))?
            .as_ptr()
            .add(below);
        pointer.wrapping_add(offset).copy_from(
            bias.wrapping_add(tls.image.start.0) as *const u8,
            tls.image.size,
        );
        os::thread::set_thread_pointer(pointer as usize);
    }
    Some(())
}

pub fn arguments() -> Arguments {
    Arguments::none()
}

pub fn is_secure() -> bool {
    os::process::is_privileged()
}

pub fn library_path() -> Option<&'static [u8]> {
    None
}

/// No optional CPU features, so ifunc resolvers that ask pick their baseline.
pub fn hwcaps() -> Hwcaps {
    [0; 2]
}

/// Only the calling thread is known.
pub fn for_each_thread(visit: &mut dyn FnMut(usize)) -> Result<()> {
    visit(arch::thread_pointer());
    Ok(())
}

/// Nothing tells us that a thread ends, so its TLS blocks last until their library is unloaded.
#[derive(Clone, Copy)]
pub struct ThreadKey;

impl ThreadKey {
    pub fn new(_destructor: Destructor) -> Result<Self> {
        Ok(Self)
    }

    pub fn arm(self) {}
}

/// There is no record that debuggers read.
pub fn debugger_record(_dt_debug: usize) -> Option<usize> {
    None
}

pub use os::process::program_path;

/// Only `_start` was told where the vDSO is.
pub fn vdso_header() -> usize {
    0
}

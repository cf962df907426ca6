//! In place of thread-local storage on bare metal, where the thread pointer is the embedder's.

mod usage;

pub use usage::{StaticTls, static_tls};

use crate::error::{Error, ErrorKind, Result};
use crate::image::Image;
use crate::{host, os};
use alloc::{ffi::CString, vec::Vec};
use core::ffi::c_char;

/// The text of the last failure, and whether `dlerror` has yet to give it.
static MESSAGE: os::Mutex<(Option<CString>, bool)> = os::Mutex::new((None, false));

/// No library with a TLS segment is loaded, so this has no values.
pub enum Module {}

pub struct Reservation {
    pub offset: usize,
}

impl Module {
    pub fn register(image: &Image) -> Result<Option<Self>> {
        image.layout.tls.map_or(Ok(None), |_| Err(unsupported()))
    }

    pub fn id(&self) -> usize {
        match *self {}
    }

    pub fn fixed_offset(&self) -> Option<usize> {
        match *self {}
    }

    pub fn reserve(&self) -> Result<Reservation> {
        match *self {}
    }

    pub fn move_to(&self, _reservation: Reservation) -> Result<()> {
        match *self {}
    }

    pub fn address(&self, _offset: usize) -> Option<usize> {
        match *self {}
    }

    pub fn fix_if_free(&self) {}

    pub fn start(&self) -> Result<()> {
        match *self {}
    }

    pub fn existing_block(&self) -> Option<usize> {
        match *self {}
    }
}

fn unsupported() -> Error {
    let cause = "it uses thread-local storage, which needs an operating system";
    Error::new(ErrorKind::Unsupported, cause)
}

/// The arena's size and use.
fn arena_usage() -> (usize, usize) {
    (0, 0)
}

pub fn adopt_own_image(_module: &host::Module<'_>, _image: &Image) {}

pub fn get_addr_function() -> Result<usize> {
    Err(unsupported())
}

pub fn dynamic_descriptor(_module: usize, _offset: usize) -> Result<[usize; 2]> {
    Err(unsupported())
}

pub fn set_message(text: Option<&[u8]>) {
    let mut message = MESSAGE.lock();
    message.1 = text.is_some();
    if let Some(text) = text {
        message.0 = CString::new(Vec::from(text)).ok();
    }
}

pub fn take_message() -> *const c_char {
    let (text, is_pending) = &mut *MESSAGE.lock();
    let text = text.as_deref().filter(|_| core::mem::take(is_pending));
    text.map_or(core::ptr::null(), |text| text.as_ptr())
}

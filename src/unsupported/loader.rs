//! Opens that fail, and so a handle that cannot exist.

#[path = "../loader/holder.rs"]
mod holder;
#[path = "../loader/request.rs"]
mod request;

pub use holder::Holder;
pub use request::{Mode, Request};

use super::image::Trust;
use super::link::{Object, Services, Space};
use crate::error::{Error, ErrorKind, Result};
use alloc::{sync::Arc, vec::Vec};
use core::{convert::Infallible, num::NonZeroUsize};

fn unsupported() -> Error {
    let cause = "sograft does not support the platform that this program was built for";
    Error::new(ErrorKind::Unsupported, cause).note(
        "it needs x86-64 or AArch64, with Linux and glibc or musl, or without `std` on Linux or bare \
         metal; or RISC-V with Linux and glibc",
    )
}

fn refuse(request: &Request<'_>) -> Error {
    let name = &request.source.name;
    unsupported().in_object(name).opening(name)
}

pub fn open(request: &Request<'_>, _trust: Trust) -> Result<Handle> {
    Err(refuse(request))
}

pub fn dry_run(request: &Request<'_>) -> Result<()> {
    Err(refuse(request))
}

pub fn object_at(_address: usize) -> Option<Arc<Object>> {
    None
}

pub struct Handle(Infallible);

impl Handle {
    pub fn global(_space: Space, _services: &Services) -> Result<Self> {
        Err(unsupported())
    }

    pub fn root(&self) -> &Object {
        match self.0 {}
    }

    pub fn prepare_for(&self, _names: &[&str]) {}

    pub fn try_clone(&self) -> Result<Self> {
        match self.0 {}
    }

    pub fn address(&self, _name: &[u8]) -> Option<NonZeroUsize> {
        match self.0 {}
    }

    pub fn search(&self, _name: &[u8], _version: Option<&[u8]>) -> Option<usize> {
        match self.0 {}
    }

    pub fn search_and_keep(&self, _name: &[u8], _version: Option<&[u8]>) -> Option<usize> {
        match self.0 {}
    }

    pub fn rebind(&self, _name: &[u8], _address: usize, _trust: Trust) -> Result<usize> {
        match self.0 {}
    }

    pub fn close(self, _explain: bool) -> Result<Vec<Holder>> {
        match self.0 {}
    }
}

/// As the real one has, or `drop(library)` would draw a lint on these targets alone.
impl Drop for Handle {
    fn drop(&mut self) {}
}

pub struct Staged(Handle);

impl Staged {
    pub fn map(request: &Request<'_>, trust: Trust) -> Result<Self> {
        open(request, trust).map(Self)
    }

    pub fn members(&self) -> core::iter::Empty<(&Object, bool)> {
        match self.0.0 {}
    }

    pub fn link(&mut self) -> Result<()> {
        match self.0.0 {}
    }

    pub fn initialise(self) -> Result<Handle> {
        Ok(self.0)
    }
}

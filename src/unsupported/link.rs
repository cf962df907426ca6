//! Settings, and an object that cannot exist.

#[path = "../link/config.rs"]
mod config;
#[path = "../link/export.rs"]
mod export;
#[path = "../link/hooks.rs"]
mod hooks;

pub use config::{Config, Filter, Reloading, Space};
pub use export::Export;
pub use hooks::{Action, Import, Relocation};

use crate::error::Error;
use alloc::ffi::CString;
use core::{convert::Infallible, ffi::CStr, iter::Empty};

pub struct Services;

pub struct Object {
    pub path: CString,
    never: Infallible,
}

impl Object {
    pub fn base(&self) -> usize {
        match self.never {}
    }

    pub fn needed(&self) -> Empty<&[u8]> {
        match self.never {}
    }

    pub fn segments(&self) -> Empty<(core::ops::Range<usize>, super::os::Access)> {
        match self.never {}
    }

    pub fn imports(&self) -> Empty<&[u8]> {
        match self.never {}
    }

    pub fn exports(&self) -> Empty<Export<'_>> {
        match self.never {}
    }

    pub fn name_at(&self, _address: usize) -> Option<(Option<&CStr>, usize)> {
        match self.never {}
    }

    pub fn undefined(&self, _name: &[u8], _version: Option<&[u8]>) -> Error {
        match self.never {}
    }
}

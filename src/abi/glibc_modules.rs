//! Opens the machine's modules for a static host's libc: character sets for iconv, NSS services.
//!
//! On musl the bridge asks for them. Static glibc asks by itself: see `static_glibc`.

#[cfg(target_env = "gnu")]
mod static_glibc;

use super::dlfcn::{look_up, open_for};
use crate::link::Space;
use crate::loader;
use crate::os::{file, path};
use crate::search::machine;
use alloc::vec::Vec;
use core::ffi::c_int;
use sograft_bridge::Machine;

/// `RTLD_LAZY`, and the private flag with which glibc marks an open as its own.
const FOR_LIBC: c_int = 1 | c_int::MIN;

static MACHINE: Machine = Machine {
    gconv_directory,
    open: |name| open(name, FOR_LIBC),
    find: |handle, name| find(handle, name, None),
};

/// Lets libc reach the modules from now on.
#[inline]
pub fn attach() {
    MACHINE.attach();
    #[cfg(target_env = "gnu")]
    static_glibc::keep();
}

// libc takes a failure for a missing module and never asks why, so `dlerror` is left alone.

fn open(name: &[u8], flags: c_int) -> Option<usize> {
    // SAFETY: the modules are a part of the machine's libc.
    unsafe { open_for(loader::program().ok()?, Space::BASE, name, flags) }.ok()
}

fn find(handle: usize, name: &[u8], version: Option<&[u8]>) -> Option<usize> {
    look_up(handle, name, version, loader::program().ok()?.id.0).ok()
}

/// Every distribution has it beside libc, though that may be in `/lib` and this in `/usr/lib`.
fn gconv_directory() -> Option<Vec<u8>> {
    let beside = path::join(&machine::glibc_directory()?, b"gconv");
    let candidates = [[b"/usr", &beside[..]].concat(), beside];
    candidates
        .into_iter()
        .find(|it| file::status_at(it).is_some())
}

//! A module that the system loaded, and the C structures that describe modules.

use super::Lease;
use crate::elf::ProgramHeader;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicUsize;

/// Which of the host's modules is meant. Only this module's parent makes one.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Identity {
    pub(super) bias: usize,
    pub(super) link_map: usize,
    pub(super) tls_module: usize,
    pub(super) may_unload: bool,
}

impl Identity {
    pub fn bias(self) -> usize {
        self.bias
    }

    /// The system loader's handle, or 0.
    pub fn link_map(self) -> usize {
        self.link_map
    }

    /// 0 if it has no TLS.
    pub fn tls_module(self) -> usize {
        self.tls_module
    }

    /// It was loaded after the program started.
    #[inline]
    pub fn may_unload(self) -> bool {
        self.may_unload
    }

    /// Whether its memory may be touched for as long as `lease` lives.
    pub fn stays(self, lease: Option<&Lease>) -> bool {
        !self.may_unload || lease.is_some_and(|lease| lease.covers(self))
    }
}

/// A module that stays loaded for `'a`. Others only ever borrow one, so its fields can be trusted.
#[derive(Default)]
pub struct Module<'a> {
    pub identity: Identity,
    /// Empty for the program.
    pub path: &'a CStr,
    pub headers: &'a [ProgramHeader],
    /// The names that the system has found it by, if those are known.
    pub names: Option<Vec<&'a [u8]>>,
    /// Its TLS block's offset from the thread pointer, if that is the same in all threads.
    pub tls_offset: Option<usize>,
    /// Keeps other modules from making one.
    _from_the_host: FromTheHost,
}

#[derive(Default)]
struct FromTheHost;

impl<'a> Module<'a> {
    /// # Safety
    /// The module must stay loaded for `'a`.
    pub(super) unsafe fn new(info: &PhdrInfo) -> Self {
        Self {
            identity: Identity {
                bias: info.bias,
                tls_module: info.tls_module,
                ..Identity::default()
            },
            // SAFETY: a loaded module's record names its path.
            path: unsafe { CStr::from_ptr(info.path) },
            // SAFETY: and its headers.
            headers: unsafe { core::slice::from_raw_parts(info.headers, info.header_count.into()) },
            ..Self::default()
        }
    }
}

/// Changes whenever the host's modules or its global scope do.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    pub(super) adds: u64,
    pub removals: u64,
    pub(super) global_length: usize,
}

/// `Dl_info`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct AddressInfo {
    pub path: *const c_char,
    pub base: usize,
    pub symbol: *const c_char,
    pub symbol_address: usize,
}

/// `struct dl_phdr_info`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PhdrInfo {
    pub bias: usize,
    pub path: *const c_char,
    pub headers: *const ProgramHeader,
    pub header_count: u16,
    pub adds: u64,
    pub subs: u64,
    pub tls_module: usize,
    pub tls_data: usize,
}

/// `struct dl_find_object`, without its reserved tail.
#[repr(C)]
#[derive(Default)]
pub struct FoundObject {
    pub flags: u64,
    pub start: usize,
    pub end: usize,
    pub link_map: usize,
    pub eh_frame_header: usize,
}

/// The public head of `struct link_map`.
#[repr(C)]
#[derive(Default)]
pub struct LinkMap {
    pub bias: usize,
    pub path: usize,
    pub dynamic: usize,
    pub next: AtomicUsize,
    pub previous: AtomicUsize,
}

//! The settings of an open, which its libraries keep and pass on to what they open in turn.

use super::hooks::Hooks;
use crate::event::Observer;
use crate::memory::Memory;
use crate::search;
use crate::sync::SetOnce;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A namespace, numbered as `dlmopen` numbers them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Space(pub usize);

impl Space {
    pub const BASE: Self = Self(0);
    /// Holds libc and its parts, which every namespace sees.
    pub const SHARED: Self = Self(usize::MAX);

    pub fn new() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    /// Whether the host's modules, other than libc's, are out of its sight.
    pub fn is_isolated(self) -> bool {
        self != Self::BASE && self != Self::SHARED
    }
}

/// What one library has been opened with so that it can be unloaded and rebuilt. Its dependencies
/// get none of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reloading {
    pub releases_thread_locals: bool,
    pub has_private_uniques: bool,
    pub ignores_no_delete: bool,
    pub is_copied: bool,
}

#[derive(Clone, Default)]
pub struct Filter {
    pub allowed: Option<BTreeSet<Vec<u8>>>,
    pub denied: BTreeSet<Vec<u8>>,
}

impl Filter {
    pub fn is_active(&self) -> bool {
        self.allowed.is_some() || !self.denied.is_empty()
    }

    pub fn permits(&self, name: &[u8]) -> bool {
        !self.denied.contains(name)
            && self
                .allowed
                .as_ref()
                .is_none_or(|allowed| allowed.contains(name))
    }
}

#[derive(Clone, Default)]
pub struct Config {
    pub space: Space,
    pub search: search::Settings,
    /// Addresses that the host gives for names, ahead of every library.
    pub imports: BTreeMap<Vec<u8>, usize>,
    pub import_filter: Filter,
    pub library_filter: Filter,
    pub refuse_text_relocations: bool,
    pub refuse_executable_stack: bool,
    pub stub_missing: bool,
    pub refuse_libc_stubs: bool,
    #[allow(dead_code, reason = "only a dynamic host reads it")]
    pub show_to_host: bool,
    /// Where to save the libraries that have no file of their own.
    #[cfg_attr(not(feature = "std"), allow(dead_code))]
    pub debug_directory: Option<Vec<u8>>,
    pub memory: Option<Arc<dyn Memory>>,
    pub observer: Observer,
    pub hooks: Hooks,
}

impl Config {
    /// The default settings, which most opens have and so share.
    pub fn plain() -> Arc<Self> {
        static PLAIN: SetOnce<Arc<Config>> = SetOnce::new();
        PLAIN.set_with(|| Some(Arc::default()));
        PLAIN.get().cloned().unwrap_or_default()
    }

    /// The settings of libc and its parts, which no open's options reach.
    pub fn shared() -> Arc<Self> {
        Arc::new(Self {
            space: Space::SHARED,
            ..Self::default()
        })
    }

    pub fn permits_import(&self, name: &[u8]) -> bool {
        // The toolchain adds these by itself, and TLS and safe unloading depend on them.
        self.import_filter.permits(name) || matches!(name, b"__cxa_finalize" | b"__tls_get_addr")
    }
}

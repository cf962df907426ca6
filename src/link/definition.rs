//! What a search for a symbol gives.

use super::Object;
use crate::elf::Query;
use crate::host::Lease;
use alloc::sync::Arc;

#[derive(Clone, Copy)]
pub enum Value {
    Address(usize),
    /// The address of a function that gives the address.
    Ifunc(usize),
    /// An offset in the provider's TLS block.
    Tls(usize),
}

impl Value {
    /// The address, if it is the same for every thread and takes no work.
    #[inline]
    pub fn fixed(self) -> Option<usize> {
        match self {
            Self::Address(address) => Some(address),
            Self::Ifunc(_) | Self::Tls(_) => None,
        }
    }

    /// The address for the calling thread. `None` if the file's entry makes no sense, or if the host
    /// may unload the provider and `lease` does not cover it.
    #[inline]
    pub fn address(self, provider: Option<&Object>, lease: Option<&Lease>) -> Option<usize> {
        match self {
            Self::Address(address) => Some(address),
            Self::Ifunc(resolver) => provider?.image.call_ifunc(resolver, lease),
            Self::Tls(offset) => provider?.tls_address(offset, lease),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Definition<'a> {
    /// `None` if the host or the loader gives the address.
    pub provider: Option<&'a Arc<Object>>,
    pub value: Value,
    pub size: usize,
    pub sharing: Sharing,
}

/// It fills a word, because a copy of padding would stall on the store of a byte beside it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(usize)]
pub enum Sharing {
    ByScope,
    /// `STB_GNU_UNIQUE`.
    Unique,
}

impl Definition<'_> {
    pub fn at(address: usize) -> Self {
        Self {
            provider: None,
            value: Value::Address(address),
            size: 0,
            sharing: Sharing::ByScope,
        }
    }

    pub fn is_unique(&self) -> bool {
        self.sharing == Sharing::Unique
    }

    /// Whether it is the program's, libc's or ours, and not some library's own.
    pub fn is_from_host(&self) -> bool {
        self.provider
            .is_none_or(|provider| !provider.is_mapped() || provider.is_runtime())
    }
}

/// The first definition in `scope`.
#[inline(always)]
pub fn first<'a>(
    scope: impl IntoIterator<Item = &'a Arc<Object>>,
    query: &Query<'_>,
) -> Option<Definition<'a>> {
    scope.into_iter().find_map(
        #[inline(always)]
        |object| object.find(query),
    )
}

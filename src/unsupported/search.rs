//! What a search would be asked.

#[path = "../search/settings.rs"]
mod settings;

pub use settings::Settings;

use alloc::{borrow::Cow, vec::Vec};

/// A library to open: a name or path to search for, bytes in memory, or an open file.
///
/// Every [`Name`](crate::Name) converts into one.
pub struct Source<'a> {
    pub(crate) name: Vec<u8>,
    pub(crate) contents: Option<Contents<'a>>,
}

pub enum Contents<'a> {
    #[cfg(all(feature = "std", unix))]
    File(std::os::fd::OwnedFd, super::os::Offset),
    Bytes(Cow<'a, [u8]>),
}

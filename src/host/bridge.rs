//! The libc of a static host, as the crate `sograft-bridge` serves it.

use crate::elf::{Purpose, Query};
use sograft_bridge::Import;

pub use sograft_bridge::{names, prepare, provides};

pub fn find(query: &Query<'_>) -> Option<usize> {
    sograft_bridge::find(&Import {
        name: query.name,
        version: query.version,
        is_from_musl: query.is_from_musl,
        is_lookup: query.purpose == Purpose::Lookup,
    })
}

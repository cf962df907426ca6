//! The libc of a static host, as the crate `sograft-bridge` serves it.

use crate::elf::{Purpose, Query, gnu_hash};
use sograft_bridge::{Import, part_of};

#[cfg(target_env = "musl")]
pub use sograft_bridge::exit_status;
pub use sograft_bridge::{Part, STAND_INS, describe_cpu, name_at, names, prepare, stand_in};

const ERRNO: &[u8] = b"errno";

/// A quick test that nearly every name fails if the bridge has no answer for it.
#[inline(always)]
pub fn may_serve(hash: u32) -> bool {
    sograft_bridge::may_serve(hash) || hash == gnu_hash(ERRNO)
}

/// The GNU hashes of all the names that it may answer.
pub fn hashes() -> impl Iterator<Item = u32> {
    (sograft_bridge::hashes().iter().copied()).chain([gnu_hash(ERRNO)])
}

/// The answer of a stand-in for `part`. Every part needs libc, and musl has only one library.
pub fn find(part: Part, query: &Query<'_>) -> Option<usize> {
    let is_in_scope = || query.is_from_musl || [Part::Libc, part].contains(&part_of(query.name));
    find_anywhere(query).filter(|_| is_in_scope())
}

pub fn find_anywhere(query: &Query<'_>) -> Option<usize> {
    sograft_bridge::find(&Import {
        name: query.name,
        version: query.version,
        is_from_musl: query.is_from_musl,
        is_lookup: query.purpose == Purpose::Lookup,
    })
}

/// Whether glibc has this name in libm alone.
pub fn is_math(name: &[u8]) -> bool {
    part_of(name) == Part::Math
}

/// The offset from the thread pointer of `errno`, which glibc's own libraries reach directly.
/// In both libcs that is the same for every thread.
pub fn find_thread_local(query: &Query<'_>) -> Option<usize> {
    let is_errno = query.name == ERRNO && query.version == Some(b"GLIBC_PRIVATE");
    is_errno.then(|| sograft_bridge::errno_address().wrapping_sub(crate::arch::thread_pointer()))
}

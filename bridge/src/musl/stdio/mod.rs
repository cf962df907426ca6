//! Streams that behave as glibc's.
//!
//! A `FILE` stays musl's, so the host and loaded code share it. Loaded code's reads and writes are
//! made here on its buffer, with no frame of musl's between the caller and the system call. So a
//! blocked thread can be cancelled, and an exception can leave a stream's callback.

pub(super) mod buffering;
pub(super) mod cookie;
mod device;
mod exit;
pub(super) mod memory;
pub(super) mod narrow;
pub(super) mod open;
mod stream;
pub(super) mod wide;

pub(super) use buffering::release_locks;
pub(super) use exit::prepare;
pub(super) use stream::{Orientation, Stream};

//! Owned memory outside the heap: images, arrays that a signal handler may build, pieces of code.

mod bytes;
mod mapping;
mod near;
mod scratch;
mod supplied;
mod thunk;
mod unique;

pub use bytes::{Bytes, WordRing};
pub use mapping::Mapping;
pub use near::static_descriptor_near;
pub use scratch::{HUGE_PAGE, Scratch};
pub use supplied::Memory;
pub use thunk::OwnedThunks;
pub use unique::UniqueBox;
// What `fork` needs.
#[cfg(feature = "std")]
pub use thunk::{THUNKS, Thunks};

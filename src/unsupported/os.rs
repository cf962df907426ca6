//! The few of the system's types that the API names.

#[path = "../os/access.rs"]
mod access;

pub use access::Access;

pub struct Offset(pub usize);

pub mod thread {
    /// Only the events of an open ask, and there are none.
    pub fn id() -> u32 {
        0
    }
}

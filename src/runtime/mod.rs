//! What a linked object needs from the running process: its constructors and destructors called,
//! and the unwinder and the debugger told of it.

pub mod debugger;
mod lifecycle;
#[cfg(feature = "std")]
pub mod stacks;
pub mod unwinder;

pub use lifecycle::Lifecycle;

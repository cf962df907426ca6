//! What a linked object needs from the running process: its constructors and destructors called,
//! and the unwinder and the debugger told of it.

pub mod debugger;
mod lifecycle;
pub mod unwinder;

pub use lifecycle::Lifecycle;

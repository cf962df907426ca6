//! The open transaction, unloading, and the graph of loaded objects that both change.
//!
//! One lock guards the graph. It is released while constructors and destructors run.
#![forbid(unsafe_code)]

mod adopt;
mod closure;
#[cfg(feature = "std")]
mod fork;
mod graph;
mod group;
mod handle;
mod holder;
mod linking;
mod lock;
mod open;
mod order;
mod postponed;
mod publish;
mod request;
mod unload;

pub use handle::{Handle, hold, is_namespace, object_at, program, scope_of};
pub use holder::Holder;
pub use lock::{refresh, with_host_locked};
pub use open::{dry_run, open};
pub use request::{Mode, Request};
pub use unload::close;
#[cfg(feature = "std")]
pub use {fork::ForkGuard, unload::finalise_all};

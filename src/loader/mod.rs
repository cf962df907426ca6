//! The open transaction, unloading, and the graph of loaded objects that both change.
//!
//! One lock guards the graph. It is released while constructors and destructors run.
#![forbid(unsafe_code)]

mod adopt;
mod closure;
#[cfg(feature = "std")]
mod exit;
mod explain;
#[cfg(feature = "std")]
mod fork;
mod graph;
mod group;
mod handle;
mod holder;
#[cfg_attr(
    not(all(feature = "std", not(target_feature = "crt-static"))),
    path = "no_hooks.rs"
)]
mod hooks;
mod host_uses;
mod late;
mod leases;
#[cfg(feature = "std")]
mod lend;
mod lifecycle;
mod linking;
mod lock;
mod open;
mod order;
mod postponed;
#[cfg(all(feature = "std", target_arch = "x86_64"))]
mod program;
mod publish;
mod rebind;
mod request;
mod scan;
mod stages;
mod turn;
mod unload;

pub use handle::{Handle, is_namespace, object_at, program, scope_of};
pub use holder::Holder;
pub use late::{Answer, bind_slot, tls_of_host_module};
pub use lock::refresh;
pub use open::{dry_run, open};
#[cfg(all(feature = "std", target_arch = "x86_64"))]
pub use program::{Launch, open_program};
pub use request::{Mode, Request};
pub use stages::Staged;
pub use unload::close;
#[cfg(feature = "std")]
pub use {
    exit::finalise_all,
    fork::ForkGuard,
    hooks::hook_host,
    lend::{exclusively, hold},
    unload::collect_lingering,
};

//! What a linked object needs from the running process: its constructors and destructors called,
//! and the unwinder and the debugger told of it.

#[cfg_attr(not(feature = "std"), path = "no_copies.rs")]
pub mod copies;
pub mod debugger;
#[cfg(feature = "std")]
mod headroom;
#[cfg(all(feature = "std", not(target_feature = "crt-static")))]
pub mod host_imports;
mod lifecycle;
pub mod listing;
#[cfg(feature = "std")]
pub mod stacks;
#[cfg(all(
    feature = "std",
    any(target_feature = "crt-static", target_env = "musl")
))]
pub mod unwinder;

#[cfg(feature = "std")]
pub use headroom::with_headroom;
pub use lifecycle::Lifecycle;

/// A program without libc knows its own stacks, and we do not.
#[cfg(not(feature = "std"))]
pub fn with_headroom<R>(work: &mut dyn FnMut() -> R) -> R {
    work()
}

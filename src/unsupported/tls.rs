//! There is no arena.

#[path = "../tls/usage.rs"]
mod usage;

pub use usage::{StaticTls, static_tls};

fn arena_usage() -> (usize, usize) {
    (0, 0)
}

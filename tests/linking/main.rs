//! Mapping, relocating and binding, with the system loader as the oracle.

#[path = "../common/mod.rs"]
mod common;

mod errors;
mod host;
mod leases;
mod lifecycle;
mod linkers;
mod mapping;
mod symbols;

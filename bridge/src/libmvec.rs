//! Lets the system's `libmvec.so.1` load. It asks one thing of ld.so: the CPU's features.

#![forbid(unsafe_code)]

use super::export::Adapter;
use super::version::Audience;

/// Stands for ld.so's private state, whose layout changes with each release. All zeros reads as a
/// CPU with no optional features in every one, so libmvec picks its plainest code.
static NO_FEATURES: [u64; 256] = [0; 256];

pub(super) const EXPORTS: &[Adapter] = &[Adapter::new(
    "_rtld_global_ro",
    Audience::Private,
    (&raw const NO_FEATURES).cast(),
)];

//! Copying and filling memory. musl has its own vector code for this CPU.

pub(in crate::musl) use libc::{memmove, memset};

pub(crate) const EXPORTS: &[crate::export::Adapter] = &[];

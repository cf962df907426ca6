//! What the adapters need of x86-64. Each CPU's folder has the same modules, with the same names.

#[macro_use]
pub(super) mod variadic;

pub(super) mod bytes;
pub(super) mod context;
pub(super) mod float;
pub(super) mod jump;
#[macro_use]
pub(super) mod points;
pub(super) mod processor;

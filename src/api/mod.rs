//! The public types.

mod library;
mod location;
mod name;
mod namespace;
mod options;

pub use library::{Library, Symbol};
pub use location::{Location, locate};
pub use name::Name;
pub use namespace::Namespace;
pub use options::Options;

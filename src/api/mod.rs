//! The public types.

pub(crate) mod binder;
mod bundle;
mod candidates;
#[cfg(feature = "dlfcn")]
mod dlfcn;
mod library;
#[cfg(all(doctest, feature = "std"))]
mod lifetimes;
mod location;
mod macros;
mod name;
mod namespace;
mod options;
#[cfg(feature = "std")]
mod paths;
mod platform;
#[cfg(feature = "std")]
mod profile;
#[cfg(feature = "std")]
mod program;
pub mod research;
mod table;

pub use bundle::{Bundle, BundleBuilder};
pub use candidates::Candidates;
pub use library::{Library, Symbol};
pub use location::{Location, locate};
pub use name::Name;
pub use namespace::Namespace;
pub use options::Options;
pub use platform::Platform;
#[cfg(feature = "std")]
pub use profile::{Profile, Span, Total};
#[cfg(feature = "std")]
pub use program::Program;
#[cfg(feature = "std")]
pub use table::LoadOnce;
pub use table::{Bindings, Exports};

//! Objects, scopes, binding and relocation.
#![forbid(unsafe_code)]

mod config;
mod definition;
mod describe;
mod directory;
mod export;
mod hooks;
mod late;
mod machine_libc;
mod nearest;
mod object;
mod overrides;
mod relocate;
mod report;
mod resolve;
mod scope;
mod services;
mod sieve;
mod visit;

pub use config::{Config, Filter, Reloading, Space};
pub use definition::{Definition, Value};
pub use directory::{DIRECTORY, Directory};
pub use export::Export;
pub use hooks::{Action, Import, Relocation};
pub use late::{Found, PltSlot, Search, lookup};
pub use machine_libc::Exports;
pub use object::{Id, Kind, Object};
pub use overrides::Overrides;
pub use relocate::{Linked, Linker, StaticTlsMoves};
pub use scope::Scope;
pub use services::{Services, Ties};
pub use sieve::Sieve;
pub use visit::Visit;

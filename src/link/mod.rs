//! Objects, scopes, binding and relocation.
#![forbid(unsafe_code)]

mod bind;
mod config;
mod describe;
mod directory;
mod export;
mod late;
mod nearest;
mod object;
mod relocate;
mod resolve;
mod scope;
mod sieve;

pub use bind::{Definition, Services, Value};
pub use config::{Config, Filter, Space};
pub use directory::{DIRECTORY, Directory};
pub use export::Export;
pub use late::{Search, bind_slot, lookup};
pub use object::{Id, Kind, Object};
pub use relocate::{Linked, Linker};
pub use scope::Scope;
pub use sieve::Sieve;

//! What the caller can change of a search.

use super::Source;
use alloc::{collections::BTreeMap, sync::Arc, vec::Vec};

pub type Resolver = dyn Fn(&[u8]) -> Option<Source<'static>> + Send + Sync;

/// The caller's changes to the search.
#[derive(Clone, Default)]
pub struct Settings {
    pub directories: Vec<Vec<u8>>,
    pub only_directories: bool,
    pub ignore_environment: bool,
    pub replacements: BTreeMap<Vec<u8>, Vec<u8>>,
    pub resolver: Option<Arc<Resolver>>,
}

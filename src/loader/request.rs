//! What an open is asked to do.

use crate::link::{Config, Object, Reloading, Services};
use crate::search::Source;
use alloc::sync::Arc;

/// What applies to one open alone: the `RTLD_*` flags and the like.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mode {
    pub lazy: bool,
    pub global: bool,
    pub no_load: bool,
    pub no_delete: bool,
    pub deep_bind: bool,
    /// It is a program, which comes first in every scope.
    pub is_executable: bool,
    /// Where the library must go.
    pub base: Option<usize>,
    pub reloading: Reloading,
}

pub struct Request<'a> {
    pub source: Source<'a>,
    pub mode: Mode,
    pub config: Arc<Config>,
    /// The library that called `dlopen`, or `None` for the host.
    pub caller: Option<Arc<Object>>,
    pub services: &'static Services,
}

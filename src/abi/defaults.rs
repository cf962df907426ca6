//! The settings of the program's own `dlopen` and `sograft_open`.
//!
//! A library passes on the settings that it was opened with. Nobody opened the program, so it can
//! choose its own, at any time.

use crate::link::{Config, Object};
use crate::loader::Mode;
use crate::os::Published;
use alloc::sync::Arc;

#[derive(Clone)]
pub struct Defaults {
    pub config: Arc<Config>,
    /// It is added to the flags of each call.
    pub mode: Mode,
}

static DEFAULTS: Published<Option<Defaults>> = Published::new(None, None);

impl Defaults {
    /// The settings that `caller` was opened with.
    pub fn inherited(caller: &Object) -> Self {
        Self {
            config: caller.config.clone(),
            mode: Mode::default(),
        }
    }

    /// The settings that `caller` has chosen, if it is the program.
    pub fn chosen(caller: &Object) -> Option<Self> {
        let is_program = !caller.is_mapped() && caller.path.is_empty();
        is_program.then(|| DEFAULTS.read(Option::clone))?
    }
}

/// Replaces the settings, with any imports that were added to them.
#[cfg(feature = "dlfcn")]
pub fn set_defaults(config: Arc<Config>, mode: Mode) {
    let new = Defaults { config, mode };
    DEFAULTS.update(|defaults| *defaults = Some(new.clone()));
}

#[cfg(feature = "capi")]
pub fn add_import(name: &[u8], address: usize) {
    DEFAULTS.update(|defaults| {
        let defaults = defaults.get_or_insert_with(|| Defaults {
            config: Config::plain(),
            mode: Mode::default(),
        });
        let imports = &mut Arc::make_mut(&mut defaults.config).imports;
        imports.insert(name.to_vec(), address);
    });
}

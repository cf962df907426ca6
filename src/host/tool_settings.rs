//! What the environment asks on behalf of debuggers and profilers. A privileged program ignores it.
#![forbid(unsafe_code)]

use crate::sync::SetOnce;
use alloc::vec::Vec;
use std::os::unix::ffi::OsStringExt;

#[derive(Default)]
pub struct ToolSettings {
    /// All of the host's modules are to see our libraries.
    #[cfg_attr(target_feature = "crt-static", allow(dead_code))]
    pub show_to_host: bool,
    /// Where to save the libraries that have no file.
    pub debug_directory: Option<Vec<u8>>,
}

static SETTINGS: SetOnce<ToolSettings> = SetOnce::new();

/// Reads them before `main`, when no other thread changes the environment.
pub(super) fn record() {
    let setting = |name| {
        let value = std::env::var_os(name)?.into_vec();
        (!value.is_empty() && !super::is_secure()).then_some(value)
    };
    SETTINGS.set_with(|| {
        Some(ToolSettings {
            show_to_host: setting("SOGRAFT_SHOW_TO_HOST").is_some_and(|value| value != b"0"),
            debug_directory: setting("SOGRAFT_DEBUG_DIR"),
        })
    });
}

pub fn tool_settings() -> Option<&'static ToolSettings> {
    SETTINGS.get()
}

//! The `RTLD_*` flags of an open.
#![forbid(unsafe_code)]

use crate::loader::Mode;
use core::ffi::c_int;

const LAZY: c_int = 1;
const NOW: c_int = 2;
const NOLOAD: c_int = 4;
const DEEPBIND: c_int = 8;
pub const GLOBAL: c_int = 0x100;
const NODELETE: c_int = 0x1000;

#[derive(Clone, Copy)]
pub struct Flags(pub c_int);

impl Flags {
    fn has(self, any: c_int) -> bool {
        self.0 & any != 0
    }

    /// Only libc's requests for its own modules may have flags of their own.
    pub fn has_private(self) -> bool {
        self.has(!(LAZY | NOW | NOLOAD | DEEPBIND | GLOBAL | NODELETE))
    }

    pub fn has_binding_mode(self) -> bool {
        self.has(LAZY | NOW)
    }

    /// `mode` with what the flags add to it.
    pub fn added_to(self, mode: Mode) -> Mode {
        Mode {
            lazy: mode.lazy || self.has(LAZY),
            global: mode.global || self.has(GLOBAL),
            no_load: mode.no_load || self.has(NOLOAD),
            no_delete: mode.no_delete || self.has(NODELETE),
            deep_bind: mode.deep_bind || self.has(DEEPBIND),
            ..mode
        }
    }
}

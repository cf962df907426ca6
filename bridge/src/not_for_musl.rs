//! Adapters that code built for musl must not get. musl has no such names, and its other functions
//! would use the same objects with another layout.

#![forbid(unsafe_code)]

use crate::export::Adapter;
use crate::version::Audience;

macro_rules! withheld {
    ($($name:ident)*) => {
        &[$(Adapter::new(stringify!($name), Audience::Musl, core::ptr::null())),*]
    };
}

/// Code built for musl gets a name's last row, so these come after every other adapter.
pub(super) const EXPORTS: &[Adapter] = withheld! {
    posix_spawn_file_actions_addclosefrom_np posix_spawn_file_actions_addtcsetpgrp_np
    re_compile_fastmap re_compile_pattern re_match re_match_2 re_search re_search_2 re_set_registers
    re_set_syntax re_syntax_options
};

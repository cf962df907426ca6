//! The hooks of profilers and heap checkers. They do as little in glibc, unless another library or
//! a profiled program's start-up code takes them over.

#![forbid(unsafe_code)]

use core::ffi::c_int;

exports! {
    mcheck mcheck_pedantic mprobe mcheck_check_all mtrace muntrace __cyg_profile_func_enter
    __cyg_profile_func_exit
}

/// Reports that checking is not available.
extern "C" fn mcheck() -> c_int {
    -1
}

extern "C" fn nothing() {}

use {mcheck as mcheck_pedantic, mcheck as mprobe};
use {nothing as __cyg_profile_func_enter, nothing as __cyg_profile_func_exit};
use {nothing as mcheck_check_all, nothing as mtrace, nothing as muntrace};

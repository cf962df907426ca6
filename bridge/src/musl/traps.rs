//! Floating-point traps, which musl does not know of.

use core::ffi::c_int;

use super::float::{ALL_EXCEPTIONS as ALL, change_traps};

exports! { feenableexcept fedisableexcept fegetexcept fesetenv feupdateenv feholdexcept }

unsafe extern "C" fn feenableexcept(exceptions: u32) -> u32 {
    change_traps(exceptions, 0)
}

unsafe extern "C" fn fedisableexcept(exceptions: u32) -> u32 {
    change_traps(0, exceptions)
}

unsafe extern "C" fn fegetexcept() -> u32 {
    change_traps(0, 0)
}

unsafe extern "C" {
    #[link_name = "fesetenv"]
    fn musl_fesetenv(environment: isize) -> c_int;
    #[link_name = "feholdexcept"]
    fn musl_feholdexcept(environment: isize) -> c_int;
    fn fetestexcept(exceptions: u32) -> u32;
    fn feraiseexcept(exceptions: u32) -> c_int;
}

/// Adds `FE_NOMASK_ENV`, which musl would take for an address.
unsafe extern "C" fn fesetenv(environment: isize) -> c_int {
    const DEFAULT: isize = -1;
    const NO_MASK: isize = -2;
    if environment != NO_MASK {
        return musl_fesetenv(environment);
    }
    musl_fesetenv(DEFAULT);
    feenableexcept(ALL);
    0
}

unsafe extern "C" fn feupdateenv(environment: isize) -> c_int {
    let raised = fetestexcept(ALL);
    fesetenv(environment);
    feraiseexcept(raised)
}

/// Also turns traps off.
unsafe extern "C" fn feholdexcept(environment: isize) -> c_int {
    let status = musl_feholdexcept(environment);
    fedisableexcept(ALL);
    status
}

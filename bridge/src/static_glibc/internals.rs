//! What the machine's own libm and NSS modules import from glibc beyond its public interface.
//!
//! None of these has changed its ABI since glibc 2.34, the oldest that a program can link against.

use core::ffi::{c_char, c_int, c_void};

use crate::c_text::bytes;
use crate::export::Adapter;
use crate::version::Audience::Private;

macro_rules! internals {
    ($($(#[$only:meta])* $name:ident)*) => {
        unsafe extern "C" {
            $($(#[$only])* fn $name();)*
        }

        pub(super) const EXPORTS: &[Adapter] =
            &[$($(#[$only])* Adapter::new(stringify!($name), Private, $name as _)),*];
    };
}

internals! {
    // libm
    __strtof_nan __strtod_nan __strtold_nan
    #[cfg(target_arch = "x86_64")] __strtof128_nan
    // libnss_compat and libnss_hesiod
    __internal_setnetgrent __internal_getnetgrent_r __internal_endnetgrent
    __libc_scratch_buffer_grow __libc_secure_getenv __lll_lock_wait_private __lll_lock_wake_private
    __nss_database_get __nss_files_fopen __nss_lookup_function
    _nss_files_parse_grent _nss_files_parse_pwent _nss_files_parse_spent
    // glibc's own tools, and its test harness for the resolver
    __nss_hash __inet_aton_exact __res_iclose
}

/// What `libnss_compat` imported before glibc 2.33, in place of `__nss_database_get`.
pub(super) const OLDER: &[Adapter] = &[
    Adapter::new("__nss_database_lookup", Private, services_of as _),
    Adapter::new("__nss_database_lookup2", Private, services_of as _),
];

/// The module only hands the list back to `__nss_lookup_function`, so its new type does no harm.
unsafe extern "C" fn services_of(
    database: *const c_char,
    _alternative: *const c_char,
    _default: *const c_char,
    services: *mut *mut c_void,
) -> c_int {
    unsafe extern "C" {
        fn __nss_database_get(database: c_int, services: *mut *mut c_void) -> bool;
    }
    // `enum nss_database`.
    let database = match bytes(database) {
        b"group_compat" => 3,
        b"passwd_compat" => 10,
        b"shadow_compat" => 16,
        _ => return -1,
    };
    if __nss_database_get(database, services) {
        0
    } else {
        -1
    }
}

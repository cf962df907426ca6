//! What the machine's own libm and NSS modules import from glibc beyond its public interface.
//!
//! None of these has changed its ABI since glibc 2.34, the oldest that a program can link against.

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
}

//! Adapters that every static host needs, because a library may have been built for another
//! release of glibc than the one that the tables describe.

// The callers of adapters keep the C functions' contracts: see "Safety" in the parent module.
#![allow(unsafe_op_in_unsafe_fn)]
// Adapters bear the names of the C functions and variables that they stand in for.
#![allow(non_snake_case, non_upper_case_globals)]

// glibc's AArch64 port begins at 2.17.
mod allocate_once;
#[cfg(target_arch = "x86_64")]
mod before_2_17;
mod before_2_34;
mod char8;
mod first_fmemopen;
mod line_speed;
mod old_headers;
mod retired;
mod since_2_35;
mod since_2_38;
mod since_2_41;
mod spawn;
mod stdbit;
mod xdr;

use super::export::Adapter;

#[cfg(target_env = "musl")]
pub(super) use {retired::unsupported, since_2_41::pthread_gettid_np};

/// Gives a withdrawn variable its value, as a library binds to it. Any other address is ignored.
pub(super) fn fill(variable: *const ()) {
    before_2_34::fill(variable);
    old_headers::fill(variable);
}

/// Runs `read` in the C locale, which is that of glibc's constant tables.
fn in_c_locale(read: impl FnOnce()) {
    /// `LC_ALL_MASK`.
    const ALL: i32 = if cfg!(target_env = "musl") {
        i32::MAX
    } else {
        0x1fbf
    };
    // SAFETY: libc gives its own static object for this locale, and the thread's is put back.
    unsafe {
        let plain = libc::newlocale(ALL, c"C".as_ptr(), core::ptr::null_mut());
        let own = libc::uselocale(plain);
        read();
        libc::uselocale(own);
    }
}

pub(super) const EXPORTS: &[&[Adapter]] = &[
    #[cfg(target_arch = "x86_64")]
    before_2_17::EXPORTS,
    allocate_once::EXPORTS,
    before_2_34::EXPORTS,
    char8::EXPORTS,
    first_fmemopen::EXPORTS,
    line_speed::EXPORTS,
    line_speed::LATER,
    old_headers::WITHDRAWN,
    retired::WITHDRAWN,
    since_2_35::EXPORTS,
    since_2_38::EXPORTS,
    since_2_41::LATER,
    spawn::OLD,
    spawn::EXPORTS,
    spawn::LATER,
    stdbit::EXPORTS,
    xdr::WITHDRAWN,
];

//! What glibc-built code needs from musl and does not find there: functions that musl lacks, and
//! functions that it has under the same name with another ABI.

// The callers of adapters keep the C functions' contracts: see "Safety" in the parent module.
// Where an adapter also relies on a layout private to musl, that is the one of 1.2.3 to 1.2.5.
#![allow(unsafe_op_in_unsafe_fn)]
// Adapters bear the names of the C functions and variables that they stand in for.
#![allow(non_snake_case, non_upper_case_globals)]

#[macro_use]
#[path = "x86_64/variadic.rs"]
mod variadic;

#[path = "x86_64/context.rs"]
mod context;
#[path = "x86_64/float.rs"]
mod float;
#[macro_use]
#[path = "x86_64/points.rs"]
mod points;

#[macro_use]
mod database;

mod accounts;
mod asctime;
mod cancel;
mod error;
mod files;
mod float128;
mod fortify;
mod fortify_io;
mod fts;
mod ftw;
mod glob;
mod heap;
mod iconv;
mod locale;
mod maps;
mod math;
mod nan;
mod native_printf;
mod network;
mod nss;
mod numbers;
mod obstack;
mod printf;
mod printf_hooks;
mod printf_syntax;
mod random;
mod regex;
mod resolver;
mod rhosts;
mod scanf;
mod sort;
mod strftime;
mod strings;
mod strptime;
mod sync;
mod sysconf;
mod system;
mod threads;
mod unwinder;
mod utmp;

pub(super) use system::prepare;

pub(super) const EXPORTS: &[&[super::export::Adapter]] = &[
    accounts::EXPORTS,
    asctime::EXPORTS,
    cancel::EXPORTS,
    context::EXPORTS,
    error::EXPORTS,
    files::EXPORTS,
    float::EXPORTS,
    fortify::EXPORTS,
    fortify_io::EXPORTS,
    fts::EXPORTS,
    ftw::EXPORTS,
    glob::EXPORTS,
    heap::EXPORTS,
    iconv::EXPORTS,
    iconv::IMPORTS,
    locale::EXPORTS,
    math::EXPORTS,
    math::WITH_ERRNO,
    nan::EXPORTS,
    network::EXPORTS,
    nss::addresses::EXPORTS,
    nss::hosts::EXPORTS,
    nss::memberships::EXPORTS,
    nss::switch::EXPORTS,
    numbers::EXPORTS,
    obstack::EXPORTS,
    points::EXPORTS,
    printf::EXPORTS,
    printf_hooks::EXPORTS,
    random::EXPORTS,
    regex::EXPORTS,
    resolver::EXPORTS,
    rhosts::EXPORTS,
    scanf::EXPORTS,
    sort::EXPORTS,
    strftime::EXPORTS,
    strings::EXPORTS,
    strptime::EXPORTS,
    sync::EXPORTS,
    sysconf::EXPORTS,
    system::EXPORTS,
    threads::EXPORTS,
    unwinder::EXPORTS,
    utmp::EXPORTS,
];

/// Locks a mutex that no adapter can poison, since none panics while holding one.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Declarations that several adapters share and the `libc` crate lacks.
mod c {
    use core::ffi::{c_char, c_int};

    use libc::FILE;

    unsafe extern "C" {
        pub(super) static stdin: *mut FILE;
        pub(super) static stdout: *mut FILE;
        pub(super) static stderr: *mut FILE;
        pub(super) fn flockfile(stream: *mut FILE);
        pub(super) fn funlockfile(stream: *mut FILE);
        pub(super) safe fn fegetround() -> c_int;
        pub(super) safe fn __h_errno_location() -> *mut c_int;
        pub(super) static program_invocation_name: *const c_char;
        pub(super) static program_invocation_short_name: *const c_char;
    }
}

//! What glibc-built code needs from musl and does not find there: functions that musl lacks, and
//! functions that it has under the same name with another ABI.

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
mod backtrace;
mod cancel;
mod diagnostics;
mod dialect;
mod files;
mod format;
mod fortify;
mod fortify_io;
mod fts;
mod heap;
mod locale;
mod maps;
mod math;
mod native_printf;
mod network;
mod obstack;
mod patterns;
mod printf;
mod printf_hooks;
mod quad;
mod random;
mod strings;
mod sync;
mod system;
mod threads;
mod trust;
mod utmp;
mod walk;

pub(super) use system::prepare;

pub(super) const EXPORTS: &[&[super::export::Adapter]] = &[
    accounts::EXPORTS,
    backtrace::EXPORTS,
    backtrace::UNWINDER,
    cancel::EXPORTS,
    context::EXPORTS,
    diagnostics::EXPORTS,
    dialect::EXPORTS,
    files::EXPORTS,
    float::EXPORTS,
    fortify::EXPORTS,
    fortify_io::EXPORTS,
    fts::EXPORTS,
    heap::EXPORTS,
    locale::EXPORTS,
    math::EXPORTS,
    math::WITH_ERRNO,
    network::EXPORTS,
    obstack::EXPORTS,
    patterns::EXPORTS,
    points::EXPORTS,
    printf::EXPORTS,
    printf_hooks::EXPORTS,
    random::EXPORTS,
    strings::EXPORTS,
    sync::EXPORTS,
    system::EXPORTS,
    threads::EXPORTS,
    trust::EXPORTS,
    utmp::EXPORTS,
    walk::EXPORTS,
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
        pub(super) static stdout: *mut FILE;
        pub(super) static stderr: *mut FILE;
        pub(super) fn flockfile(stream: *mut FILE);
        pub(super) fn funlockfile(stream: *mut FILE);
        pub(super) safe fn __h_errno_location() -> *mut c_int;
        pub(super) static program_invocation_name: *const c_char;
        pub(super) static program_invocation_short_name: *const c_char;
    }
}

//! What glibc-built code needs from musl and does not find there: functions that musl lacks, and
//! functions that it has under the same name with another ABI.

// The callers of adapters keep the C functions' contracts: see "Safety" in the parent module.
// Where an adapter also relies on a layout private to musl, that is the one of 1.2.3 to 1.2.5.
#![allow(unsafe_op_in_unsafe_fn)]
// Adapters bear the names of the C functions and variables that they stand in for.
#![allow(non_snake_case, non_upper_case_globals)]

#[macro_use]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod cpu;
use cpu::{bytes, context, float, jump, points, processor, variadic};

#[macro_use]
mod point;
#[macro_use]
mod database;

mod account_lines;
mod accounts;
mod argp;
mod argz;
mod async_lookup;
mod attributes;
mod bind_text;
mod blocking;
mod cancel;
mod diagnostics;
mod digits;
mod domain_names;
mod environment;
mod error;
mod error_names;
mod exec;
mod exit;
mod files;
mod float128;
mod fnmatch;
mod fork;
mod fortify;
mod fortify_io;
mod fstab;
mod fts;
mod ftw;
mod getdate;
mod getopt;
mod glob;
mod heap;
mod heap_records;
mod historic;
mod iconv;
mod inet;
mod intern;
mod ipv6_headers;
pub mod keys;
mod locale;
mod locale_names;
mod longjmp;
mod mail_aliases;
mod maps;
mod math;
mod message_texts;
mod messages;
mod mounts;
mod multibyte;
mod nan;
mod native_printf;
mod netgroups;
mod network;
mod notify;
mod nss;
mod numbers;
mod obstack;
mod printf;
mod printf_hooks;
mod printf_syntax;
mod printf_values;
mod quad;
mod random;
mod regex;
mod resolver;
mod rhosts;
mod rpc_programs;
mod rwlock;
mod scanf;
mod scanner;
mod severities;
mod signals;
mod single_threaded;
mod sockets;
mod sort;
mod spare_blocks;
mod stdio;
mod strings;
mod strptime;
mod sync;
mod sysconf;
mod system;
mod terminals;
mod thread;
mod threads;
mod time;
mod traps;
mod turns;
mod unit;
mod unwinder;
mod utmp;

pub use exit::exit_status;

pub(super) fn prepare() {
    #[cfg(target_arch = "x86_64")]
    bytes::prepare();
    cancel::prepare();
    error_names::prepare();
    fork::prepare();
    historic::prepare();
    notify::prepare();
    spare_blocks::prepare();
    stdio::prepare();
    system::prepare();
}

pub(super) const EXPORTS: &[&[super::export::Adapter]] = &[
    account_lines::EXPORTS,
    accounts::EXPORTS,
    argp::EXPORTS,
    argz::EXPORTS,
    async_lookup::EXPORTS,
    attributes::EXPORTS,
    bind_text::EXPORTS,
    blocking::EXPORTS,
    blocking::POINTS,
    bytes::EXPORTS,
    cancel::EXPORTS,
    context::EXPORTS,
    diagnostics::EXPORTS,
    digits::EXPORTS,
    domain_names::EXPORTS,
    environment::EXPORTS,
    error::EXPORTS,
    error_names::EXPORTS,
    exit::EXPORTS,
    exec::EXPORTS,
    files::EXPORTS,
    float::EXPORTS,
    fnmatch::EXPORTS,
    fork::EXPORTS,
    fortify::EXPORTS,
    fortify_io::EXPORTS,
    fstab::EXPORTS,
    fts::EXPORTS,
    ftw::EXPORTS,
    getdate::EXPORTS,
    getopt::EXPORTS,
    glob::BEFORE_2_27,
    glob::EXPORTS,
    heap::EXPORTS,
    historic::EXPORTS,
    iconv::EXPORTS,
    iconv::IMPORTS,
    inet::EXPORTS,
    ipv6_headers::EXPORTS,
    jump::EXPORTS,
    keys::EXPORTS,
    locale::EXPORTS,
    locale_names::EXPORTS,
    longjmp::EXPORTS,
    mail_aliases::EXPORTS,
    math::EXPORTS,
    math::WITH_ERRNO,
    messages::EXPORTS,
    mounts::EXPORTS,
    multibyte::EXPORTS,
    nan::EXPORTS,
    netgroups::EXPORTS,
    network::EXPORTS,
    notify::EXPORTS,
    nss::addresses::EXPORTS,
    nss::hosts::EXPORTS,
    nss::memberships::EXPORTS,
    nss::switch::EXPORTS,
    numbers::EXPORTS,
    obstack::EXPORTS,
    printf::EXPORTS,
    printf_hooks::EXPORTS,
    processor::EXPORTS,
    processor::PRIVATE,
    quad::EXPORTS,
    random::EXPORTS,
    regex::EXPORTS,
    regex::gnu::EXPORTS,
    resolver::EXPORTS,
    rhosts::EXPORTS,
    rpc_programs::EXPORTS,
    rwlock::EXPORTS,
    scanf::C23,
    scanf::EXPORTS,
    severities::EXPORTS,
    signals::EXPORTS,
    single_threaded::EXPORTS,
    sockets::EXPORTS,
    sort::EXPORTS,
    spare_blocks::EXPORTS,
    stdio::buffering::EXPORTS,
    stdio::cookie::EXPORTS,
    stdio::memory::EXPORTS,
    stdio::narrow::EXPORTS,
    stdio::open::EXPORTS,
    stdio::wide::EXPORTS,
    strings::EXPORTS,
    strptime::EXPORTS,
    sync::EXPORTS,
    sysconf::EXPORTS,
    system::EXPORTS,
    terminals::EXPORTS,
    threads::EXPORTS,
    time::asctime::EXPORTS,
    time::convert::EXPORTS,
    time::strftime::EXPORTS,
    traps::EXPORTS,
    unwinder::EXPORTS,
    utmp::EXPORTS,
];

fn page_size() -> usize {
    // SAFETY: `getauxval` has no preconditions.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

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

//! Helpers shared by the integration tests: scratch directories, fixtures, children and hosts.
// Each test binary compiles this module and uses its own part of it.
#![allow(dead_code, unused_imports)]

mod child;
mod host;
mod our_hosts;
mod random;
mod scratch;
pub mod stage;
pub mod usage;

pub use child::{Finished, in_fresh_process, in_fresh_process_with, run, run_for, target_command};
pub use host::{Host, oracle};
pub use random::Random;
pub use scratch::{Scratch, c_compiler, cxx_compiler, fixture, tool_path};
pub use usage::is_mapped;

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

/// The six libraries that the benchmark measures.
pub const BENCHMARK_LIBRARIES: [&str; 6] = [
    "libz.so.1",
    "libsqlite3.so.0",
    "libcrypto.so.3",
    "libstdc++.so.6",
    "libcurl.so.4",
    "libLLVM-15.so.1",
];

/// The path of a file in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The name of the running test, which the harness gives to its thread.
fn test_name() -> String {
    let thread = std::thread::current();
    let name = thread.name().filter(|name| *name != "main");
    name.expect("call this on the test's own thread").to_owned()
}

/// Rust's name for Linux with `libc`, "gnu" or "musl", on the CPU that this test was built for.
pub fn rust_target(libc: &str) -> String {
    let extensions = if ARCH == "riscv64" { "gc" } else { "" };
    format!("{ARCH}{extensions}-unknown-linux-{libc}")
}

/// The flags that choose between calls to `__tls_get_addr` and TLS descriptors. For RISC-V, gcc 12
/// writes only the calls.
pub const TLS_DIALECTS: &[&str] = if cfg!(target_arch = "x86_64") {
    &["-mtls-dialect=gnu", "-mtls-dialect=gnu2"]
} else if cfg!(target_arch = "aarch64") {
    &["-mtls-dialect=trad", "-mtls-dialect=desc"]
} else {
    &["-ftls-model=global-dynamic"]
};

/// Where the file that Debian's packages install as `path` is, for the CPU of this test.
pub fn packaged(path: &str) -> String {
    std::env::var("SOGRAFT_FOREIGN_ROOT").unwrap_or_default() + path
}

/// The directory of Debian's libraries for the CPU of this test.
pub fn library_directory() -> String {
    packaged(&format!("/usr/lib/{ARCH}-linux-gnu"))
}

/// The emulator that cargo runs this test under, split into words. Empty on the native machine.
pub fn emulator() -> Vec<String> {
    let target = rust_target("gnu").to_uppercase().replace('-', "_");
    let runner = std::env::var(format!("CARGO_TARGET_{target}_RUNNER")).unwrap_or_default();
    runner.split_whitespace().map(str::to_owned).collect()
}

/// Whether this test runs under an emulator.
pub fn is_emulated() -> bool {
    !emulator().is_empty()
}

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

/// The emulator that cargo runs this test under, split into words. Empty on the native machine.
fn emulator() -> Vec<String> {
    let machine = std::env::consts::ARCH.to_uppercase();
    let runner = std::env::var(format!("CARGO_TARGET_{machine}_UNKNOWN_LINUX_GNU_RUNNER"));
    let runner = runner.unwrap_or_default();
    runner.split_whitespace().map(str::to_owned).collect()
}

/// Whether this test runs under an emulator.
pub fn is_emulated() -> bool {
    !emulator().is_empty()
}

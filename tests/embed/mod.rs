//! The library of `fixtures/embed`, which holds a copy of sograft.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::common::{fixture, run_for};

/// Its path. It is brought up to date on first use.
pub fn library() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("embed-target");
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--target-dir"]).arg(&directory);
        // Two copies must fit in what ld.so has to spare.
        cargo.env("SOGRAFT_STATIC_TLS", "256");
        run_for(cargo.current_dir(fixture("embed")), 900).success();
        directory.join("debug/libembed.so")
    })
}

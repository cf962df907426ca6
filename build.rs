//! Keeps the build machine's glibc out of a musl program that has the feature `dlfcn`.
//!
//! Crates ask the linker for parts of libc: libloading, for one, adds `-ldl`. musl answers those
//! with empty archives, but Rust's musl target does not bring them. The linker would go on to the
//! system's directories, and take glibc's `dlopen` or `sin` from there.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // Cargo does not say whether a musl program is static. A dynamic one has these empty too.
    let is_musl = env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|libc| libc == "musl");
    if is_musl && cfg!(feature = "dlfcn") {
        let directory = env::var("OUT_DIR").map_err(io::Error::other)?;
        for part in ["dl", "m", "pthread", "rt", "util"] {
            fs::write(
                Path::new(&directory).join(format!("lib{part}.a")),
                "!<arch>\n",
            )?;
        }
        println!("cargo::rustc-link-search=native={directory}");
    }
    Ok(())
}

//! Gives a musl program the archives that Rust's musl targets ask the linker for and do not bring.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("CARGO_CFG_TARGET_ENV").as_deref() != Ok("musl") {
        return Ok(());
    }
    let directory = PathBuf::from(env::var("OUT_DIR").map_err(io::Error::other)?);
    let mut empty = Vec::new();
    // Crates ask for parts of libc: libloading, for one, adds `-ldl`. musl answers those with empty
    // archives. Without them the linker would go on to the system's directories, and take glibc's
    // `dlopen` or `sin` from there.
    if cfg!(feature = "dlfcn") {
        empty.extend(["dl", "m", "pthread", "rt", "util"]);
    }
    // A dynamic program asks for `libgcc_s` as its unwinder, and `musl-gcc` has none. sograft defines
    // those functions itself.
    if cfg!(feature = "std") && is_dynamic_and_cannot_link(&directory)? {
        empty.push("gcc_s");
    }
    for name in &empty {
        fs::write(directory.join(format!("lib{name}.a")), "!<arch>\n")?;
    }
    if !empty.is_empty() {
        println!("cargo::rustc-link-search=native={}", directory.display());
    }
    Ok(())
}

/// Whether the flags ask for a dynamic program, and an empty one fails to link with them.
fn is_dynamic_and_cannot_link(directory: &Path) -> io::Result<bool> {
    let setting = |name| env::var(name).unwrap_or_default();
    let flags = setting("CARGO_ENCODED_RUSTFLAGS");
    if !flags.contains("-crt-static") {
        return Ok(false);
    }
    fs::write(directory.join("probe.rs"), "fn main() {}")?;
    let linker = env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}"));
    let status = Command::new(setting("RUSTC"))
        .arg(directory.join("probe.rs"))
        .args(["--target", &setting("TARGET"), "--out-dir"])
        .arg(directory)
        .args(linker)
        .args(flags.split('\x1f'))
        .stderr(Stdio::null())
        .status()?;
    Ok(!status.success())
}

//! Compiles the plugins, and links the kernel for a fixed address.

use std::{env, process::Command};

fn main() {
    let (root, out) = (env!("CARGO_MANIFEST_DIR"), env::var("OUT_DIR").unwrap());
    for (name, libraries) in [("base", &[][..]), ("plugin", &["-lbase"]), ("tls", &[])] {
        let status = Command::new("cc")
            .args([
                "-shared",
                "-fPIC",
                "-nostdlib",
                "-fno-stack-protector",
                "-O1",
            ])
            .args(["-o", &format!("{out}/lib{name}.so"), "-L", &out])
            .arg(format!("{root}/plugins/{name}.c"))
            .args(libraries)
            .status();
        assert!(status.expect("cannot run cc").success());
    }
    println!("cargo::rerun-if-changed=plugins");
    println!("cargo::rerun-if-changed=kernel.ld");
    println!("cargo::rustc-link-arg=--no-pie");
    println!("cargo::rustc-link-arg=-T{root}/kernel.ld");
}

//! Links the program with no start files, no libc and no interpreter.

fn main() {
    let kind: &[&str] = match cfg!(feature = "fixed-address") {
        true => &["-static", "-no-pie"],
        // Before gcc 14, the first flag alone leaves an interpreter in a program for RISC-V.
        false => &["-static-pie", "-Wl,--no-dynamic-linker"],
    };
    for flag in ["-nostdlib"].iter().chain(kind) {
        println!("cargo::rustc-link-arg-bin=no-libc={flag}");
    }
}

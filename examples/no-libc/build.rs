//! Links the program with no start files, no libc and no interpreter.

fn main() {
    let kind: &[&str] = match cfg!(feature = "fixed-address") {
        true => &["-static", "-no-pie"],
        false => &["-static-pie"],
    };
    for flag in ["-nostdlib"].iter().chain(kind) {
        println!("cargo::rustc-link-arg-bin=no-libc={flag}");
    }
}

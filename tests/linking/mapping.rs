//! What a library looks like in memory.

use std::fs;

use crate::common::is_mapped;
use crate::common::stage::{Exports, Stage, load, on_both_loaders, staged};
use crate::common::usage::mappings;
use sograft::Source;

const PARTS: &str = "
    const int constant = 1;
    int variable = 2;
    int *const relocated = &variable;
    char zeros[1 << 20];
    int code(void) { return *relocated + constant; }
    int count_dirty(void) {
        int count = 0;
        for (unsigned i = 0; i < sizeof zeros; i++) count += zeros[i]++ != 0;
        return count;
    }";

/// The protection at an address, such as `r-x`.
pub fn protection(address: usize) -> Option<String> {
    let mut all = mappings().into_iter();
    all.find_map(|it| it.range.contains(&address).then_some(it.access))
}

fn build_parts(stage: &mut Stage) {
    stage.c("libparts.so", PARTS, &["-Wl,-z,relro,-z,separate-code"]);
}

fn check_parts(library: &impl Exports) {
    for (symbol, access) in [
        ("constant", "r--"),
        ("code", "r-x"),
        ("relocated", "r--"),
        ("variable", "rw-"),
        ("zeros", "rw-"),
    ] {
        assert_eq!(protection(library.at(symbol)).unwrap(), access, "{symbol}");
    }
    assert!(mappings().iter().all(|it| it.access != "rwx"));
    assert_eq!(library.call("code"), 3);
    assert_eq!(library.call("count_dirty"), 0);
    assert_eq!(library.call("count_dirty"), 1 << 20);
}

#[test]
fn segments_get_their_protections_and_bss_is_zero_on_each_load() {
    on_both_loaders(build_parts, |loader| {
        for _ in 0..2 {
            check_parts(&loader.open("./libparts.so"));
            assert!(!is_mapped("libparts.so"));
        }
    });
}

#[test]
fn image_made_from_bytes_has_the_same_protections() {
    staged(build_parts, || {
        check_parts(&load(Source::bytes(
            "parts",
            fs::read("libparts.so").unwrap(),
        )));
    });
}

#[test]
fn segment_that_asks_to_be_writable_and_executable_is() {
    on_both_loaders(
        |stage| _ = stage.value("libopen.so", 1, &["-nostdlib", "-Wl,-N"]),
        |loader| {
            let library = loader.open("./libopen.so");
            assert_eq!(protection(library.at("value")).unwrap(), "rwx");
            assert_eq!(library.call("value"), 1);
        },
    );
}

#[test]
fn large_alignment_is_kept_and_the_gaps_are_inaccessible() {
    const ALIGN: usize = 1 << 21;
    staged(
        |stage| {
            let source = format!("_Alignas({ALIGN}) int aligned = 7;");
            stage.c(
                "libaligned.so",
                &source,
                &[&format!("-Wl,-z,max-page-size={ALIGN}")],
            );
        },
        || {
            let bytes = fs::read("libaligned.so").unwrap();
            for library in [load("./libaligned.so"), load(Source::bytes("copy", bytes))] {
                let address = library.at("aligned");
                assert_eq!(address % ALIGN, 0);
                // SAFETY: it is an `int`.
                assert_eq!(unsafe { *(address as *const i32) }, 7);
                let base = sograft::locate(address as _).unwrap().base() as usize;
                assert_eq!(protection(base + ALIGN / 2).unwrap(), "---");
            }
        },
    );
}

#[test]
fn library_linked_for_a_high_address_loads_anywhere() {
    on_both_loaders(
        |stage| {
            let file = stage.c("libhigh.so", PARTS, &["-Wl,-Ttext-segment=0x7000000000"]);
            fs::copy(file, stage.join("libagain.so")).unwrap();
        },
        |loader| {
            let both = [loader.open("./libhigh.so"), loader.open("./libagain.so")];
            assert_eq!(both.each_ref().map(|library| library.call("code")), [3, 3]);
        },
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs valgrind and --features cli; run by scripts/test"]
fn valgrind_names_the_functions_of_a_reloaded_library() {
    use crate::common::{Host, Scratch, run};
    let scratch = Scratch::new();
    let faulty = "#include <stdlib.h>
                  int overruns(void) { return ((volatile char *)malloc(1))[1]; }";
    scratch.c("libfaulty.so", faulty, &["-w"]);
    let main = r#"#include <dlfcn.h>
        int main(void) {
            dlclose(dlopen("./libfaulty.so", RTLD_NOW));
            ((int (*)(void))dlsym(dlopen("./libfaulty.so", RTLD_NOW), "overruns"))();
            return 0;
        }"#;
    scratch.c("main.so", main, &[]);
    let mut command = std::process::Command::new("valgrind");
    command
        .arg("--read-inline-info=no")
        .arg(Host::Dynamic.path())
        .args(["run", "./main.so"]);
    let log = run(command.current_dir(scratch.path())).success().stderr;
    assert!(log.contains(": overruns (in "), "{log}");
    assert!(log.contains("1 errors from 1 contexts"), "{log}");
}

//! What a failed open says, and what it leaves.

use std::{env, fs};

use crate::common::is_mapped;
use crate::common::stage::{BESIDE, Exports, Load, events, load, sorted, staged};
use sograft::{ErrorKind, Options};

const OTHER_MACHINE: (u8, &str) = match cfg!(target_arch = "riscv64") {
    true => (183, "aarch64"),
    false => (243, "riscv"),
};

#[test]
fn missing_library_is_named_with_who_needed_it_and_the_places_tried() {
    staged(
        |stage| {
            let mut foreign = fs::read(stage.value("libgone.so", 1, &[])).unwrap();
            stage.noisy("middle", "", &["-lgone", "-Wl,-rpath,$ORIGIN/foreign"]);
            stage.noisy("fine", "", &[]);
            stage.noisy("top", "", &["-lfine", "-lmiddle"]);
            fs::remove_file(stage.join("libgone.so")).unwrap();
            foreign[18] = OTHER_MACHINE.0;
            stage.write("foreign/libgone.so", foreign);
        },
        || {
            let error = Options::new().refusal("./libtop.so");
            assert_eq!(error.kind(), ErrorKind::NotFound);
            assert_eq!(error.object(), Some(&b"libgone.so"[..]));
            assert_eq!(sorted(error.missing_libraries()), ["libgone.so"]);
            let here = env::current_dir().unwrap();
            let text = error.to_string().replace(here.to_str().unwrap(), "HERE");
            let lines: Vec<_> = text.lines().collect();
            assert_eq!(lines.len(), 4, "{text}");
            assert_eq!(
                lines[0],
                "cannot open ./libtop.so: libgone.so was not found"
            );
            assert_eq!(
                lines[1],
                "  needed by HERE/libmiddle.so, needed by ./libtop.so"
            );
            let foreign = "  tried HERE/foreign/libgone.so (RUNPATH): ";
            assert!(
                lines[2].starts_with(foreign) && lines[2].contains(OTHER_MACHINE.1),
                "{text}"
            );
            assert!(
                lines[3].starts_with("  tried HERE (RUNPATH), ld.so.cache, /lib/"),
                "{text}"
            );
            assert!(lines[3].ends_with("/usr/lib: no such file"), "{text}");
            assert_eq!(events(), "");
            assert!(!is_mapped("libtop.so") && !is_mapped("libfine.so"));
        },
    );
}

#[test]
fn every_missing_symbol_is_named_and_no_code_has_run() {
    staged(
        |stage| {
            stage.c("libcure.so", "int a, c; int b(void) { return 4; }", &[]);
            stage.noisy("fine", "", &["-DIFUNC=pointer"]);
            stage.noisy("middle", "extern int c; int *need = &c;", &[]);
            let source = "extern int a, b(void); int sum(void) { return a + b(); }";
            stage.noisy("top", source, &["-lfine", "-lmiddle"]);
        },
        || {
            let error = Options::new().global(true).refusal("./libtop.so");
            assert_eq!(error.kind(), ErrorKind::MissingSymbols);
            assert_eq!(sorted(error.missing_symbols()), ["a", "b", "c"]);
            let text = error.to_string();
            assert!(
                text.contains("libmiddle.so: undefined symbol: c\n  needed by ./libtop.so"),
                "{text}"
            );
            assert!(
                text.contains("./libtop.so: 2 undefined symbols: "),
                "{text}"
            );
            assert_eq!(events(), "");
            assert!(!is_mapped("libtop.so") && !is_mapped("libfine.so"));
            assert_eq!(sograft::Library::this().unwrap().find("pointer"), None);

            let _cure = Options::new().global(true).load("./libcure.so");
            assert_eq!(load("./libtop.so").call("sum"), 4);
        },
    );
}

#[test]
fn failed_open_lets_go_of_the_libraries_that_were_loaded_before() {
    staged(
        |stage| {
            stage.value("libvalue.so", 1, &[]);
            let source =
                "extern int absent, value(void); int ask(void) { return absent + value(); }";
            stage.c("libask.so", source, &["-lvalue", BESIDE]);
        },
        || {
            let value = load("./libvalue.so");
            Options::new().no_delete(true).refusal("./libask.so");
            assert_eq!(value.unload().unwrap(), []);
        },
    );
}

#[test]
fn missing_version_names_the_version_its_user_and_the_file_that_lacks_it() {
    staged(
        |stage| {
            stage.write("versions", "NEW { value; };");
            stage.value("libvalue.so", 1, &["-Wl,--version-script=versions"]);
            stage.asker("libask.so", &["-lvalue", BESIDE]);
            stage.write("versions", "OLD { value; };");
            stage.value("libvalue.so", 1, &["-Wl,--version-script=versions"]);
        },
        || {
            let error = Options::new().refusal("./libask.so");
            assert_eq!(error.kind(), ErrorKind::MissingVersion);
            let (text, here) = (error.to_string(), env::current_dir().unwrap());
            let headline = format!(
                "cannot open ./libask.so: it needs version NEW of libvalue.so, which {} does not define",
                here.join("libvalue.so").display()
            );
            assert_eq!(text.lines().next(), Some(&*headline));
        },
    );
}

#[test]
fn failed_lookup_names_the_symbol_and_the_library() {
    staged(
        |stage| _ = stage.value("libvalue.so", 1, &[]),
        || {
            let library = load("./libvalue.so");
            // SAFETY: neither exists.
            let (plain, versioned) = unsafe {
                let plain = library.sym::<*const u8>("ab\x1bsent");
                (
                    plain.unwrap_err(),
                    library
                        .sym_version::<*const u8>("absent", "V9")
                        .unwrap_err(),
                )
            };
            assert_eq!(plain.kind(), ErrorKind::SymbolNotFound);
            assert_eq!(
                plain.to_string(),
                r"./libvalue.so: undefined symbol: ab\u{1b}sent"
            );
            assert_eq!(
                versioned.to_string(),
                "./libvalue.so: undefined symbol: absent, version V9"
            );
        },
    );
}

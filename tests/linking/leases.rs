//! A library that the host has opened stays for as long as one of ours, or a handle, uses it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use crate::common::is_mapped;
use crate::common::stage::{BESIDE, Exports, Load, Loader, load, on_both_loaders, staged};
use libc::{RTLD_GLOBAL, RTLD_LAZY, RTLD_NOW};
use sograft::{ErrorKind, Library, Options, locate};

#[test]
fn hosts_library_outlasts_its_close_while_it_is_needed_bound_or_open() {
    let finder = r#"#define _GNU_SOURCE
        #include <dlfcn.h>
        int ask(void) {
            static int (*value)(void);
            return (value = value ? value : dlsym(RTLD_DEFAULT, "value"))();
        }"#;
    on_both_loaders(
        |stage| {
            stage.value("libvalue.so", 1, &[]);
            stage.asker("libneeds.so", &["-lvalue", BESIDE]);
            stage.asker("libbinds.so", &["-Wl,-z,lazy"]);
            stage.c("libfinds.so", finder, &[]);
        },
        |loader| {
            for (user, function, mode) in [
                ("./libneeds.so", "ask", RTLD_NOW),
                ("./libbinds.so", "ask", RTLD_NOW),
                ("./libbinds.so", "ask", RTLD_LAZY),
                ("./libfinds.so", "ask", RTLD_NOW),
                ("./libvalue.so", "value", RTLD_NOW),
            ] {
                let hosts = Loader::System.open_with("./libvalue.so", RTLD_GLOBAL);
                let library = loader.try_open(user, mode).unwrap();
                assert_eq!(library.call(function), 1);
                drop(hosts);
                assert_eq!(library.call(function), 1, "{user}");
                drop(library);
                assert!(!is_mapped("libvalue.so"), "{user}");
            }
        },
    );
}

#[test]
fn rebuilt_library_that_takes_the_place_of_its_old_build_is_read_again() {
    staged(
        |stage| {
            stage.c("one.so", "int first(void) { return 1; }", &[]);
            stage.c("two.so", "int other(void) { return 2; }", &[]);
        },
        || {
            let this = Library::this().unwrap();
            for (build, name) in [("one.so", "first"), ("two.so", "other")].repeat(10) {
                std::fs::copy(build, "libplugin.so").unwrap();
                let hosts = Loader::System.open_with("./libplugin.so", RTLD_GLOBAL);
                assert_eq!(this.at(name), hosts.at(name));
            }
        },
    );
}

#[test]
fn opens_and_lookups_are_safe_while_the_host_loads_and_unloads() {
    let chosen = r#"static int one(void) { return 1; }
        static void *pick(void) { return one; }
        int value(void) __attribute__((ifunc("pick")));
        __thread int local;
        void _Unwind_RaiseException(void) {}"#;
    staged(
        |stage| {
            stage.c("libvalue.so", chosen, &[]);
            stage.asker("libask.so", &[]);
        },
        || {
            let (is_done, this) = (AtomicBool::new(false), Library::this().unwrap());
            thread::scope(|threads| {
                threads.spawn(|| {
                    while !is_done.load(SeqCst) {
                        let _hosts = Loader::System.open_with("./libvalue.so", RTLD_GLOBAL);
                        thread::yield_now();
                    }
                });
                let mut bound = 0;
                while bound < 300 {
                    match Options::new().try_load("./libask.so") {
                        Ok(asker) => bound += asker.call("ask"),
                        Err(error) => assert_eq!(error.kind(), ErrorKind::MissingSymbols),
                    }
                    this.address("local");
                    let location = this.address("value").and_then(|it| locate(it.as_ptr()));
                    location.inspect(|location| _ = location.symbol());
                }
                is_done.store(true, SeqCst);
            });
            assert!(!is_mapped("libvalue.so"));
            assert_eq!(load("./libvalue.so").unload().unwrap(), []);
        },
    );
}

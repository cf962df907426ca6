//! The options that let a library go although something would hold it.

use std::sync::{Barrier, mpsc};
use std::thread;

use crate::common::is_mapped;
use crate::common::stage::{BESIDE, Exports, Load, call_at, events, load, staged};
use sograft::{Holder, Options};

#[test]
fn release_runs_the_closing_threads_destructors_and_drops_those_of_others() {
    let source = r#"#define NAME "plugin"
        #include <linking/noisy.c>
        #include <pthread.h>
        struct Local { ~Local() { note("~local"); } };
        extern "C" int touch() {
            thread_local Local local;
            static pthread_key_t key;
            static int status = pthread_key_create(&key, [](void *) { note("~key"); });
            return status || pthread_setspecific(key, &local);
        }"#;
    staged(
        |stage| _ = stage.cxx("libplugin.so", source, &[]),
        || {
            let library = Options::new()
                .release_thread_locals(true)
                .load("./libplugin.so");
            let touch = library.at("touch");
            let touch =
                move || assert_eq!(call_at(std::ptr::NonNull::new(touch as _).unwrap(), 0), 0);
            thread::spawn(touch).join().unwrap();
            assert_eq!(events(), "+plugin ~localplugin ~keyplugin");

            let (step, (has_touched, is_touched)) = (Barrier::new(2), mpsc::channel());
            thread::scope(|threads| {
                let other = threads.spawn(|| {
                    touch();
                    has_touched.send(()).unwrap();
                    step.wait();
                });
                is_touched.recv().unwrap();
                touch();
                assert_eq!(library.unload().unwrap(), []);
                step.wait();
                other.join().unwrap();
            });
            assert_eq!(events(), "~localplugin ~keyplugin -plugin");
            assert!(!is_mapped("libplugin.so"));
        },
    );
}

#[test]
fn private_unique_symbols_pin_nothing_and_those_of_a_dependency_stay_shared() {
    let shared = "inline int &shared() { static int count; return count; }";
    let base = format!(r#"{shared} extern "C" int bump_in_base() {{ return ++shared(); }}"#);
    let plugin = format!(
        r#"{shared} inline int &own() {{ static int count; return count; }}
        extern "C" int bump_shared() {{ return ++shared(); }}
        extern "C" int bump_own() {{ return ++own(); }}"#
    );
    staged(
        |stage| {
            stage.cxx("libbase.so", &base, &["-O0"]);
            stage.cxx("libplugin.so", &plugin, &["-O0", "-lbase", BESIDE]);
        },
        || {
            for (round, lazy) in [(0, true), (2, false)] {
                let options = Options::new().private_unique_symbols(true).lazy(lazy);
                let library = options.load("./libplugin.so");
                let counts = ["bump_in_base", "bump_shared", "bump_own"].map(|it| library.call(it));
                assert_eq!(counts, [round + 1, round + 2, 1]);
                assert_eq!(library.unload().unwrap(), []);
            }
            assert_eq!(
                load("./libplugin.so").unload().unwrap(),
                [Holder::UniqueSymbols]
            );
        },
    );
}

#[test]
fn nodelete_is_overridden_for_the_library_alone() {
    staged(
        |stage| {
            stage.noisy("base", "", &["-Wl,-z,nodelete"]);
            stage.noisy("top", "", &["-lbase", "-Wl,-z,nodelete"]);
        },
        || {
            let library = Options::new().ignore_no_delete(true).load("./libtop.so");
            assert_eq!(library.unload().unwrap(), []);
            assert_eq!(events(), "+base +top -top");
        },
    );
}

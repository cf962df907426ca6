//! The modes of an open, the program's own handle, and what holds a library.

mod common;

use std::ffi::CString;
use std::sync::mpsc;
use std::{ptr, thread};

use common::stage::{BESIDE, Exports, Load, Stage, call_at, events, load, on_both_loaders, staged};
use common::{fixture, is_mapped};
use libc::{RTLD_DEEPBIND, RTLD_GLOBAL, RTLD_LAZY, RTLD_NODELETE, RTLD_NOLOAD, RTLD_NOW};
use sograft::{ErrorKind, Holder, Library, Options, locate, static_tls};

/// `libvalue.so`, and a `libask.so` that imports from it without needing it.
fn strangers(stage: &mut Stage) {
    stage.value("libvalue.so", 1, &[]);
    stage.asker("libask.so", &["-Wl,-z,lazy"]);
}

#[test]
fn lazy_function_is_bound_at_its_first_call_and_then_holds_its_library() {
    on_both_loaders(strangers, |loader| {
        let asker = loader.try_open("./libask.so", RTLD_LAZY).unwrap();
        drop(loader.open_with("./libvalue.so", RTLD_GLOBAL));
        assert!(!is_mapped("libvalue.so"));
        let value = loader.open_with("./libvalue.so", RTLD_GLOBAL);
        assert_eq!(asker.call("ask"), 1);
        drop(value);
        assert_eq!(asker.call("ask"), 1);
        drop(asker);
        assert!(!is_mapped("libvalue.so"));
    });
}

#[test]
fn lazy_open_still_binds_variables_and_libraries_linked_with_now() {
    on_both_loaders(
        |stage| {
            stage.asker("libnow.so", &["-Wl,-z,now"]);
            stage.c("libdata.so", "extern int value; int *need = &value;", &[]);
        },
        |loader| {
            for name in ["./libnow.so", "./libdata.so"] {
                let message = loader.try_open(name, RTLD_LAZY).unwrap_err();
                assert!(message.contains("undefined symbol: value"), "{message}");
            }
        },
    );
}

#[test]
fn second_open_can_make_a_library_and_its_dependencies_global() {
    on_both_loaders(
        |stage| {
            strangers(stage);
            stage.c("libtop.so", "", &["-lvalue", BESIDE]);
        },
        |loader| {
            let top = loader.open("./libtop.so");
            loader.refuses("./libask.so", "value");
            drop(loader.open_with("./libtop.so", RTLD_NOLOAD | RTLD_GLOBAL));
            let asker = loader.open("./libask.so");
            drop(top);
            assert!(!is_mapped("libtop.so"));
            assert_eq!(asker.call("ask"), 1);
            drop(asker);
            loader.refuses("./libask.so", "value");
        },
    );
}

#[test]
fn no_load_opens_only_what_is_loaded_and_counts_as_a_handle() {
    on_both_loaders(
        |stage| _ = stage.noisy("x", "", &[]),
        |loader| {
            assert!(
                loader
                    .try_open("./libx.so", RTLD_NOW | RTLD_NOLOAD)
                    .is_err()
            );
            assert_eq!(events(), "");
            let first = loader.open("./libx.so");
            let second = loader.open_with("./libx.so", RTLD_NOLOAD);
            drop(first);
            assert_eq!(events(), "+x");
            drop(second);
            assert_eq!(events(), "-x");
        },
    );
}

#[test]
fn no_delete_keeps_a_library_and_its_dependencies_for_good() {
    on_both_loaders(
        |stage| {
            stage.noisy("base", "", &[]);
            stage.noisy("top", "", &["-lbase"]);
        },
        |loader| {
            let first = loader.open("./libtop.so");
            drop((loader.open_with("./libtop.so", RTLD_NODELETE), first));
            drop(loader.open("./libtop.so"));
            assert_eq!(events(), "+base +top");
            assert!(is_mapped("libbase.so"));
        },
    );
}

#[test]
fn deep_binding_puts_the_librarys_own_scope_before_the_global_one() {
    on_both_loaders(
        |stage| {
            stage.value("libfirst.so", 1, &[]);
            stage.value("libvalue.so", 2, &[]);
            stage.asker("libask.so", &["-lvalue", BESIDE, "-Wl,-z,lazy"]);
            stage.c("libtop.so", "", &["-lask", BESIDE]);
        },
        |loader| {
            let _first = loader.open_with("./libfirst.so", RTLD_GLOBAL);
            for binding in [RTLD_NOW, RTLD_LAZY] {
                let ask = |flags| loader.try_open("./libtop.so", flags).unwrap().call("ask");
                assert_eq!([ask(binding), ask(binding | RTLD_DEEPBIND)], [1, 2]);
            }
        },
    );
}

#[test]
fn programs_handle_follows_the_global_scope_and_holds_nothing() {
    staged(strangers, || {
        let this = Library::this().unwrap();
        assert!(this.path().is_empty());
        assert_eq!(this.at("getpid"), libc::getpid as *const () as usize);
        let local = load("./libvalue.so");
        // Enough lookups that another handle would have built an index.
        assert!((0..5000).all(|_| this.find("value").is_none()));
        drop(Options::new().global(true).load("./libvalue.so"));
        assert_eq!(this.call("value"), 1);
        assert_eq!(local.unload().unwrap(), []);
        assert_eq!(this.find("value"), None);
        assert_eq!(this.unload().unwrap(), [Holder::Host]);
    });
}

#[test]
fn address_leads_to_its_library_and_symbol() {
    let source = "int table[100] = {1}; static int secret = 1; int *leak = &secret;";
    staged(
        |stage| _ = stage.c("libtable.so", source, &[]),
        || {
            let library = load("./libtable.so");
            let table = library.at("table");
            let inside = locate((table + 399) as _).unwrap();
            assert_eq!(
                (inside.path(), inside.symbol()),
                (c"./libtable.so", Some(c"table"))
            );
            assert_eq!(inside.symbol_address(), Some(table as _));
            // SAFETY: the file's header is mapped at the base, and `leak` is a pointer.
            let (magic, secret) = unsafe {
                (
                    *inside.base().cast::<[u8; 4]>(),
                    *(library.at("leak") as *const usize),
                )
            };
            assert_eq!(&magic, b"\x7fELF");
            assert_eq!(locate(secret as _).unwrap().symbol(), None);

            assert_eq!(library.unload().unwrap(), []);
            assert!(locate(table as _).is_none());
            assert_eq!(inside.symbol(), Some(c"table"));
            drop(inside);
            assert!(!is_mapped("libtable.so"));

            assert!(locate(strangers as _).unwrap().path().is_empty());
            let libc = locate(libc::qsort as _).unwrap();
            assert!(libc.path().to_bytes().ends_with(b"/libc.so.6"));
            assert_eq!(libc.symbol(), Some(c"qsort"));
            assert!(
                locate(ptr::null()).is_none() && locate(ptr::from_ref(&table).cast()).is_none()
            );
        },
    );
}

#[test]
fn unload_names_what_still_holds_the_library() {
    staged(
        |stage| {
            strangers(stage);
            stage.c("libneeds.so", "", &["-lvalue", BESIDE]);
            stage.c("libpinned.so", "", &["-Wl,-z,nodelete"]);
            stage.compile("libunique.so", fixture("linking/unique.c"), &[]);
        },
        || {
            let holders = |name| load(name).unload().unwrap();
            let user = |path| Holder::Library(CString::new(path).unwrap());
            let value = Options::new().global(true).load("./libvalue.so");
            assert_eq!(holders("./libvalue.so"), [Holder::Handles(1)]);
            let users = [load("./libneeds.so"), load("./libask.so")];
            assert_eq!(
                value.unload().unwrap(),
                ["./libneeds.so", "./libask.so"].map(user)
            );
            drop(users);
            assert_eq!(holders("./libvalue.so"), []);
            assert_eq!(holders("./libpinned.so"), [Holder::NoDelete]);
            assert_eq!(holders("./libunique.so"), [Holder::UniqueSymbols]);
            assert_eq!(holders("libresolv.so.2"), [Holder::Runtime]);
            assert_eq!(holders("libc.so.6")[0], Holder::Host);
        },
    );
}

#[test]
fn pending_thread_local_destructor_holds_its_library_until_it_has_run() {
    let source = r#"
        extern int __cxa_thread_atexit_impl(void (*)(void *), void *, void *), __dso_handle;
        static void leave(void *text) { note(text); }
        int enrol(void) { return __cxa_thread_atexit_impl(leave, "thread:", &__dso_handle); }"#;
    staged(
        |stage| _ = stage.noisy("x", source, &[]),
        || {
            let library = load("./libx.so");
            let worker = thread::spawn(|| {
                assert_eq!(library.call("enrol"), 0);
                library.unload().unwrap()
            });
            assert_eq!(worker.join().unwrap(), [Holder::ThreadDestructors(1)]);
            load("libc.so.6").close().unwrap();
            assert_eq!(events(), "+x thread:x -x");
            assert!(!is_mapped("libx.so"));
        },
    );
}

fn initial_exec(stage: &Stage, name: &str, size: usize) {
    let source = format!(
        "__attribute__((tls_model(\"initial-exec\"))) __thread char block[{size}] = {{[{size} - 1] = 5}};
         int bump(void) {{ return ++block[{size} - 1]; }}"
    );
    stage.c(name, &source, &[]);
}

#[test]
fn static_tls_reaches_older_threads_and_is_given_back() {
    staged(
        |stage| initial_exec(stage, "libblock.so", 64),
        || {
            let (requests, inbox) = mpsc::channel::<Library>();
            let older = thread::spawn(|| {
                Vec::from_iter(inbox.into_iter().map(|library| library.call("bump")))
            });
            assert_eq!(static_tls().used, 0);
            let library = load("./libblock.so");
            assert_eq!(static_tls().used, 64);
            assert_eq!([library.call("bump"), library.call("bump")], [6, 7]);
            requests.send(library).unwrap();
            drop(requests);
            assert_eq!(older.join().unwrap(), [6]);
            assert_eq!(static_tls().used, 0);
            assert_eq!(load("./libblock.so").call("bump"), 6);
        },
    );
}

#[test]
fn running_out_of_static_tls_names_the_setting_and_can_be_recovered_from() {
    let size = static_tls().capacity / 2 + 16;
    staged(
        |stage| {
            initial_exec(stage, "libfirst.so", size);
            initial_exec(stage, "libsecond.so", size);
        },
        || {
            let first = load("./libfirst.so");
            let options = Options::new();
            for error in [
                options.refusal("./libsecond.so"),
                options.dry_run("./libsecond.so").unwrap_err(),
            ] {
                assert_eq!(error.kind(), ErrorKind::StaticTlsExhausted);
                assert!(error.to_string().contains("SOGRAFT_STATIC_TLS="), "{error}");
            }
            assert_eq!(static_tls().used, size);
            drop(first);
            assert_eq!(load("./libsecond.so").call("bump"), 6);
        },
    );
}

/// Host code between two loaded frames. `next` is the function to call.
extern "C-unwind" fn host_frame(next: extern "C-unwind" fn(i32) -> i32) -> i32 {
    struct Guard;
    impl Drop for Guard {
        fn drop(&mut self) {
            std::fs::write("events", "dropped").unwrap();
        }
    }
    let _guard = Guard;
    next(41)
}

extern "C-unwind" fn host_panic(code: i32) -> i32 {
    std::panic::resume_unwind(Box::new(code))
}

#[test]
fn rust_panic_runs_the_cleanups_of_loaded_frames_even_after_a_reload() {
    let source = "
        int host_panic(int); static int cleaned;
        static void clean(int *amount) { cleaned += *amount; }
        int relay(int code) { __attribute__((cleanup(clean))) int amount = 1; return host_panic(code) + 1; }
        int cleanups(void) { return cleaned; }";
    staged(
        |stage| _ = stage.c("librelay.so", source, &["-fexceptions"]),
        || {
            for lazy in [false, true, false] {
                let options = Options::new()
                    .lazy(lazy)
                    .import("host_panic", host_panic as _);
                let library = options.load("./librelay.so");
                let payload = std::panic::catch_unwind(|| library.call_with("relay", 7));
                assert_eq!(payload.unwrap_err().downcast_ref(), Some(&7));
                assert_eq!(library.call("cleanups"), 1);
                assert_eq!(library.unload().unwrap(), []);
            }
        },
    );
}

#[test]
#[ignore = "needs g++; run by scripts/test"]
fn exceptions_and_panics_cross_host_and_loaded_frames() {
    let thrower = r#"
        #include <stdexcept>
        #include <string>
        extern "C" int fail(int code) { throw std::out_of_range(std::to_string(code)); }"#;
    let catcher = r#"
        #include <stdexcept>
        #include <string>
        extern "C" int fail(int), host_panic(int), host_frame(int (*)(int));
        extern "C" int attempt(int panics) {
            try { return host_frame(panics ? host_panic : fail); }
            catch (const std::logic_error &error) { return std::stoi(error.what()) + 1; }
        }"#;
    staged(
        |stage| {
            stage.cxx("libthrower.so", thrower, &["-fno-gnu-unique"]);
            stage.cxx(
                "libcatcher.so",
                catcher,
                &["-fno-gnu-unique", "-lthrower", BESIDE],
            );
        },
        || {
            // Otherwise it could bind to a template instance of the fixtures', and hold them.
            let _runtime = load("libstdc++.so.6");
            let options = Options::new().import("host_frame", host_frame as _);
            let options = options.import("host_panic", host_panic as _);
            for lazy in [false, true, false] {
                let library = options.clone().lazy(lazy).load("./libcatcher.so");
                let attempt = library.find("attempt").unwrap();
                assert_eq!((call_at(attempt, 0), &*events()), (42, "dropped"));
                let payload = std::panic::catch_unwind(|| call_at(attempt, 1));
                assert_eq!(payload.unwrap_err().downcast_ref(), Some(&41));
                assert_eq!(events(), "dropped");
                assert_eq!(library.unload().unwrap(), []);
            }
        },
    );
}

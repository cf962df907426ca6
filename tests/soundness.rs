//! Safe calls cannot crash the process or leave it half changed, whatever else happens meanwhile.

mod common;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use common::is_mapped;
use common::stage::{BESIDE, Exports, Load, Loader, Stage, events, load, staged};
use libc::RTLD_GLOBAL;
use sograft::{Bindings, Event, Library, Options, Phase, locate, static_tls};

#[test]
fn dry_run_survives_a_file_that_is_cut_short_at_any_step() {
    staged(
        |stage| _ = stage.noisy("whole", "int value(void) { return 1; }", &[]),
        || {
            let mut outcomes = Vec::new();
            for step in 0.. {
                fs::copy("libwhole.so", "libcut.so").unwrap();
                let seen = AtomicUsize::new(0);
                let options = Options::new().observer(move |_| {
                    if seen.fetch_add(1, SeqCst) == step {
                        fs::write("libcut.so", "").unwrap();
                    }
                });
                outcomes.push(options.dry_run("./libcut.so").is_ok());
                if fs::metadata("libcut.so").unwrap().len() > 0 {
                    break;
                }
            }
            // It fails until the file has been read, and no longer depends on it afterwards.
            assert!(outcomes.is_sorted() && !outcomes[0], "{outcomes:?}");
            assert!(outcomes.iter().filter(|&&is_ok| is_ok).count() > 5);
        },
    );
}

#[test]
fn dry_run_and_failed_open_leave_a_loaded_librarys_tls_where_it_is() {
    let user = r#"extern __attribute__((tls_model("initial-exec"))) __thread int shared[64];
        int peek(void) { return shared[0]; }"#;
    staged(
        |stage| {
            stage.c("libowner.so", "__thread int shared[64] = {7};", &[]);
            stage.c("libuser.so", user, &["-lowner", BESIDE]);
            let broken = format!("{user} extern int absent; int *need = &absent;");
            stage.c("libbroken.so", &broken, &["-lowner", BESIDE]);
        },
        || {
            let _owner = load("./libowner.so");
            Options::new().dry_run("./libuser.so").unwrap();
            Options::new().refusal("./libbroken.so");
            assert_eq!(static_tls().used, 0);
            assert_eq!(load("./libuser.so").call("peek"), 7);
            assert_eq!(static_tls().used, 256);
        },
    );
}

sograft::bindings! {
    struct Table {
        fn value() -> libc::c_int;
    }
}

#[test]
fn table_bound_to_the_global_scope_keeps_the_library_that_either_loader_opened() {
    staged(
        |stage| _ = stage.value("libvalue.so", 1, &[]),
        || {
            for loader in [Loader::Sograft, Loader::System] {
                let library = loader.open_with("./libvalue.so", RTLD_GLOBAL);
                // SAFETY: that is the fixture's function.
                let table = unsafe { Table::bind(Library::this().unwrap()) }.unwrap();
                drop(library);
                // SAFETY: it takes no arguments.
                assert_eq!(unsafe { table.value() }, 1);
                drop(table);
                assert!(!is_mapped("libvalue.so"), "{loader:?}");
            }
        },
    );
}

#[test]
fn names_of_a_location_outlast_a_library_that_the_system_unloads() {
    staged(
        |stage| _ = stage.value("libvalue.so", 1, &[]),
        || {
            let library = Loader::System.open("./libvalue.so");
            let location = locate(library.at("value") as _).unwrap();
            let name = location.symbol().unwrap();
            drop(library);
            assert!(!is_mapped("libvalue.so"));
            assert_eq!((name, location.path()), (c"value", c"./libvalue.so"));
        },
    );
}

fn top_and_base(stage: &mut Stage) {
    stage.noisy("base", "", &[]);
    stage.noisy("top", "", &["-lbase"]);
    stage.noisy("lasting", "", &["-lbase", "-Wl,-z,nodelete"]);
}

#[test]
fn observer_that_panics_at_any_step_leaves_nothing_half_done() {
    staged(top_and_base, || {
        std::panic::set_hook(Box::new(|_| {}));
        let mut journals = Vec::new();
        for step in 0.. {
            let seen = AtomicUsize::new(0);
            // It goes on panicking, which would abort if the clearing up told it anything.
            let options =
                Options::new().observer(move |_| assert!(seen.fetch_add(1, SeqCst) < step));
            let outcome = catch_unwind(AssertUnwindSafe(|| drop(options.load("./libtop.so"))));
            journals.push((events(), is_mapped("libtop.so") || is_mapped("libbase.so")));
            if outcome.is_ok() {
                break;
            }
        }
        drop(std::panic::take_hook());
        journals.dedup();
        let expected = ["", "+base -base", "+base +top -top -base"];
        assert_eq!(journals, expected.map(|text| (text.to_owned(), false)));
    });
}

#[test]
fn library_that_never_unloads_is_not_left_unconstructed_by_a_panic() {
    staged(top_and_base, || {
        let options = Options::new().no_delete(true).observer(|event| {
            assert!(!matches!(
                event,
                Event::Begin {
                    phase: Phase::Initialise,
                    ..
                }
            ));
        });
        assert!(catch_unwind(AssertUnwindSafe(|| options.load("./liblasting.so"))).is_err());
        assert!(!is_mapped("liblasting.so") && events().is_empty());
        drop(load("./liblasting.so"));
        assert_eq!(events(), "+base +lasting");
    });
}

//! Many cycles, threads, libraries, namespaces and forks.

mod common;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Barrier, Mutex};
use std::{fs, thread};

use common::stage::{BESIDE, Exports, Load, Stage, load, staged};
use common::usage::{Counting, HEAP_BYTES, mapping_sizes};
use common::{is_emulated, is_mapped};
use sograft::{Namespace, Options, Source};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What the process holds.
#[derive(Debug, PartialEq)]
struct Footprint {
    heap_bytes: usize,
    mappings: usize,
    mapped_bytes: usize,
    descriptors: usize,
}

fn footprint() -> Footprint {
    let (heap_bytes, sizes) = (HEAP_BYTES.get(), mapping_sizes());
    // malloc's reserve counts in full, so how much of it is in use makes no difference.
    Footprint {
        heap_bytes,
        mappings: sizes.len(),
        mapped_bytes: sizes.iter().sum(),
        descriptors: fs::read_dir("/proc/self/fd").unwrap().count(),
    }
}

/// Uses each thing that the loader keeps for a library: TLS, an exit handler and a `dlsym` thunk.
const PLUGIN: &str = r#"
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <stdlib.h>
    static __thread int local = 10;
    static int count;
    static void leave(void) {}
    __attribute__((constructor)) static void enter(void) { atexit(leave); }
    int add(int amount) { return dlsym(RTLD_DEFAULT, "malloc") ? (local += amount) + count++ : -1; }"#;

/// An emulator translates a library's code anew after each load, so it does a tenth of the rounds.
fn rounds(native: usize) -> usize {
    if is_emulated() { native / 10 } else { native }
}

fn plugin(stage: &mut Stage) {
    stage.c("libplugin.so", PLUGIN, &[]);
}

#[test]
fn ten_thousand_cycles_leave_no_memory_mappings_or_descriptors() {
    let dependent = "
        __attribute__((tls_model(\"initial-exec\"))) __thread int fixed = 1;
        int add(int); int ask(void) { return add(fixed++); }";
    staged(
        |stage| {
            plugin(stage);
            stage.c("libask.so", dependent, &["-lplugin", BESIDE]);
        },
        || {
            let bytes = fs::read("libask.so").unwrap();
            let cycle = |round: usize| {
                let library = match round % 4 {
                    0 => load("./libask.so"),
                    1 => Options::new().lazy(true).global(true).load("./libask.so"),
                    2 => Options::new()
                        .search_dir(".")
                        .load(Source::bytes("ask", &bytes)),
                    _ => Namespace::new().options().global(true).load("./libask.so"),
                };
                assert_eq!(library.call("ask"), 11);
                assert_eq!(library.unload().unwrap(), []);
            };
            (0..100).for_each(cycle);
            let before = footprint();
            (0..rounds(10_000)).for_each(cycle);
            assert_eq!(footprint(), before);
        },
    );
}

#[test]
#[ignore = "needs g++; run by scripts/test"]
fn eight_threads_open_throw_and_close_at_once() {
    let thrower = r#"
        #include <stdexcept>
        static int is_alive;
        static struct Life { Life() { is_alive = 1; } ~Life() { is_alive = 0; } } life;
        void fail(int code) { if (is_alive) throw std::out_of_range(code % 2 ? "1" : "0"); }"#;
    let catcher = r#"
        #include <stdexcept>
        void fail(int);
        extern "C" int attempt(int code) {
            try { fail(code); } catch (const std::exception &error) { return *error.what() - '0'; }
            return -1;
        }"#;
    staged(
        |stage| {
            stage.cxx("libthrower.so", thrower, &[]);
            let file = stage.cxx("libcatcher0.so", catcher, &["-lthrower", BESIDE]);
            for copy in 1..3 {
                fs::copy(&file, stage.join(&format!("libcatcher{copy}.so"))).unwrap();
            }
        },
        || {
            // The first opens race to load libstdc++ as well.
            let start = Barrier::new(8);
            let work = |number: i32| {
                start.wait();
                for round in number..number + 300 {
                    let options = Options::new().lazy(round % 2 == 0).global(round % 5 == 0);
                    let library = options.load(format!("./libcatcher{}.so", round % 3));
                    assert_eq!(library.call_with("attempt", round), round % 2);
                    library.close().unwrap();
                }
            };
            thread::scope(|scope| (0..8).for_each(|number| _ = scope.spawn(move || work(number))));
            assert!(!is_mapped("libcatcher") && !is_mapped("libthrower"));
        },
    );
}

#[test]
fn two_thousand_libraries_each_have_their_own_tls() {
    staged(plugin, || {
        let names = Vec::from_iter((0..2000).map(|number| format!("./libcopy{number}.so")));
        names
            .iter()
            .for_each(|name| _ = fs::copy("libplugin.so", name).unwrap());
        let libraries = Vec::from_iter(names.iter().map(load));
        names.iter().for_each(|name| fs::remove_file(name).unwrap());
        let visit = |expected: fn(i32) -> i32| {
            for (number, library) in (0..).zip(&libraries) {
                assert_eq!(library.call_with("add", number), expected(number));
            }
        };
        visit(|number| 10 + number);
        thread::scope(|scope| _ = scope.spawn(|| visit(|number| 11 + number)));
        visit(|number| 12 + 2 * number);
        drop(libraries);
        assert!(!is_mapped("libcopy"));
    });
}

static ORDER: Mutex<Vec<i32>> = Mutex::new(Vec::new());

extern "C" fn report(number: i32) {
    ORDER.lock().unwrap().push(number);
}

/// Builds `liblink001.so` to `liblink500.so`, each needing the next, by editing the names in one
/// file.
fn chain(stage: &mut Stage) {
    let source = r#"
        #include <stdlib.h>
        void report(int);
        static const char *volatile own = "self###";
        __attribute__((constructor)) static void enter(void) { report(atoi(own + 4)); }
        __attribute__((destructor)) static void leave(void) { report(-atoi(own + 4)); }"#;
    stage.value("liblink###.so", 7, &[]);
    let model = fs::read(stage.c("libmodel.so", source, &["-llink###", BESIDE])).unwrap();
    fs::rename(stage.join("liblink###.so"), stage.join("liblink501.so")).unwrap();
    let places =
        |mark: &[u8]| Vec::from_iter((0..model.len()).filter(|&at| model[at..].starts_with(mark)));
    let (own, next) = (places(b"self###"), places(b"link###"));
    for number in 1..=500 {
        let mut bytes = model.clone();
        for (places, number) in [(&own, number), (&next, number + 1)] {
            for at in places {
                bytes[at + 4..at + 7].copy_from_slice(format!("{number:03}").as_bytes());
            }
        }
        stage.write(&format!("liblink{number:03}.so"), bytes);
    }
}

#[test]
fn chain_of_five_hundred_dependencies_needs_little_stack() {
    let work = || {
        let options = Options::new().import("report", report as _);
        let library = options.load("./liblink001.so");
        assert_eq!(library.call("value"), 7);
        assert_eq!(library.unload().unwrap(), []);
        let expected = (1..=500).rev().chain((1..=500).map(|number| -number));
        assert_eq!(*ORDER.lock().unwrap(), Vec::from_iter(expected));

        fs::remove_file("liblink501.so").unwrap();
        assert_eq!(options.refusal("./liblink001.so").needed_by().count(), 500);
        assert!(!is_mapped("liblink"));
    };
    staged(chain, || {
        let small = thread::Builder::new().stack_size(256 << 10);
        small.spawn(work).unwrap().join().unwrap();
    });
}

#[test]
fn thousand_namespaces_keep_their_own_state_and_global_scope() {
    staged(plugin, || {
        let spaces =
            Vec::from_iter((0..1000).map(|_| Namespace::with(Options::new().global(true))));
        let libraries = Vec::from_iter(spaces.iter().map(|space| space.load("./libplugin.so")));
        for (number, library) in (0..).zip(&libraries) {
            assert_eq!(library.call_with("add", number), 10 + number);
        }
        for (number, space) in (0..).zip(&spaces) {
            assert_eq!(space.global().unwrap().call("add"), 11 + number);
        }
        drop(libraries);
        assert!(!is_mapped("libplugin.so"));
    });
}

/// Forks, and gives the wait status of a child that opens, calls and closes both libraries.
fn fork_and_load() -> i32 {
    let load_both = || {
        ["./libplugin.so", "./libother.so"].iter().all(|name| {
            let library = load(name);
            library.call("add") >= 10 && library.close().is_ok()
        })
    };
    let mut status = -1;
    // SAFETY: the child ends with `_exit`, or if it hangs by the alarm.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(30);
            libc::_exit(i32::from(
                !std::panic::catch_unwind(load_both).unwrap_or(false),
            ));
        }
        assert!(child > 0 && libc::waitpid(child, &mut status, 0) == child);
    }
    status
}

#[test]
fn three_hundred_children_forked_during_loading_can_load() {
    staged(
        |stage| {
            plugin(stage);
            fs::copy(stage.join("libplugin.so"), stage.join("libother.so")).unwrap();
        },
        || {
            let (is_over, loads) = (AtomicBool::new(false), AtomicUsize::new(0));
            let churn = || {
                while !is_over.load(Relaxed) {
                    assert!(load("./libplugin.so").call("add") >= 10);
                    loads.fetch_add(1, Relaxed);
                }
            };
            let failure = thread::scope(|scope| {
                let _loaders = [scope.spawn(churn), scope.spawn(churn)];
                let failure = (0..rounds(300))
                    .map(|_| fork_and_load())
                    .find(|&status| status != 0);
                is_over.store(true, Relaxed);
                failure
            });
            assert_eq!(failure, None, "a child's wait status");
            assert!(loads.into_inner() > 0);
        },
    );
}

//! The modes of `dlopen` in the Rust API, unloading, and unwinding through the host's own frames.

mod common;

use std::cell::Cell;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;

use common::{Scratch, fixture, in_fresh_process, is_mapped};
use sograft::{Library, Options};

const USER: &str = "int number(void); int use(void) { return number(); }";

fn numbered(scratch: &Scratch, number: u8, flags: &[&str]) -> PathBuf {
    let (name, define) = (format!("lib{number}.so"), format!("-DNUMBER={number}"));
    let flags = [&[define.as_str()], flags].concat();
    scratch.compile(&name, fixture("dlfcn/numbered.c"), &flags)
}

fn try_open(options: Options, path: &Path) -> sograft::Result<Library> {
    // SAFETY: the fixtures are ours.
    unsafe { options.open(path) }
}

fn open(options: Options, path: &Path) -> Library {
    try_open(options, path).unwrap_or_else(|error| panic!("{error}"))
}

fn call(library: &Library, name: &str) -> i32 {
    // SAFETY: every function that these tests name has this signature.
    unsafe { library.sym::<extern "C-unwind" fn() -> i32>(name) }.unwrap()()
}

/// Closes the library and returns what still holds it, a line each.
fn holders(library: Library) -> String {
    let holders = library.unload().unwrap();
    holders.iter().map(|it| format!("{it}\n")).collect()
}

#[test]
fn global_libraries_serve_lazy_ones_and_the_programs_handle() {
    in_fresh_process(|| {
        let scratch = Scratch::new();
        let user = scratch.c("user.so", USER, &["-Wl,-z,lazy"]);
        let path = numbered(&scratch, 2, &[]);
        let program = Library::this().unwrap();
        let _local = open(Options::new(), &path);
        assert!(program.address("number").is_none());
        assert!(try_open(Options::new(), &user).is_err());

        let user = open(Options::new().lazy(true), &user);
        let _promoted = open(Options::new().no_load(true).global(true), &path);
        assert_eq!(call(&user, "use"), 2);
        assert_eq!(call(&program, "number"), 2);
        assert_eq!(call(&program, "getpid") as u32, std::process::id());
    });
}

#[test]
fn deep_binding_overrides_the_global_scope() {
    in_fresh_process(|| {
        let scratch = Scratch::new();
        let _global = open(Options::new().global(true), &numbered(&scratch, 1, &[]));
        let plain = open(Options::new(), &numbered(&scratch, 2, &[]));
        let deep = open(Options::new().deep_bind(true), &numbered(&scratch, 3, &[]));
        assert_eq!(call(&plain, "number_as_bound"), 1);
        assert_eq!(call(&deep, "number_as_bound"), 3);
    });
}

#[test]
fn no_load_maps_nothing_and_no_delete_keeps_state() {
    let path = numbered(&Scratch::new(), 1, &[]);
    assert!(try_open(Options::new().no_load(true), &path).is_err());
    assert!(!is_mapped(path.to_str().unwrap()));

    let library = open(Options::new().no_delete(true), &path);
    assert_eq!(call(&library, "count"), 1);
    assert_ne!(holders(library), "");
    assert_eq!(call(&open(Options::new().no_load(true), &path), "count"), 2);
}

#[test]
fn an_address_leads_to_its_library_and_symbol() {
    in_fresh_process(|| {
        let path = numbered(&Scratch::new(), 1, &[]);
        let library = open(Options::new(), &path);
        let inside = library.address("table").unwrap().as_ptr().wrapping_add(9);
        let location = sograft::locate(inside).unwrap();
        assert_eq!(location.path().to_str().ok(), path.to_str());
        assert_eq!(location.symbol(), Some(c"table"));
        drop(location);
        library.close().unwrap();
        assert!(sograft::locate(inside).is_none());
    });
}

#[test]
fn unload_names_what_holds_a_library() {
    let scratch = Scratch::new();
    let path = numbered(&scratch, 4, &[]);
    let user = scratch.c("user.so", USER, &["-l4", "-Wl,-rpath,$ORIGIN"]);
    let [first, second] = [(); 2].map(|()| open(Options::new(), &path));
    assert_ne!(holders(first), "");

    let user = open(Options::new(), &user);
    assert!(holders(second).contains("user.so"));
    assert!(is_mapped(path.to_str().unwrap()));
    assert_eq!(holders(user), "");
    assert!(!is_mapped(path.to_str().unwrap()));
}

#[test]
fn initial_exec_blocks_lie_in_the_arena_beside_the_hosts_variables() {
    // A variable of the executable: the local-exec model.
    thread_local!(static OWN: Cell<[u8; 64]> = const { Cell::new([7; 64]) });
    in_fresh_process(|| {
        let before = sograft::static_tls();
        let room = before.capacity - before.used;
        let source = format!(
            "__thread char all[{}] = {{5}};
             int fill(void) {{ int first = all[0]; __builtin_memset(all, 1, sizeof all); return first; }}",
            room - 64
        );
        let path = Scratch::new().c("big.so", &source, &["-ftls-model=initial-exec"]);

        let (sender, receiver) = mpsc::channel::<Library>();
        let fill = |library: &Library| {
            assert_eq!(call(library, "fill"), 5);
            assert_eq!(OWN.get(), [7; 64]);
        };
        let older = thread::spawn(move || fill(&receiver.recv().unwrap()));
        let library = open(Options::new(), &path);
        assert!(sograft::static_tls().used >= before.used + room - 64);
        sender.send(open(Options::new(), &path)).unwrap();
        older.join().unwrap();
        fill(&library);

        library.close().unwrap();
        assert_eq!(sograft::static_tls().used, before.used);
    });
}

#[test]
fn host_panics_unwind_through_loaded_frames() {
    type Body = extern "C-unwind" fn();
    extern "C-unwind" fn fail() {
        std::panic::resume_unwind(Box::new(17));
    }
    let source = fixture("dlfcn/cleanup.c");
    let path = Scratch::new().compile("cleanup.so", source, &["-fexceptions"]);
    for _ in 0..3 {
        let library = open(Options::new(), &path);
        // SAFETY: the signature in cleanup.c.
        let with_cleanup =
            *unsafe { library.sym::<extern "C-unwind" fn(Body, *mut i32)>("with_cleanup") }
                .unwrap();
        let mut cleaned = 0;
        let count = &raw mut cleaned;
        let payload = catch_unwind(move || with_cleanup(fail, count)).unwrap_err();
        assert_eq!((payload.downcast_ref(), cleaned), (Some(&17), 1));
        assert_eq!(holders(library), "");
    }
}

#[test]
#[ignore = "needs g++; run by scripts/test"]
fn exceptions_unwind_through_host_frames() {
    type Thrower = extern "C-unwind" fn();
    type Catcher = extern "C" fn(extern "C-unwind" fn(Thrower)) -> i32;
    thread_local!(static DROPS: Cell<u32> = const { Cell::new(0) });
    struct Guard;
    impl Drop for Guard {
        fn drop(&mut self) {
            DROPS.set(DROPS.get() + 1);
        }
    }
    extern "C-unwind" fn between(thrower: Thrower) {
        let _guard = Guard;
        thrower();
    }

    let source = r#"
        extern "C" int catcher(void (*host)(void (*)())) {
            try { host([] { throw 23; }); } catch (int thrown) { return thrown; }
            return 0;
        }"#;
    let path = Scratch::new().cxx("catcher.so", source, &[]);
    for round in 1..=3 {
        let library = open(Options::new(), &path);
        // SAFETY: the signature above.
        let thrown = unsafe { library.sym::<Catcher>("catcher") }.unwrap()(between);
        assert_eq!((thrown, DROPS.get()), (23, round));
        assert_eq!(holders(library), "");
    }
}

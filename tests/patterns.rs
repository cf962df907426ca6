//! Candidates, typed bindings, bundles and the profile.
#![cfg(feature = "std")]
#![allow(clippy::undocumented_unsafe_blocks)]

mod common;

use std::ffi::{c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::{fs, thread};

use common::{Scratch, in_fresh_process, in_fresh_process_with, is_mapped};
use sograft::{
    Bindings, Bundle, Candidates, ErrorKind, Library, LoadOnce, Namespace, Options, Phase, Profile,
};

type Getter = extern "C" fn() -> c_int;

// Losing one of these traits would break users.
const _: fn() = || {
    use sograft::*;
    fn is_shareable<T: Send + Sync + Unpin + std::fmt::Debug>() {}
    is_shareable::<(
        Library,
        Symbol<Getter>,
        Options,
        Namespace,
        Source,
        Location,
        Holder,
    )>();
    is_shareable::<(
        Candidates,
        Bundle,
        BundleBuilder,
        Full,
        LoadOnce<Full>,
        Platform,
    )>();
    is_shareable::<(Error, Event, Profile, Span, Total, StaticTls, Access)>();
};

sograft::bindings! {
    struct Answer {
        fn answer() -> c_int;
    }
}

sograft::bindings! {
    struct Full {
        fn add(a: c_int, b: c_int) -> c_int;
        fn old() -> c_int = "pick@V1";
        fn new() -> c_int = "pick";
        fn snprintf(text: *mut c_char, room: usize, format: *const c_char, ...) -> c_int;
        static total: c_int;
    }
    optional {
        fn present(a: c_int, b: c_int) -> c_int = "add@@V1";
        fn hidden() -> c_int;
        static absent: c_int;
    }
}

fn answering(scratch: &Scratch, name: &str, answer: c_int) -> PathBuf {
    scratch.c(
        name,
        &format!("int answer(void) {{ return {answer}; }}"),
        &[],
    )
}

fn mapped(path: &Path) -> bool {
    is_mapped(path.to_str().unwrap())
}

fn answer_of(candidates: Candidates) -> c_int {
    unsafe {
        candidates
            .bind_with::<Answer>(&Namespace::new().options())
            .unwrap()
            .answer()
    }
}

#[test]
fn preferred_directories_come_in_order_and_then_the_default_search() {
    in_fresh_process(|| {
        let scratch = Scratch::new();
        scratch.write("broken/libtool.so.2", "not a library");
        answering(&scratch, "first/libtool.so.2", 1);
        answering(&scratch, "second/libtool.so.2", 2);
        answering(&scratch, "second/libtool.so", 3);
        let under = |dirs: &[&str]| {
            dirs.iter()
                .map(|dir| scratch.join(dir))
                .fold(Candidates::new(), Candidates::prefer_dir)
        };
        assert_eq!(
            answer_of(under(&["broken", "first", "second"]).stem("tool", &["9", "2"])),
            1
        );
        assert_eq!(
            answer_of(under(&["second", "first"]).stem("tool", &["2"])),
            2
        );
        assert_eq!(
            answer_of(under(&["first", "second"]).stem("tool", &["9"])),
            3
        );

        let math = unsafe { under(&["first"]).name("libm.so.6").open() }.unwrap();
        assert!(math.address("cos").is_some());
        answering(&scratch, "first/libm.so.6", 4);
        assert_eq!(answer_of(under(&["first"]).name("libm.so.6")), 4);
    });
}

#[test]
fn the_error_gives_the_reason_of_each_candidate() {
    in_fresh_process(|| {
        let scratch = Scratch::new();
        let candidates = Candidates::new()
            .name("libnowhere.so.3")
            .env("SOGRAFT_TEST_UNSET", "lib/libtool.so")
            .bytes("embedded.so", &b"INPUT(libtool.so.1)"[..])
            .name(scratch.c("libmute.so", "int other;", &[]));
        let error = unsafe { candidates.bind::<Answer>() }.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidFile);
        assert!(error.missing_symbols().eq([b"answer"]));
        assert_eq!(
            error.missing_libraries().next().unwrap(),
            b"libnowhere.so.3"
        );
        let text = error.to_string();
        for reason in [
            "cannot open libnowhere.so.3",
            "SOGRAFT_TEST_UNSET is not set",
            "cannot open embedded.so",
            "libmute.so: required symbols are missing: answer",
        ] {
            assert!(text.contains(reason), "{text}");
        }
        assert_eq!(
            unsafe { Candidates::new().open() }.unwrap_err().kind(),
            ErrorKind::NotFound
        );
    });
}

#[test]
fn a_candidate_is_rooted_in_a_variable_unless_the_environment_is_ignored() {
    let prepare = |child: &mut std::process::Command| {
        let scratch = Scratch::new();
        answering(&scratch, "lib/native/libtool.so", 5);
        child.env("TOOL_HOME", scratch.path());
    };
    in_fresh_process_with(prepare, || {
        let candidates = Candidates::new().env("TOOL_HOME", "lib/native/libtool.so");
        let refused = unsafe { candidates.open_with(&Options::new().ignore_environment(true)) };
        assert!(
            refused
                .unwrap_err()
                .to_string()
                .contains("the environment is ignored")
        );
        assert_eq!(answer_of(candidates), 5);
    });
}

#[test]
fn a_table_binds_each_kind_of_entry_and_keeps_its_library() {
    in_fresh_process(|| {
        let scratch = Scratch::new();
        scratch.write(
            "map",
            "V1 { global: add; total; pick; hidden; local: *; }; V2 { global: pick; } V1;",
        );
        let source = r#"int total;
        int add(int a, int b) { return total += a + b; }
        __attribute__((visibility("hidden"))) int hidden(void) { return 0; }
        int one(void) { return 1; } __asm__(".symver one,pick@V1");
        int two(void) { return 2; } __asm__(".symver two,pick@@V2");"#;
        let path = scratch.c("libfull.so", source, &["-Wl,--version-script=map"]);
        unsafe {
            let library = Arc::new(Library::open(&path).unwrap());
            let full = Full::bind(library).unwrap();
            full.total().write(100);
            assert_eq!((full.add(1, 2), full.present().unwrap()(3, 4)), (103, 110));
            assert_eq!((full.old(), full.new()), (1, 2));
            assert!(full.hidden().is_none() && full.absent().is_none());
            let mut text = [0_u8; 4];
            full.snprintf()(
                text.as_mut_ptr().cast(),
                4,
                c"%d%s".as_ptr(),
                12,
                c"x".as_ptr(),
            );
            assert_eq!(&text, b"12x\0");
            assert!(mapped(&path));
            thread::spawn(move || drop(full)).join().unwrap();
        }
        assert!(!mapped(&path));
    });
}

#[test]
fn a_candidate_that_does_not_bind_names_all_it_lacks_and_is_closed() {
    in_fresh_process(|| {
        let scratch = Scratch::new();
        let partial = scratch.c(
            "libpartial.so",
            "int pick(void) { return 0; }",
            &["-nostdlib"],
        );
        let error = unsafe { Full::bind(Library::open(&partial).unwrap()) }.unwrap_err();
        let text = error.to_string();
        assert!(
            text.contains("missing: add, ") && text.ends_with("snprintf, total"),
            "{text}"
        );

        let candidates =
            Candidates::new()
                .name(&partial)
                .name(answering(&scratch, "libwhole.so", 6));
        let table: Answer = unsafe { candidates.bind() }.unwrap();
        assert!(table.exports().path().to_bytes().ends_with(b"libwhole.so"));
        assert!(!mapped(&partial));
    });
}

#[test]
fn a_load_once_static_gives_every_thread_the_same_error_or_table() {
    in_fresh_process(|| {
        static LOADS: AtomicUsize = AtomicUsize::new(0);
        static ABSENT: LoadOnce<Answer> = LoadOnce::new(|| {
            LOADS.fetch_add(1, Ordering::Relaxed);
            unsafe { Candidates::new().name("libnowhere.so.3").bind() }
        });
        static PRESENT: LoadOnce<Answer> = LoadOnce::new(|| {
            LOADS.fetch_add(1, Ordering::Relaxed);
            let path = answering(&Scratch::named("load-once"), "libonce.so", 7);
            unsafe { Candidates::new().name(path).bind() }
        });
        let read = || {
            (ABSENT.get().unwrap_err().kind(), unsafe {
                PRESENT.get().unwrap().answer()
            })
        };
        for reader in [(); 8].map(|()| thread::spawn(read)) {
            assert_eq!(reader.join().unwrap(), (ErrorKind::NotFound, 7));
        }
        assert_eq!(LOADS.load(Ordering::Relaxed), 2);
    });
}

#[test]
fn embedded_glue_sees_the_tool_only_when_linked_globally() {
    in_fresh_process(|| {
        let scratch = Scratch::new();
        let tool =
            Candidates::new()
                .name("libnowhere.so.3")
                .name(answering(&scratch, "libtool.so", 8));
        let glue = scratch.c(
            "libglue.so",
            "int answer(void); int glued(void) { return answer() + 1; }",
            &[],
        );
        let glue = Candidates::new().bytes("libglue.so", fs::read(glue).unwrap());
        let load = |tool: &Candidates, global| {
            let builder = Bundle::builder().glue(glue.clone()).tool(tool.clone());
            unsafe {
                builder
                    .options(Namespace::new().options().global(global))
                    .load()
            }
        };

        let local = load(&tool, false);
        assert!(local.tools()[0].is_ok() && local.glue()[0].is_err());
        assert!(
            local
                .complete()
                .unwrap_err()
                .missing_symbols()
                .eq([b"answer"])
        );
        let global = load(&tool, true).complete().unwrap();
        assert_eq!(unsafe { global.sym::<Getter>("glued") }.unwrap()(), 9);
        let toolless = load(&Candidates::new().name("libnowhere.so.3"), true);
        assert!(
            toolless.glue()[0]
                .as_ref()
                .unwrap_err()
                .to_string()
                .contains("no tool loaded")
        );
    });
}

#[test]
fn a_bundle_renames_then_asks_the_tool_then_its_parts_then_the_fallback() {
    in_fresh_process(|| {
        let source = "static int secret(void) { return 1; }
        void *get(const char *name) { return name[0] == 'a' ? secret : 0; }
        int a(void) { return 2; } int aEXT(void) { return 3; } int bEXT(void) { return 4; }";
        let tool = Scratch::new().c("libtool.so", source, &["-nostdlib"]);
        type Get = extern "C" fn(*const c_char) -> *mut c_void;
        let builder = || {
            Bundle::builder()
                .tool(Candidates::new().name(&tool))
                .rename(|name| name.strip_suffix(b"Impl").unwrap_or(name).to_vec())
                .proc_address("no_such_getter", |_: Get, _| unreachable!())
                .proc_address("get", |get: Get, name| {
                    match name.to_bytes().ends_with(b"EXT") {
                        true => get(name.as_ptr()),
                        false => std::ptr::null_mut(),
                    }
                })
        };
        let bundle = unsafe { builder().load() };
        let call = |name| unsafe { bundle.sym::<Getter>(name) }.map(|function| function());
        assert_eq!(
            ["aEXTImpl", "aImpl", "bEXT"].map(|name| call(name).unwrap()),
            [1, 2, 4]
        );
        assert_eq!(
            call("getpid").unwrap_err().kind(),
            ErrorKind::SymbolNotFound
        );
        let bundle = unsafe { builder().fallback(Library::this().unwrap()).load() };
        assert_eq!(
            unsafe { bundle.sym::<Getter>("getpid") }.unwrap()() as u32,
            std::process::id()
        );
    });
}

#[test]
fn a_bundle_loads_on_its_executor_and_closes_glue_first() {
    in_fresh_process(|| {
        let scratch = Scratch::new();
        let source = "#define _GNU_SOURCE\n#include <unistd.h>
        static int id; __attribute__((constructor)) static void start(void) { id = gettid(); }
        int answer(void) { return id; }";
        let tool = Candidates::new().name(scratch.c("libtool.so", source, &[]));
        let glue = Candidates::new().name(answering(&scratch, "libglue.so", 0));
        let profile = Profile::new();
        let builder = Bundle::builder()
            .tool(tool)
            .glue(glue)
            .options(Options::new().observer(profile.observer()));

        let (jobs, queue) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let worker = thread::spawn(move || {
            queue.recv().unwrap()();
            unsafe { libc::gettid() }
        });
        let table =
            unsafe { Answer::bind(builder.load_on(|job| jobs.send(job).unwrap()).unwrap()) }
                .unwrap();
        assert_eq!(unsafe { table.answer() }, worker.join().unwrap());
        drop(table);
        let closed = profile
            .spans()
            .into_iter()
            .filter(|span| span.phase == Phase::Finalise);
        let is_glue: Vec<_> = closed
            .map(|span| span.library.ends_with(b"libglue.so"))
            .collect();
        assert_eq!(is_glue, [true, false]);
        assert!(unsafe { Bundle::builder().load_on(drop) }.is_err());
    });
}

#[test]
fn a_profile_counts_a_nested_open_once() {
    in_fresh_process(|| {
        let scratch = Scratch::new();
        let inner = answering(&scratch, "libinner.so", 0);
        let source = r#"#include <dlfcn.h>
        __attribute__((constructor)) static void start(void) { dlopen("libinner.so", RTLD_NOW); }"#;
        let outer = scratch.c("libouter.so", source, &[]);
        let profile = Profile::new();
        let options = Options::new()
            .search_dir(scratch.path())
            .observer(profile.observer());
        let _library = unsafe { options.open("libouter.so") }.unwrap();

        let [outer, inner] = [outer, inner].map(|path| path.into_os_string().into_encoded_bytes());
        assert_eq!(profile.libraries(), [&*outer, &*inner]);
        assert_eq!(profile.total(Phase::Map).spans, 2);
        assert_eq!(profile.files_tried(), profile.total(Phase::Search).count);
        assert!(profile.symbols_bound() > 0);
        let spans = profile.spans();
        let constructors = spans
            .iter()
            .find(|span| span.phase == Phase::Initialise)
            .unwrap();
        let within = spans.iter().filter(|span| span.library == inner);
        assert_eq!(constructors.nested, within.map(|span| span.duration).sum());
        let own = profile.library_total(&outer, Phase::Initialise).time;
        assert_eq!(own + constructors.nested, constructors.duration);
    });
}

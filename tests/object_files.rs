//! An object file behaves as the shared object that the system's linker makes of it.
#![cfg(not(target_arch = "riscv64"))]

mod common;

use std::env::consts::ARCH;
use std::ffi::{c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use sograft::{ErrorKind, Library, Options, Source};

use common::{Host, Scratch, c_compiler, cxx_compiler, fixture, in_fresh_process, run};

const HOSTS: &[Host] = &[Host::Dynamic, Host::StaticGlibc, Host::StaticMusl];

fn clang() -> Command {
    let mut command = Command::new("clang");
    command.arg(format!("--target={ARCH}-linux-gnu"));
    command
}

fn compile(mut compiler: Command, source: &str, flags: &str, object: &Path) {
    compiler.args(["-c", "-fPIC", "-I"]).arg(fixture(""));
    compiler.args(flags.split_whitespace());
    run(compiler.arg(fixture(source)).arg("-o").arg(object)).success();
}

/// What a fixture prints once it is linked, and loaded by the system. GNU ld cannot link ifuncs in
/// the large code model, and lld leaves `.ctors` where nothing runs them.
fn expected(scratch: &Scratch, object: &Path, flags: &str) -> String {
    let linker = if flags.contains("-mcmodel") {
        "lld"
    } else {
        "bfd"
    };
    let library = scratch.join("linked.so");
    run(cxx_compiler()
        .args(["-shared", &format!("-fuse-ld={linker}")])
        .arg(object)
        .arg("-o")
        .arg(&library))
    .success();
    let finished = run(&mut Host::System.run_command(&library));
    finished.exited_with(3).stdout
}

fn prints(object: &Path, expected: &str) {
    for host in HOSTS {
        let finished = run(&mut host.run_command(object)).exited_with(3);
        assert_eq!(finished.stdout, expected, "{}", finished.command);
    }
}

fn behaves_as_if_linked(compiler: fn() -> Command, source: &str, builds: &[&str]) {
    let scratch = Scratch::new();
    for (index, flags) in builds.iter().enumerate() {
        let object = scratch.join(&format!("{index}.o"));
        compile(compiler(), source, flags, &object);
        prints(&object, &expected(&scratch, &object, flags));
    }
}

#[test]
#[ignore = "needs lld and every host; run by scripts/test"]
fn c_from_gcc() {
    let builds = [
        "-O0 -g -fcommon",
        "-O2 -ffunction-sections -fdata-sections -fno-plt",
        #[cfg(target_arch = "x86_64")]
        "-O1 -fcommon -mcmodel=large",
        #[cfg(target_arch = "x86_64")]
        "-O1 -fcommon -mcmodel=medium -mlarge-data-threshold=64",
        #[cfg(target_arch = "aarch64")]
        "-O1 -fpic",
    ];
    behaves_as_if_linked(c_compiler, "objects/linking.c", &builds);
}

#[test]
#[ignore = "needs clang, lld and every host; run by scripts/test"]
fn c_from_clang() {
    let builds = ["-O0 -g -fcommon", "-O2 -fno-use-init-array"];
    behaves_as_if_linked(clang, "objects/linking.c", &builds);
}

#[test]
#[ignore = "needs lld and every host; run by scripts/test"]
fn cxx_from_gcc() {
    behaves_as_if_linked(cxx_compiler, "objects/language.cc", &["-O1"]);
}

#[test]
#[ignore = "needs clang, lld and every host; run by scripts/test"]
fn cxx_from_clang() {
    behaves_as_if_linked(clang, "objects/language.cc", &["-O0"]);
}

/// A linker refuses local-exec code in a library, so the default model gives the answer for all.
#[test]
#[ignore = "needs clang, lld and every host; run by scripts/test"]
fn tls_in_every_model() {
    let (scratch, source) = (Scratch::new(), "objects/tls.c");
    let object = scratch.join("tls.o");
    compile(c_compiler(), source, "", &object);
    let expected = expected(&scratch, &object, "");
    let other_dialect = match ARCH {
        "x86_64" => "-mtls-dialect=gnu2",
        _ => "-mtls-dialect=trad",
    };
    for model in [
        "global-dynamic",
        "local-dynamic",
        "initial-exec",
        "local-exec",
    ] {
        for (compiler, more) in [
            (c_compiler(), ""),
            (c_compiler(), other_dialect),
            (clang(), ""),
        ] {
            let flags = format!("-O2 -ftls-model={model} {more}");
            compile(compiler, source, &flags, &object);
            prints(&object, &expected);
        }
    }
}

fn object(scratch: &Scratch, name: &str, source: &str, flags: &[&str]) -> PathBuf {
    let source = scratch.write(&format!("{name}.c"), source);
    scratch.program(name, source, &[&["-c", "-fPIC"], flags].concat())
}

fn call(library: &Library, name: &str) -> c_int {
    // SAFETY: the fixtures' functions have this type.
    unsafe { library.sym::<extern "C" fn() -> c_int>(name).unwrap()() }
}

#[test]
fn it_is_shared_by_opens_and_unloaded_with_its_exit_handlers() {
    static NOTES: Mutex<Vec<c_char>> = Mutex::new(Vec::new());
    extern "C" fn note(letter: c_char) {
        NOTES.lock().unwrap().push(letter);
    }
    let source = "#include <stdlib.h>
        void note(char);
        static int calls;
        static void leave(void) { note('x'); }
        __attribute__((constructor)) static void enter(void) { note('c'); atexit(leave); }
        int next(void) { return ++calls; }";
    let path = object(&Scratch::new(), "counter.o", source, &[]);
    let options = Options::new().import("note", note as *const c_void);
    options.dry_run(&path).unwrap();
    assert!(NOTES.lock().unwrap().is_empty());
    let other_path = path.with_file_name("./counter.o");
    let bytes = Source::bytes("in memory", std::fs::read(&path).unwrap());
    // SAFETY: the fixture only counts.
    let [first, second, copy] = [(&path).into(), (&other_path).into(), bytes]
        .map(|source: Source<'_>| unsafe { options.open(source) }.unwrap());
    assert_eq!(
        [&first, &second, &copy].map(|it| call(it, "next")),
        [1, 2, 1]
    );
    let location = sograft::locate(first.address("next").unwrap().as_ptr()).unwrap();
    assert!(location.symbol().is_some());
    drop((location, second));
    assert_eq!(first.unload().unwrap(), []);
    assert_eq!(copy.unload().unwrap(), []);
    assert_eq!(*NOTES.lock().unwrap(), b"ccxx".map(|it| it as c_char));
}

#[test]
fn it_binds_to_global_libraries_by_default_and_stated_versions() {
    in_fresh_process(|| {
        let scratch = Scratch::new();
        scratch.write("versions", "OLD {}; NEW {};");
        let provider = r#"__thread int shared = 9;
            int old(void) { return 1; } __asm__(".symver old, answer@OLD");
            int new(void) { return 2; } __asm__(".symver new, answer@@NEW");"#;
        let provider = scratch.c("libanswer.so", provider, &["-Wl,--version-script=versions"]);
        let user = r#"extern __thread int shared;
            int answer(void), earlier(void); __asm__(".symver earlier, answer@OLD");
            int all(void) { return 100 * shared + 10 * answer() + earlier(); }"#;
        let user = object(&scratch, "user.o", user, &[]);
        let error = Options::new().dry_run(&user).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::MissingSymbols, "{error}");
        // SAFETY: the fixtures only return numbers.
        let open = |path| unsafe { Options::new().global(true).open(path) }.unwrap();
        let _provider = open(&provider);
        assert_eq!(call(&open(&user), "all"), 921);
    });
}

#[test]
fn more_sections_than_the_header_can_count() {
    let mut source = String::new();
    for index in 0..66_000 {
        source +=
            &format!(".section .data.{index},\"aw\"\n.globl v{index}\nv{index}: .long {index}\n");
    }
    let scratch = Scratch::new();
    let path = scratch.program("many.o", scratch.write("many.s", source), &["-c"]);
    // SAFETY: it has no code.
    let library = unsafe { Library::open(path) }.unwrap();
    for index in [0, 65_279, 65_999] {
        let address = library.address(format!("v{index}")).unwrap();
        // SAFETY: each symbol is such a number.
        assert_eq!(unsafe { address.cast::<u32>().read_unaligned() }, index);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn functions_may_be_cloned_for_each_cpu() {
    let source =
        r#"__attribute__((target_clones("avx2", "default"))) int pick(void) { return 4; }"#;
    let path = object(&Scratch::new(), "clones.o", source, &[]);
    // SAFETY: the fixture only returns a number.
    assert_eq!(call(&unsafe { Library::open(path) }.unwrap(), "pick"), 4);
}

#[test]
fn loaded_code_is_refused_one_as_glibc_would() {
    let scratch = Scratch::new();
    let other = object(&scratch, "other.o", "int other;", &[]);
    let source = format!(
        r#"#include "check.h"
        int refused(void) {{ return !dlopen({other:?}, RTLD_NOW) && strstr(dlerror(), "only ET_DYN"); }}"#
    );
    // SAFETY: the fixture opens a file that has no code.
    let library = unsafe { Library::open(object(&scratch, "opener.o", &source, &[])) }.unwrap();
    assert_eq!(call(&library, "refused"), 1);
}

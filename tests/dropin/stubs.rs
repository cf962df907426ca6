//! `sograft stubs`, in dynamic programs: there the system loader opens the library.

use std::fs;

use goblin::elf::{Elf, program_header::PT_GNU_STACK};

use crate::common::{Finished, Scratch};
use crate::{shell, write_stubs};

const LINKERS: [&str; 4] = ["bfd", "gold", "lld", "mold"];
const CALLS: &str = "integers floats variadic large_result errno chained";

/// Builds `lib/libdemo.so.1` from `source`, and its stubs in `stubs`.
fn demo(source: &str, flags: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    rebuild(&scratch, source, flags);
    write_stubs(scratch.path(), "-L lib libdemo.so.1 -o stubs").success();
    scratch
}

fn rebuild(scratch: &Scratch, source: &str, flags: &[&str]) {
    let flags = [flags, &["-Wl,-soname,libdemo.so.1"]].concat();
    scratch.c("lib/libdemo.so.1", source, &flags);
}

fn link(scratch: &Scratch, source: &str, flags: &str) -> Finished {
    scratch.write("main.c", source);
    let line = format!("cc main.c -Lstubs -ldemo -o main {flags}");
    shell(scratch.path(), &line)
}

fn run_main(scratch: &Scratch) -> Finished {
    shell(scratch.path(), "LD_LIBRARY_PATH=lib ./main")
}

/// Runs each of `calls` as the first call of a new process.
fn check_arguments(compiler: &str, runner: &str, calls: &str) {
    let scratch = Scratch::new();
    let compile = format!("{compiler} -O1 -Wall -Werror $FIXTURES/arguments.c");
    let library = format!("{compile} -DLIBRARY -shared -fPIC -o libarguments.so");
    shell(scratch.path(), &library).success();
    write_stubs(scratch.path(), "./libarguments.so -o stubs").success();
    let program = format!("{compile} stubs/libarguments.a -o main");
    shell(scratch.path(), &program).success();
    for call in calls.split_whitespace() {
        shell(scratch.path(), &format!("{runner} ./main {call}")).success();
    }
}

#[test]
fn a_first_call_keeps_its_arguments_and_errno() {
    let vectors = [
        ("avx", is_x86_feature_detected!("avx")),
        ("avx512f", is_x86_feature_detected!("avx512f")),
    ];
    let present = vectors.map(|(name, is_present)| if is_present { name } else { "" });
    check_arguments("cc", "", &format!("{CALLS} {}", present.join(" ")));
}

#[test]
#[ignore = "needs qemu; run by scripts/test"]
fn a_first_call_keeps_its_arguments_on_a_cpu_without_xsave() {
    check_arguments("cc", "qemu-x86_64 -cpu Nehalem", CALLS);
}

#[test]
#[ignore = "needs the AArch64 compiler and qemu; run by scripts/test"]
fn a_first_call_keeps_its_arguments_on_aarch64() {
    let runner = "qemu-aarch64 -L /usr/aarch64-linux-gnu";
    check_arguments("aarch64-linux-gnu-gcc", runner, CALLS);
}

#[test]
#[ignore = "needs the AArch64 compiler and qemu; run by scripts/test"]
fn aarch64_refuses_vector_conventions_and_reports_a_missing_library() {
    let scratch = Scratch::new();
    let source = "__attribute__((aarch64_vector_pcs)) void special(void) {} void plain(void) {}";
    scratch.write("demo.c", source);
    scratch.write("main.c", "void CALLED(void); int main(void) { CALLED(); }");
    let gcc = |words| shell(scratch.path(), &format!("aarch64-linux-gnu-gcc {words}"));
    gcc("-shared -fPIC demo.c -o libdemo.so -Wl,-soname,libdemo.so").success();
    write_stubs(scratch.path(), "./libdemo.so -o stubs").success();

    let refused = gcc("-DCALLED=special main.c stubs/libdemo.a").exited_with(1);
    let expected = "special has a special calling convention in libdemo.so";
    assert!(refused.stderr.contains(expected), "{}", refused.report());

    gcc("-DCALLED=plain main.c stubs/libdemo.a").success();
    let line = "qemu-aarch64 -L /usr/aarch64-linux-gnu ./a.out";
    let message = shell(scratch.path(), line).exited_with(127).stderr;
    let expected = "cannot call plain: libdemo.so: cannot open shared object file";
    assert!(message.starts_with(expected), "{message}");
}

#[test]
#[ignore = "needs pkg-config, lld and mold; run by scripts/test"]
fn every_linker_takes_the_archive_through_pkg_config() {
    let scratch = Scratch::new();
    let words = "libz.so.1 -o stubs --package zlib --package-version 1.2.3";
    write_stubs(scratch.path(), words).success();
    let source = "unsigned long crc32(unsigned long, const char *, unsigned);
                  int main(void) { return crc32(0, \"hello\", 5) != 907060870; }";
    scratch.write("main.c", source);
    for (linker, package) in LINKERS.iter().zip(["z", "'zlib >= 1.2'"].iter().cycle()) {
        let line = format!(
            "cc -fuse-ld={linker} -Wl,--fatal-warnings main.c -o main \
             $(PKG_CONFIG_PATH=stubs pkg-config --libs {package}); ./main"
        );
        shell(scratch.path(), &line).success();
        let bytes = fs::read(scratch.join("main")).unwrap();
        let elf = Elf::parse(&bytes).unwrap();
        assert_eq!(elf.libraries, ["libc.so.6"], "{linker}");
        let mut headers = elf.program_headers.iter();
        let stack = headers.find(|header| header.p_type == PT_GNU_STACK);
        assert!(!stack.unwrap().is_executable(), "{linker}");
    }
}

#[test]
#[ignore = "needs lld and mold; run by scripts/test"]
fn a_variable_is_an_error_at_link_time_that_explains_itself() {
    let scratch = demo(
        "int counter; __thread int own; int f(void) { return 0; }",
        &[],
    );
    for linker in LINKERS {
        let flags = format!("-fuse-ld={linker} -Wl,--gc-sections");
        for (declaration, name, nature) in [
            ("int", "counter", "variable"),
            ("__thread int", "own", "thread-local variable"),
        ] {
            let source = format!("extern {declaration} {name}; int main() {{ return {name}; }}");
            let refused = link(&scratch, &source, &flags).exited_with(1);
            let expected = format!("{name} is a {nature} of libdemo.so.1, so it has no stub");
            assert!(refused.stderr.contains(&expected), "{}", refused.report());
        }
        link(&scratch, "int f(void); int main() { return f(); }", &flags).success();
    }
}

#[test]
fn a_program_starts_without_the_library_and_can_ask_for_it() {
    let scratch = demo("int answer(void) { return 42; }", &[]);
    let source = r#"
        #include <dlfcn.h>
        #include <stdio.h>
        int answer(void);
        void *sograft_stubs_demo_open(void);
        int main(void) {
            puts(sograft_stubs_demo_open() ? "present" : dlerror());
            fflush(stdout);
            return answer();
        }"#;
    link(&scratch, source, "").success();
    assert_eq!(run_main(&scratch).exited_with(42).stdout, "present\n");

    let without = shell(scratch.path(), "./main").exited_with(127);
    let cause = "libdemo.so.1: cannot open shared object file: No such file or directory\n";
    assert_eq!(without.stdout, cause);
    assert_eq!(without.stderr, format!("cannot call answer: {cause}"));

    rebuild(&scratch, "int other;", &[]);
    let message = run_main(&scratch).exited_with(127).stderr;
    assert!(message.starts_with("cannot call answer: "), "{message}");
    assert!(message.ends_with("undefined symbol: answer\n"), "{message}");
}

#[test]
fn a_call_keeps_the_version_that_it_was_linked_against() {
    let maps = Scratch::named("version-scripts");
    let map = |name, text| format!("-Wl,--version-script={}", maps.write(name, text).display());
    let old = map("old", "V1 { global: answer; local: *; };");
    let scratch = demo("int answer(void) { return 1; }", &[&old]);
    let main = "int answer(void); int main(void) { return answer(); }";
    link(&scratch, main, "").success();

    let newer = r#"
        __attribute__((symver("answer@V1"))) int first(void) { return 1; }
        __attribute__((symver("answer@@V2"))) int second(void) { return 2; }"#;
    let new = map("new", "V1 { global: answer; local: *; }; V2 {} V1;");
    rebuild(&scratch, newer, &[&new]);
    run_main(&scratch).exited_with(1);

    write_stubs(scratch.path(), "lib/libdemo.so.1 -o stubs").success();
    link(&scratch, main, "").success();
    run_main(&scratch).exited_with(2);
}

#[test]
fn threads_make_their_first_calls_together() {
    let library = "#include <unistd.h>
        static long ready;
        __attribute__((constructor)) static void start(void) { usleep(20000); ready = 1; }
        long add_one(long value) { return value + ready; }";
    let scratch = demo(library, &[]);
    let source = "#include <pthread.h>
        void *add_one(void *);
        int main(void) {
            pthread_t threads[8];
            long sum = 0;
            for (long i = 0; i < 8; i++) pthread_create(&threads[i], 0, add_one, (void *)i);
            for (long i = 0; i < 8; i++) {
                void *result;
                pthread_join(threads[i], &result);
                sum += (long)result;
            }
            return sum;
        }";
    link(&scratch, source, "-pthread").success();
    run_main(&scratch).exited_with(36);
}

#[test]
fn a_program_keeps_its_own_definitions_and_exports_no_stub() {
    let library = "int inner(void) { return 40; } int mine(void) { return 0; }
        __attribute__((constructor)) static void start(void) { inner(); }";
    let scratch = demo(library, &[]);
    let source = "int inner(void); int mine(void) { return 2; }
        int main(void) { return inner() + mine(); }";
    link(&scratch, source, "-rdynamic").success();
    run_main(&scratch).exited_with(42);
    let symbols = shell(scratch.path(), "nm -D main").success().stdout;
    assert!(symbols.contains("mine") && !symbols.contains("inner"));
}

#[test]
fn an_unsuitable_library_is_refused_and_nothing_is_written() {
    let scratch = Scratch::new();
    scratch.write(
        "text.so",
        "This is text, and long enough to hold the header of an ELF file.",
    );
    scratch.program("program", scratch.write("main.c", "int main() {}"), &[]);
    scratch.c(
        "heap.so",
        "void *malloc(unsigned long n) { return 0; }",
        &[],
    );
    scratch.c("odd.so", "int f;", &["-Wl,-soname,lib$(x)\x1b.so"]);
    let long = format!("-Wl,-soname,{}", "x".repeat(4096));
    scratch.c("long.so", "int f;", &[&long]);
    for (library, cause) in [
        ("./long.so", "its SONAME exceeds the limit of 4095 bytes"),
        ("libabsent.so.1", "not found"),
        ("./absent.so", "No such file"),
        ("./text.so", "magic"),
        ("./program", "it is not a shared library"),
        ("./heap.so", "it defines malloc, which is needed to open it"),
        (
            "./odd.so",
            "its name is lib$(x)\\u{1b}.so; it may have only",
        ),
    ] {
        let words = format!("{library} -o stubs");
        let message = write_stubs(scratch.path(), &words).exited_with(1).stderr;
        let headline = format!("cannot make stubs for {library}: ");
        assert!(message.starts_with(&headline), "{message}");
        assert!(message.contains(cause), "{message}");
    }
    write_stubs(scratch.path(), "libz.so.1 -o stubs --package ../z").exited_with(2);
    assert!(!scratch.path().join("stubs").exists());
}

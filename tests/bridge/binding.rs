//! Which imports a static host binds or refuses, and what it tells unwinders and debuggers.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::{Finished, Host, Scratch, repository, run};
use crate::{behaves_as_on_glibc, same_output, source};

on_static_hosts!(
    old_versions_keep_their_abi,
    an_import_without_a_version_reaches_a_withdrawn_name,
    vectorised_math_loads_the_systems_libmvec,
    glibcs_lesser_libraries_may_be_needed,
    every_name_that_debian_needs_is_bound,
    every_alias_in_the_table_is_bound,
    character_sets_are_converted_as_by_glibc,
    a_newer_glibc_is_refused_with_the_symbols_named,
    an_old_abi_with_no_adapter_is_refused,
    exit_runs_handlers_in_glibcs_order,
    the_host_has_no_interpreter,
    exceptions_cross_the_host_both_ways,
    a_library_without_an_eh_frame_terminator_unwinds,
    gdb_stops_in_a_loaded_library,
);

/// Succeeds only if the bridge serves every import.
fn load(host: Host, library: &Path) -> Finished {
    run(host
        .command()
        .args(["load", "--refuse-libc-stubs"])
        .arg(library))
}

fn old_versions_keep_their_abi(host: Host) {
    behaves_as_on_glibc(host, "old_versions.c");
}

fn an_import_without_a_version_reaches_a_withdrawn_name(host: Host) {
    let text = r#"#include <dlfcn.h>
        #include <stdio.h>
        int pthread_yield(void);
        int main(void) { return printf("%d %d", pthread_yield(), !dlsym(0, "pthread_yield")) < 0; }"#;
    let scratch = Scratch::new();
    let library = scratch.c("main.so", text, &[]);
    assert_eq!(same_output(host, &scratch, &library), "0 1");
}

fn vectorised_math_loads_the_systems_libmvec(host: Host) {
    let text = r#"#include <stdio.h>
        typedef double pair __attribute__((vector_size(16)));
        pair _ZGVbN2v_sin(pair), _ZGVbN2vv_pow(pair, pair);
        int main(void) {
            pair result = _ZGVbN2vv_pow(_ZGVbN2v_sin((pair){1, 2}), (pair){2, 3});
            return printf("%.9f %.9f", result[0], result[1]) < 0;
        }"#;
    let scratch = Scratch::new();
    let library = scratch.c("main.so", text, &["-lmvec"]);
    assert_eq!(
        same_output(host, &scratch, &library),
        "0.708073418 0.751826945"
    );
}

/// A library that imports `names` and does nothing else.
pub fn importer(scratch: &Scratch, names: &[&str], flags: &[&str]) -> PathBuf {
    let words: String = names.iter().map(|name| format!(".quad {name}\n")).collect();
    let text = format!(".section .note.GNU-stack, \"\"\n.data\n{words}");
    scratch.compile("importer.so", scratch.write("importer.s", text), flags)
}

fn glibcs_lesser_libraries_may_be_needed(host: Host) {
    let flags = [
        "-Wl,--no-as-needed",
        "-l:libnsl.so.1",
        "-l:libBrokenLocale.so.1",
        "-l:libanl.so.1",
        "-l:libutil.so.1",
    ];
    load(host, &importer(&Scratch::new(), &["malloc"], &flags)).success();
}

#[test]
#[ignore = "needs a static build; run by scripts/test"]
fn static_glibc_serves_the_glob_that_never_calls_gl_lstat() {
    let text = r#"#define _GNU_SOURCE
        #include <glob.h>
        #include <stdio.h>
        #include <sys/stat.h>
        __asm__(".symver glob, glob@GLIBC_2.2.5");
        int main(void) {
            glob_t found = {.gl_stat = stat};
            return glob("/proc", GLOB_ALTDIRFUNC, NULL, &found)
                || printf("%s %d", found.gl_pathv[0], !found.gl_lstat) < 0;
        }"#;
    let scratch = Scratch::new();
    let library = scratch.c("main.so", text, &[]);
    assert_eq!(
        same_output(Host::StaticGlibc, &scratch, &library),
        "/proc 1"
    );
}

fn every_name_that_debian_needs_is_bound(host: Host) {
    let list = fs::read_to_string(source("missing-from-musl.txt")).unwrap();
    let names: Vec<&str> = list
        .lines()
        .skip(1)
        .flat_map(str::split_whitespace)
        .collect();
    assert_eq!(names.len(), 124);
    load(host, &importer(&Scratch::new(), &names, &["-lm"])).success();
}

fn every_alias_in_the_table_is_bound(host: Host) {
    let libc = if host == Host::StaticMusl {
        "musl"
    } else {
        "glibc"
    };
    let table =
        fs::read_to_string(repository(&format!("bridge/tables/src/x86_64_{libc}.rs"))).unwrap();
    let mut versions = BTreeMap::<String, Vec<&str>>::new();
    for row in table.lines().filter(|row| row.contains(" = ")) {
        let quoted: Vec<&str> = row.split('"').skip(1).step_by(2).collect();
        versions
            .entry(format!("GLIBC_{}", quoted[1]))
            .or_default()
            .push(quoted[0]);
    }
    let names: Vec<&str> = versions.values().flatten().copied().collect();
    assert!(names.len() > 100);
    let lists: Vec<String> = versions.values().map(|names| names.join(" ")).collect();
    let versions: Vec<_> = versions
        .keys()
        .zip(&lists)
        .map(|(a, b)| (&a[..], &b[..]))
        .collect();
    let scratch = Scratch::new();
    let flags = stand_in_libc(&scratch, &versions);
    load(host, &importer(&scratch, &names, &flags)).success();
}

fn character_sets_are_converted_as_by_glibc(host: Host) {
    let text = r#"#include <iconv.h>
        #include <stdio.h>
        int main(void) {
            char *from = "\u0434\u0430", to[8] = "", *end = to;
            size_t left = 4, room = sizeof to;
            iconv_t converter = iconv_open("KOI8-R//TRANSLIT", "UTF-8");
            iconv(converter, &from, &left, &end, &room);
            return printf("%hhx %hhx", to[0], to[1]) < 0 || iconv_close(converter);
        }"#;
    let scratch = Scratch::new();
    assert_eq!(
        same_output(host, &scratch, &scratch.c("main.so", text, &[])),
        "c4 c1"
    );
}

/// Builds a `libc.so.6` to link against, with each list of names at its version.
pub fn stand_in_libc(scratch: &Scratch, versions: &[(&str, &str)]) -> [&'static str; 2] {
    let (mut text, mut script) = (String::new(), String::new());
    for (version, names) in versions {
        text.extend(
            names
                .split(' ')
                .map(|name| format!("void {name}(void) {{}}\n")),
        );
        script += &format!("{version} {{ {}; }};\n", names.replace(' ', ";"));
    }
    scratch.write("versions", script);
    let flags = [
        "-w",
        "-nostdlib",
        "-Wl,-soname,libc.so.6,--version-script,versions",
    ];
    scratch.c("stand-in.so", &text, &flags);
    ["-nostdlib", "stand-in.so"]
}

fn a_newer_glibc_is_refused_with_the_symbols_named(host: Host) {
    let scratch = Scratch::new();
    let flags = stand_in_libc(
        &scratch,
        &[("GLIBC_2.2.5", "malloc"), ("GLIBC_2.99", "puts novel")],
    );
    let library = importer(&scratch, &["malloc", "puts", "novel"], &flags);
    let message = load(host, &library).exited_with(1).stderr;
    for part in ["importer.so", "puts", "novel", "GLIBC_2.99"] {
        assert!(message.contains(part), "{message}");
    }
    assert!(!message.contains("malloc"), "{message}");
}

fn an_old_abi_with_no_adapter_is_refused(host: Host) {
    let scratch = Scratch::new();
    let flags = stand_in_libc(&scratch, &[("GLIBC_2.2.5", "timer_create")]);
    let library = importer(&scratch, &["timer_create"], &flags);
    let message = load(host, &library).exited_with(1).stderr;
    assert!(message.contains("timer_create"), "{message}");
}

#[test]
#[ignore = "needs the musl target; run by scripts/test"]
fn static_musl_names_a_function_that_it_lacks() {
    let library = importer(&Scratch::new(), &["malloc", "sprofil"], &[]);
    let message = load(Host::StaticMusl, &library).exited_with(1).stderr;
    assert!(message.contains("sprofil"), "{message}");
}

#[test]
#[ignore = "needs the musl target and musl-gcc; run by scripts/test"]
fn static_musl_gives_a_musl_built_plugin_musls_abi() {
    let scratch = Scratch::new();
    let for_glibc = r#"#include <regex.h>
        int match_end(void) {
            regex_t regex;
            regmatch_t found;
            return regcomp(&regex, "b*c", 0) || regexec(&regex, "abc", 1, &found, 0) ? -1 : found.rm_eo;
        }"#;
    scratch.c("glibc.so", for_glibc, &[]);
    let library = scratch.join("main.so");
    let mut compiler = Command::new("musl-gcc");
    compiler.args(["-fPIC", "-shared", "-o"]).arg(&library);
    run(compiler.arg(source("musl_plugin.c"))).success();
    let finished = run(&mut Host::StaticMusl.run_command(&library)).success();
    assert_eq!(finished.stdout, "farewell\n");
}

fn exit_runs_handlers_in_glibcs_order(host: Host) {
    let text = r#"#include <stdio.h>
        #include <stdlib.h>
        extern void *__dso_handle;
        int __cxa_thread_atexit_impl(int (*)(const char *), const char *, void *);
        __attribute__((destructor)) static void destructor(void) { puts("destructor"); }
        static void first(void) { puts("first"); }
        static void second(void) { puts("second"); }
        int main(void) {
            __cxa_thread_atexit_impl(puts, "thread", &__dso_handle);
            return HANDLERS && (atexit(first) || atexit(second));
        }"#;
    for (handlers, middle) in [(0, ""), (1, "second\nfirst\n")] {
        let scratch = Scratch::named(&format!("exit-{host:?}-{handlers}"));
        let library = scratch.c("main.so", text, &[&format!("-DHANDLERS={handlers}")]);
        assert_eq!(
            same_output(host, &scratch, &library),
            format!("thread\n{middle}destructor\n")
        );
    }
}

fn the_host_has_no_interpreter(host: Host) {
    let bytes = fs::read(host.path()).unwrap();
    let elf = goblin::elf::Elf::parse(&bytes).unwrap();
    assert_eq!((elf.interpreter, elf.libraries), (None, vec![]));
}

fn exceptions_cross_the_host_both_ways(host: Host) {
    let scratch = Scratch::new();
    let program = host.link(&source("host.rs"), &scratch);
    // The shared runtime, then a libgcc of the library's own, then a C++ library of its own too.
    // That one has unique symbols, which would keep it loaded if they were exported.
    let private = [
        "-static-libgcc",
        "-static-libstdc++",
        "-Wl,--exclude-libs,ALL",
    ];
    for flags in [&[], &private[..1], &private] {
        let library = scratch.compile("thrower.so", source("thrower.cc"), flags);
        let finished = run(Command::new(&program).arg(library)).success();
        assert_eq!(finished.stdout, "unwound both ways\n");
    }
}

fn a_library_without_an_eh_frame_terminator_unwinds(host: Host) {
    // The terminator comes from crtend.o. Without it, the table of handlers follows at once.
    let text = r#"#include <cstdio>
        [[gnu::noinline]] static void fail(int code) { throw code; }
        extern "C" int main(int count, char **) {
            try { fail(count); } catch (int code) { std::printf("caught %d", code); }
            return 0;
        }"#;
    let scratch = Scratch::new();
    let library = scratch.cxx("main.so", text, &["-nostartfiles"]);
    let bytes = fs::read(&library).unwrap();
    let elf = goblin::elf::Elf::parse(&bytes).unwrap();
    let mut sections = elf.section_headers.iter();
    let frames = sections
        .find(|it| &elf.shdr_strtab[it.sh_name] == ".eh_frame")
        .unwrap();
    assert_ne!(bytes[frames.file_range().unwrap().end..][..4], [0; 4]);
    assert_eq!(same_output(host, &scratch, &library), "caught 1");
}

fn gdb_stops_in_a_loaded_library(host: Host) {
    let text =
        "int loaded_work(int n) { return n - 7; }\nint main(void) { return loaded_work(7); }";
    let library = Scratch::new().c("main.so", text, &["-g", "-O0"]);
    let mut gdb = Command::new("gdb");
    for command in [
        "set breakpoint pending on",
        "break loaded_work",
        "run",
        "backtrace 2",
    ] {
        gdb.args(["-ex", command]);
    }
    gdb.args(["-nx", "-batch", "--args"])
        .arg(host.path())
        .arg("run")
        .arg(library);
    let finished = run(&mut gdb);
    assert!(
        finished.stdout.contains("#0  loaded_work (n=7)"),
        "{}",
        finished.report()
    );
    assert!(
        finished.stdout.contains(" in main ()"),
        "{}",
        finished.report()
    );
}

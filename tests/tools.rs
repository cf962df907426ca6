//! Real debuggers, sanitizers and profilers, looking at loaded code.
#![cfg(target_arch = "x86_64")]

mod common;
mod embed;

use std::ffi::{CStr, c_int, c_void};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use common::stage::{Exports, Load, load, staged};
use common::{Finished, Host, Scratch, c_compiler, fixture, repository, run};
use sograft::{ErrorKind, Options, Source};

const DEBUG: [&str; 2] = ["-g", "-O0"];

/// A scratch directory with `plugin.so`, and the `main.so` that calls it.
fn with_plugin(flags: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.compile(
        "plugin.so",
        fixture("tools/plugin.c"),
        &[&DEBUG, flags].concat(),
    );
    scratch.compile("main.so", fixture("tools/main.c"), &[]);
    let source = "extern int defined_by_main; int *user = &defined_by_main;";
    scratch.c("needs_main.so", source, &[]);
    scratch
}

/// `plugin.c:N` for the line with this comment.
fn line_of(comment: &str) -> String {
    let source = fs::read_to_string(fixture("tools/plugin.c")).unwrap();
    let index = source.lines().position(|line| line.contains(comment));
    format!("plugin.c:{}", index.unwrap() + 1)
}

#[track_caller]
fn assert_shows(finished: &Finished, texts: &[&str]) {
    for text in texts {
        let is_shown = finished.stdout.contains(text) || finished.stderr.contains(text);
        assert!(is_shown, "no {text:?}: {}", finished.report());
    }
}

/// `fixtures/tools/host.rs`, linked as `host` is.
fn program(host: Host) -> &'static Path {
    static PATHS: [OnceLock<PathBuf>; 4] = [const { OnceLock::new() }; 4];
    PATHS[host as usize].get_or_init(|| match host {
        Host::Dynamic => embed::library().with_file_name("host"),
        _ => host.link(
            &fixture("tools/host.rs"),
            &Scratch::named(&format!("{host:?}")),
        ),
    })
}

/// Runs `tool` in the scratch directory, with the program's command line after its own words.
/// Libraries from bytes get a file.
fn under(tool: &[&str], host: Host, scratch: &Scratch, how: &str, function: &str) -> Finished {
    let mut command = Command::new("env");
    command.args(tool).arg(program(host));
    command.args([how, "./plugin.so", function]);
    if how == "bytes" {
        command.env("SOGRAFT_DEBUG_DIR", "saved");
    }
    run(command.current_dir(scratch.path()))
}

const GDB: [&str; 5] = ["gdb", "-batch", "-nx", "-iex", "set debuginfod enabled off"];

fn a_panic_in_the_host_shows_the_plugins_frames(host: Host) {
    let scratch = with_plugin(&[]);
    for how in ["file", "bytes"] {
        let finished = under(&["RUST_BACKTRACE=1"], host, &scratch, how, "call_back");
        let line = line_of("the callback's line");
        assert_shows(&finished.exited_with(101), &["hidden_caller", &line]);
    }
}

fn gdb_names_functions_from_bytes_live_and_in_a_core_file(host: Host) {
    let scratch = with_plugin(&[]);
    let (frame, line) = ("#0  hidden_crash ()", line_of("the crash's line"));
    for how in ["file", "bytes"] {
        let steps = ["-ex", "run", "-ex", "bt 2", "-ex", "gcore core", "--args"];
        let live = under(&[&GDB[..], &steps].concat(), host, &scratch, how, "crash");
        assert_shows(&live, &[frame, &line]);

        let mut gdb = Command::new("env");
        gdb.args(GDB)
            .args(["-ex", "bt 2", "-ex", "info sharedlibrary"]);
        let dead = run(gdb
            .arg(program(host))
            .arg("core")
            .current_dir(scratch.path()));
        let library = if how == "file" {
            "plugin.so\n"
        } else {
            "from-bytes.so\n"
        };
        assert_shows(&dead, &[frame, &line, "in crash ()", library]);
    }
    fs::remove_file(scratch.join("core")).unwrap();
}

fn perf_names_functions_from_bytes(host: Host) {
    let scratch = with_plugin(&[]);
    let record = [
        "perf",
        "record",
        "--no-buildid",
        "--no-bpf-event",
        "-e",
        "cpu-clock:u",
    ];
    under(&record, host, &scratch, "bytes", "spin").success();
    let mut report = Command::new("perf");
    report.args(["report", "--stdio", "--dsos", "from-bytes.so"]);
    let finished = run(report.current_dir(scratch.path())).success();
    assert_shows(&finished, &["hidden_spinner"]);
}

/// Defines a test for each host that is sograft.
macro_rules! on_each_sograft {
    ($($test:ident),*) => {
        on_each_sograft!(@host dynamic Dynamic $($test)*);
        on_each_sograft!(@host static_glibc StaticGlibc $($test)*);
        on_each_sograft!(@host static_musl StaticMusl $($test)*);
    };
    (@host $module:ident $host:ident $($test:ident)*) => {
        mod $module {
            $(#[test]
            #[ignore = "needs gdb, perf and builds of a program; run by scripts/test"]
            fn $test() {
                super::$test(super::Host::$host);
            })*
        }
    };
}

on_each_sograft!(
    a_panic_in_the_host_shows_the_plugins_frames,
    gdb_names_functions_from_bytes_live_and_in_a_core_file,
    perf_names_functions_from_bytes
);

/// Runs a function of the plugin with a sanitizer's library preloaded, on both loaders.
fn sanitized(library: &str, scratch: &Scratch, function: &str) -> [Finished; 2] {
    let path = run(c_compiler().arg(format!("-print-file-name={library}"))).success();
    [Host::System, Host::Dynamic].map(|host| {
        let mut command = host.run_command(&scratch.join("main.so"));
        run(command.arg(function).env("LD_PRELOAD", path.stdout.trim()))
    })
}

#[test]
#[ignore = "needs liblsan and --features cli; run by scripts/test"]
fn leak_sanitizer_reports_the_lost_block_and_no_other() {
    for finished in sanitized("liblsan.so", &with_plugin(&[]), "keep_two_and_lose_one") {
        let summary = "3333 byte(s) leaked in 1 allocation(s)";
        assert_shows(&finished, &[summary, "in hidden_allocator"]);
    }
}

#[test]
#[ignore = "needs libasan and --features cli; run by scripts/test"]
fn address_sanitizer_names_the_plugins_frames() {
    let scratch = with_plugin(&["-fsanitize=address"]);
    for finished in sanitized("libasan.so", &scratch, "overflow") {
        let line = line_of("the overflow's line");
        assert_shows(
            &finished,
            &["heap-buffer-overflow", "in hidden_overflow", &line],
        );
    }
}

#[test]
#[ignore = "needs heaptrack and --features cli; run by scripts/test"]
fn heaptrack_attributes_a_block_to_the_plugin() {
    let scratch = with_plugin(&[]);
    let mut heaptrack = Command::new("heaptrack");
    heaptrack.args(["-o", "profile"]).arg(Host::Dynamic.path());
    heaptrack.args(["run", "./main.so", "allocate"]);
    run(heaptrack.current_dir(scratch.path())).success();
    // The suffix says which compressor is installed.
    let mut print = Command::new("sh");
    print.args(["-c", "heaptrack_print -a0 -T0 -p1 -n1 profile.*"]);
    let finished = run(print.current_dir(scratch.path())).success();
    assert_shows(&finished, &["1.23M peak", "hidden_allocator", "allocate\n"]);
}

#[test]
#[ignore = "needs memray and a build of a plugin; run by scripts/test"]
fn memray_attributes_a_block_to_the_plugin() {
    let scratch = with_plugin(&[]);
    scratch.compile("closer.so", fixture("tools/closer.c"), &[]);
    let installed = run(&mut Command::new(repository("scripts/install-memray"))).success();
    let mut python = Command::new("/usr/bin/python3");
    python
        .arg(fixture("tools/profiled.py"))
        .arg(embed::library());
    python.env("PYTHONPATH", installed.stdout.trim());
    let finished = run(python
        .env_remove("DEBUGINFOD_URLS")
        .current_dir(scratch.path()))
    .success();
    assert_shows(
        &finished,
        &["frames: hidden_allocator allocate", "closed: 0"],
    );
}

#[test]
#[ignore = "needs --features cli; run by scripts/test"]
fn preloaded_wrappers_of_dlopen_and_dlsym_are_called() {
    let scratch = Scratch::new();
    let source = "int value(void) { return 7; } int other(void) { return 8; }";
    scratch.c("value.so", source, &[]);
    let main = scratch.compile("overlaid.so", fixture("tools/overlaid.c"), &[]);
    let overlay = |name, flags| scratch.compile(name, fixture("tools/overlay.c"), flags);
    let (plain, hidden) = (
        overlay("plain.so", &[]),
        overlay("hidden.so", &["-DON_HEAP"]),
    );
    for host in [Host::System, Host::Dynamic] {
        run(host.run_command(&main).env("LD_PRELOAD", &plain)).success();
    }
    let mut command = Host::Dynamic.run_command(&main);
    run(command.arg("on-heap").env("LD_PRELOAD", hidden)).success();
}

#[test]
fn other_modules_of_the_host_see_our_libraries_only_when_asked() {
    const LISTER: &str = "#define _GNU_SOURCE
        #include <link.h>
        #include <string.h>
        static int is_ours(struct dl_phdr_info *it, size_t size, void *data) {
            return strstr(it->dlpi_name, \"first.so\") ? 1 + !!it->dlpi_tls_modid : 0;
        }
        int sees(void) { return dl_iterate_phdr(is_ours, 0); }";
    staged(
        |stage| {
            stage.c("lister.so", LISTER, &[]);
            stage.c("first.so", "__thread int local;", &[]);
            stage.value("second.so", 2, &[]);
        },
        || {
            let lister = common::stage::Loader::System.open("./lister.so");
            let _first = load("./first.so");
            assert_eq!(lister.call("sees"), 0);
            let _second = Options::new().show_to_host(true).load("./second.so");
            // It gets no TLS id, which ld.so would not know.
            assert_eq!(lister.call("sees"), 1);
        },
    );
}

/// The paths that this program's own `dl_iterate_phdr` gives.
fn listed_paths() -> Vec<String> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the record has a path, and the data is the vector below.
        unsafe {
            let path = CStr::from_ptr((*info).dlpi_name).to_string_lossy();
            (*all.cast::<Vec<String>>()).push(path.into_owned());
        }
        0
    }
    let mut all = Vec::new();
    // SAFETY: `add` takes that data.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut all).cast()) };
    all
}

#[test]
fn a_library_from_bytes_is_saved_once_inside_the_directory() {
    staged(
        |stage| _ = stage.value("value.so", 7, &[]),
        || {
            let bytes = fs::read("value.so").unwrap();
            let source = || Source::bytes("../name.so", &bytes[..]);
            let options = Options::new().debug_dir("saved");
            let libraries = [options.load(source()), options.load(source())];
            assert_ne!(libraries[0].at("value"), libraries[1].at("value"));
            let saved = listed_paths().pop().unwrap();
            assert_eq!(libraries[0].path().to_str().unwrap(), saved);
            assert!(
                saved.contains("/saved/") && saved.ends_with("/name.so"),
                "{saved}"
            );
            assert_eq!(fs::read(saved).unwrap(), bytes);
            assert_eq!(fs::read_dir("saved").unwrap().count(), 1);

            let error = Options::new().debug_dir("value.so").refusal(source());
            assert_eq!(error.kind(), ErrorKind::System);
            assert!(
                error.to_string().contains("for debuggers in value.so"),
                "{error}"
            );
        },
    );
}

//! The table of system calls in `docs/control.md` is what `strace` sees.
#![cfg(target_arch = "x86_64")]

mod common;

use std::alloc::{GlobalAlloc, Layout};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use common::stage::{Exports, Load, Stage, load, staged};
use sograft::{Namespace, Options, Source};

/// A heap that makes no system calls of its own.
struct Bump;

const SIZE: usize = 256 << 20;
static mut HEAP: [u8; SIZE] = [0; SIZE];
static USED: AtomicUsize = AtomicUsize::new(0);

// SAFETY: no byte is handed out twice.
unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = layout.size() + layout.align();
        let start = USED.fetch_add(size, Relaxed);
        if start + size > SIZE {
            return std::ptr::null_mut();
        }
        let block = (&raw mut HEAP).cast::<u8>().wrapping_add(start);
        block.map_addr(|address| address.next_multiple_of(layout.align()))
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static ALLOCATOR: Bump = Bump;

/// Brackets `work` with writes to no file, which show in the trace.
fn traced<T>(operation: &str, work: impl FnOnce() -> T) -> T {
    // SAFETY: the text is readable.
    let mark = |text: &str| unsafe { libc::write(-1, text.as_ptr().cast(), text.len()) };
    mark(operation);
    let result = work();
    mark("");
    result
}

fn build(stage: &mut Stage) {
    let source = "
        #include <dlfcn.h>
        __thread int local = 1;
        __attribute__((tls_model(\"initial-exec\"))) __thread int fixed = 1;
        int *const table[1 << 14] = {[0 ... (1 << 14) - 1] = (int *)table};
        int data[1 << 14] = {1};
        int plain(void) { return dlsym(0, \"malloc\") ? fixed + local : 0; }";
    stage.c("libfixed.so", source, &[]);
    stage.c(
        "libdynamic.so",
        "__thread int local = 1; int touch(void) { return local; }",
        &[],
    );
    stage.c(
        "liblazy.so",
        "int atoi(const char *); int first(void) { return atoi(\"1\"); }",
        &["-Wl,-z,lazy", "-fno-builtin"],
    );
    stage.prepare(|command| {
        let mut strace = Command::new("strace");
        strace.args(["-ff", "-s", "100", "-o", "trace"]);
        strace.arg(command.get_program()).args(command.get_args());
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => strace.env(name, value),
                None => strace.env_remove(name),
            };
        }
        strace.current_dir(command.get_current_dir().unwrap());
        *command = strace;
    });
}

fn operate() {
    let bytes = fs::read("libfixed.so").unwrap();
    let from_bytes = || Source::bytes("plugin", &bytes);
    drop(traced("open from bytes", || load(from_bytes())));
    let file = File::open("libfixed.so").unwrap();
    drop(traced("open from a descriptor", || {
        load(Source::fd("plugin", file))
    }));
    let library = traced("open by path or name", || load("./libfixed.so"));
    let options = Options::new().search_dir(".");
    traced("open by path or name", || options.load("libpcprofile.so"));
    traced("lookup", || {
        (0..50_000).for_each(|_| _ = library.at("plain"))
    });
    traced("`locate`, `Namespace::new`", || {
        (
            sograft::locate(library.at("plain") as _).is_some(),
            Namespace::new(),
        )
    });
    traced("close", || drop(library));
    traced("dry run of bytes", || {
        Options::new().dry_run(from_bytes()).unwrap()
    });
    let library = load("./libdynamic.so");
    traced("a thread's first use of a library's TLS", || {
        library.call("touch")
    });
    traced("close", || drop(library));
    let library = Options::new().lazy(true).load("./liblazy.so");
    traced("lazy binding", || library.call("first"));
}

/// Each read makes the trace longer, so there is no end to read up to.
fn read_so_far(path: &Path) -> String {
    let file = File::open(path).unwrap();
    let length = file.metadata().unwrap().len();
    io::read_to_string(file.take(length)).unwrap()
}

/// The calls between each pair of marks, from the one trace that has any.
fn measured() -> BTreeMap<String, BTreeSet<String>> {
    let is_trace = |path: &PathBuf| path.file_stem().is_some_and(|stem| stem == "trace");
    let paths = fs::read_dir(".")
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let trace: String = paths
        .filter(is_trace)
        .map(|path| read_so_far(&path))
        .collect();
    let mut calls = BTreeMap::<_, BTreeSet<_>>::new();
    for part in trace.split("write(-1, \"").skip(1) {
        let (operation, rest) = part.split_once('"').unwrap();
        if !operation.is_empty() {
            // In a debug build, `std` checks with `fcntl` that a descriptor is open before closing
            // it.
            let lines = rest
                .lines()
                .skip(1)
                .filter(|line| !line.contains("F_GETFD"));
            let names = lines.map(|line| line.split_once('(').unwrap().0.to_owned());
            calls.entry(operation.to_owned()).or_default().extend(names);
        }
    }
    calls
}

fn documented() -> BTreeMap<String, BTreeSet<String>> {
    let page = fs::read_to_string(common::repository("docs/control.md")).unwrap();
    let table = page.split_once("| Operation | System calls |\n").unwrap().1;
    let rows = table
        .lines()
        .skip(1)
        .map_while(|row| row.strip_prefix("| ")?.split_once(" | "));
    let names = |cell: &str| {
        cell.split('`')
            .skip(1)
            .step_by(2)
            .map(String::from)
            .collect()
    };
    rows.map(|(operation, calls)| (operation.to_owned(), names(calls)))
        .collect()
}

#[test]
#[ignore = "needs strace; run by scripts/test"]
fn each_operation_makes_the_system_calls_that_the_manual_lists() {
    staged(build, || {
        operate();
        assert_eq!(measured(), documented());
    });
}

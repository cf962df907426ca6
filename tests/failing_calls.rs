//! Each system call of an open fails in turn. Nothing leaks, and the next open works.
//!
//! The opening thread puts itself under a seccomp filter that asks a second thread about every
//! call. An emulator has no seccomp.
#![cfg(target_arch = "x86_64")]

mod common;

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, Ordering::SeqCst};
use std::{env, fs, io, mem, thread};

use common::usage::{Counting, HEAP_BYTES, mapping_sizes};
use common::{Scratch, fixture, in_fresh_process_with};
use sograft::{Library, Options, Source};

/// The kernel carries these out whatever they return, or they have no way to fail.
const CANNOT_FAIL: [i64; 6] = [
    libc::SYS_close,
    libc::SYS_munmap,
    libc::SYS_rt_sigprocmask,
    libc::SYS_futex,
    libc::SYS_getpid,
    libc::SYS_gettid,
];

/// The position of the call to fail, counted from 1 and only while `IS_COUNTING`.
static COUNTDOWN: AtomicI64 = AtomicI64::new(0);
static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static FAILED_CALL: AtomicI32 = AtomicI32::new(-1);

thread_local!(static IS_OPENER: Cell<bool> = const { Cell::new(false) });

/// Spares the calls that `malloc` makes, whose failure aborts any Rust program.
struct Sparing;

#[global_allocator]
static ALLOCATOR: Sparing = Sparing;

fn spared<T>(work: impl FnOnce() -> T) -> T {
    if !IS_OPENER.get() {
        return work();
    }
    let was_counting = IS_COUNTING.swap(false, SeqCst);
    let result = work();
    IS_COUNTING.store(was_counting, SeqCst);
    result
}

// SAFETY: it passes every request on.
unsafe impl GlobalAlloc for Sparing {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        spared(|| unsafe { Counting.alloc(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        spared(|| unsafe { Counting.dealloc(block, layout) })
    }
}

/// From now on, each call of this thread waits for [`answer_calls`].
fn submit_calls() {
    static LISTENER: AtomicI32 = AtomicI32::new(-1);
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    // Started first, so that it is free of the filter. It spins because waking it takes a call.
    thread::spawn(|| {
        HAS_STARTED.store(true, SeqCst);
        while LISTENER.load(SeqCst) == -1 {
            thread::yield_now();
        }
        answer_calls(LISTENER.load(SeqCst));
    });
    // A thread allocates as it starts. If it then slept on `malloc`'s lock, the call that wakes it
    // would be waiting for its answer.
    while !HAS_STARTED.load(SeqCst) {
        thread::yield_now();
    }
    let mut ask = libc::sock_filter {
        code: (libc::BPF_RET | libc::BPF_K) as u16,
        jt: 0,
        jf: 0,
        k: libc::SECCOMP_RET_USER_NOTIF,
    };
    let program = libc::sock_fprog {
        len: 1,
        filter: &mut ask,
    };
    let (mode, flags) = (
        libc::SECCOMP_SET_MODE_FILTER,
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER,
    );
    rustix::thread::set_no_new_privs(true).unwrap();
    // SAFETY: the program outlives the call.
    let listener = unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) };
    assert!(listener >= 0, "seccomp: {}", io::Error::last_os_error());
    LISTENER.store(listener as i32, SeqCst);
}

fn answer_calls(listener: i32) {
    // SAFETY: the records are plain numbers, of the types that the two requests take.
    unsafe {
        let mut call: libc::seccomp_notif = mem::zeroed();
        while libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) == 0 {
            let mut answer: libc::seccomp_notif_resp = mem::zeroed();
            answer.id = call.id;
            if IS_COUNTING.load(SeqCst)
                && !CANNOT_FAIL.contains(&call.data.nr.into())
                && COUNTDOWN.fetch_sub(1, SeqCst) == 1
            {
                FAILED_CALL.store(call.data.nr, SeqCst);
                answer.error = -libc::ENOMEM;
            } else {
                answer.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
            }
            libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer);
            call = mem::zeroed();
        }
    }
}

/// Mapped bytes, descriptors, heap bytes and static TLS bytes.
fn resources() -> [usize; 4] {
    let heap = HEAP_BYTES.get();
    let mapped = mapping_sizes().iter().sum();
    let descriptors = fs::read_dir("/proc/self/fd").unwrap().count();
    [mapped, descriptors, heap, sograft::static_tls().used]
}

/// Proves that the library works, closes it, and gives the highest TLS module in use meanwhile.
fn use_up(library: Library) -> usize {
    // SAFETY: the fixture defines them so.
    let (works, module) = unsafe {
        let works = library.sym::<extern "C" fn() -> i32>("works").unwrap();
        (
            *works,
            *library
                .sym::<extern "C" fn() -> usize>("last_tls_module")
                .unwrap(),
        )
    };
    assert_eq!(works(), 1);
    let module = module();
    assert_eq!(library.unload().unwrap(), []);
    module
}

/// In a child: opens with call number `position` failing, then without. Prints what is left.
fn open_with_failure(position: i64, is_first_open: bool, source: fn(&str) -> Source<'static>) {
    submit_calls();
    IS_OPENER.set(true);
    // What the harness allocated on this thread may differ between processes.
    HEAP_BYTES.set(0);
    let open = |is_counting| {
        let (source, options) = (source("./libdemanding.so"), Options::new().search_dir("."));
        IS_COUNTING.store(is_counting, SeqCst);
        // SAFETY: the fixtures are ours.
        let outcome = unsafe { options.open(source) };
        IS_COUNTING.store(false, SeqCst);
        outcome
    };
    let before = (!is_first_open).then(|| {
        (0..2).for_each(|_| _ = use_up(open(false).unwrap()));
        resources()
    });
    COUNTDOWN.store(position, SeqCst);
    // An open can do without some calls, such as hints.
    let is_refused = open(true).map(use_up).is_err_and(|error| {
        assert!(
            error
                .to_string()
                .starts_with("cannot open ./libdemanding.so: "),
            "{error}"
        );
        true
    });
    if let Some(before) = before {
        assert_eq!(resources(), before);
    }
    let modules = [(); 2].map(|()| use_up(open(false).unwrap()));
    let left = resources();
    println!(
        "\ncall {} refused {is_refused} left {left:?} {modules:?}",
        FAILED_CALL.load(SeqCst)
    );
}

fn build(scratch: &Scratch) {
    // The dependency's alignment makes its mapping take the longer way.
    let flags = ["-DRUNS_CODE", "-Wl,-z,max-page-size=0x10000"];
    scratch.compile("libplugin.so", fixture("damage/plugin.c"), &flags);
    // An absent auxiliary library takes the search through ld.so.cache and the default directories.
    let flags = ["-lplugin", "-lm", "-Wl,-f,libabsent.so"];
    scratch.compile("libdemanding.so", fixture("damage/demanding.c"), &flags);
}

fn fail_each_call(is_first_open: bool, source: fn(&str) -> Source<'static>) {
    const POSITION: &str = "SOGRAFT_TEST_FAILING_CALL";
    let child = |directory: &Path, position: i64| {
        // With more arenas, the second thread's would appear at a moment of its own choosing.
        let finished = in_fresh_process_with(
            |child| {
                _ = child
                    .current_dir(directory)
                    .env(POSITION, position.to_string())
                    .env("MALLOC_ARENA_MAX", "1")
                    .env_remove("LD_LIBRARY_PATH")
            },
            || open_with_failure(position, is_first_open, source),
        )?;
        let line = finished
            .stdout
            .lines()
            .find_map(|line| line.strip_prefix("call "))
            .unwrap();
        let (head, left) = line.split_once(" left ").unwrap();
        let (call, is_refused) = head.split_once(" refused ").unwrap();
        Some((
            call.parse::<i64>().unwrap(),
            is_refused == "true",
            left.to_owned(),
        ))
    };
    if let Ok(position) = env::var(POSITION) {
        child(Path::new("."), position.parse().unwrap());
        return;
    }
    let scratch = Scratch::new();
    build(&scratch);
    let (_, _, clean) = child(scratch.path(), 0).unwrap();
    let mut refused = Vec::new();
    for position in 1.. {
        let (call, is_refused, left) = child(scratch.path(), position).unwrap();
        assert_eq!(left, clean, "call {position}, of number {call}");
        if call == -1 {
            println!(
                "{} calls failed, and {} of them failed the open",
                position - 1,
                refused.len()
            );
            break;
        }
        refused.extend(is_refused.then_some(call));
    }
    assert!(
        VITAL.iter().all(|call| refused.contains(call)),
        "{refused:?}"
    );
}

fn by_path(path: &str) -> Source<'static> {
    Source::from(path)
}

fn from_bytes(path: &str) -> Source<'static> {
    Source::bytes(path, fs::read(path).unwrap())
}

/// An open cannot do without these.
const VITAL: [i64; 4] = [
    libc::SYS_fstat,
    libc::SYS_pread64,
    libc::SYS_mmap,
    libc::SYS_mprotect,
];

#[test]
fn any_call_of_a_first_open_may_fail() {
    fail_each_call(true, by_path);
}

#[test]
fn any_call_of_a_later_open_may_fail() {
    fail_each_call(false, by_path);
}

#[test]
fn any_call_of_an_open_from_bytes_may_fail() {
    fail_each_call(false, from_bytes);
}

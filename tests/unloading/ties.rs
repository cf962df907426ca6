//! A close never takes a library from under a thread, or from libc.

use std::io::{PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::sync::mpsc;
use std::thread;

use crate::common::is_mapped;
use crate::common::stage::{Exports, Stage, events, load, on_both_loaders, staged};
use sograft::Holder;

fn tied(stage: &mut Stage) {
    stage.noisy("tied", "#include <unloading/ties.c>", &["-D_GNU_SOURCE="]);
    stage.value("libvalue.so", 1, &[]);
}

/// A byte that is written to it lets one of the fixtures' threads go.
fn gate() -> PipeWriter {
    let (reader, writer) = std::io::pipe().unwrap();
    // SAFETY: nothing else uses that descriptor.
    assert_eq!(unsafe { libc::dup2(reader.as_raw_fd(), 100) }, 100);
    writer
}

/// Lets the one waiting thread go, and waits until it has ended.
fn let_it_end(gate: &mut PipeWriter) {
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let before = threads();
    gate.write_all(b"x").unwrap();
    while threads() == before {
        thread::yield_now();
    }
}

#[test]
fn library_stays_while_its_thread_runs_and_then_goes_by_itself() {
    staged(tied, || {
        let mut gate = gate();
        for starter in [
            "start_thread",
            "start_thread_that_exits",
            "start_c11_thread",
        ] {
            let library = load("./libtied.so");
            assert_eq!(library.call(starter), 0);
            assert_eq!(library.unload().unwrap(), [Holder::Threads(1)], "{starter}");
            assert_eq!(events(), "+tied");
            let_it_end(&mut gate);
            assert!(events() == "-tied" && !is_mapped("libtied.so"), "{starter}");
        }
    });
}

#[test]
fn thread_that_the_cxx_runtime_starts_holds_the_library_that_asked() {
    let source = r#"#include <thread>
        #include <unistd.h>
        extern "C" int start() {
            std::thread([] { char byte; return read(100, &byte, 1); }).detach();
            return 0;
        }"#;
    staged(
        |stage| _ = stage.cxx("libplugin.so", source, &["-fno-gnu-unique"]),
        || {
            let (mut gate, _runtime) = (gate(), load("libstdc++.so.6"));
            let library = load("./libplugin.so");
            library.call("start");
            assert_eq!(library.unload().unwrap(), [Holder::Threads(1)]);
            let_it_end(&mut gate);
            assert!(!is_mapped("libplugin.so"));
        },
    );
}

#[test]
fn library_that_clears_up_in_its_destructor_is_unloaded_at_once() {
    let source = r#"#include <pthread.h>
        #include <semaphore.h>
        #include <signal.h>
        #include <stdlib.h>
        static pthread_t worker;
        static sem_t stop;
        static void *work(void *unused) { return sem_wait(&stop), unused; }
        static void handle(int signal) {}
        __attribute__((constructor)) void begin(void) {
            sem_init(&stop, 0, 0), pthread_create(&worker, 0, work, 0);
            signal(SIGUSR1, handle), putenv("TIDY=yes");
        }
        __attribute__((destructor)) void end(void) {
            sem_post(&stop), pthread_join(worker, 0);
            signal(SIGUSR1, SIG_DFL), unsetenv("TIDY");
        }"#;
    on_both_loaders(
        |stage| _ = stage.c("libtidy.so", source, &[]),
        |loader| {
            drop(loader.open("./libtidy.so"));
            assert!(!is_mapped("libtidy.so"));
        },
    );
}

#[test]
fn key_destructor_that_is_due_in_another_thread_holds_its_library() {
    staged(tied, || {
        let library = load("./libtied.so");
        let set_key = library.at("set_key");
        let ((has_set, is_set), (go, may_go)) = (mpsc::channel(), mpsc::channel());
        let user = thread::spawn(move || {
            // SAFETY: that is the function's type.
            has_set
                .send(unsafe { std::mem::transmute::<usize, extern "C" fn() -> i32>(set_key)() })
                .unwrap();
            may_go.recv().unwrap()
        });
        assert_eq!(is_set.recv(), Ok(0));
        assert_eq!(library.unload().unwrap(), [Holder::KeyDestructors(1)]);
        go.send(()).unwrap();
        user.join().unwrap();
        assert_eq!(events(), "+tied ~keytied -tied");
        assert!(!is_mapped("libtied.so"));
    });
}

#[test]
fn keys_are_given_back_and_the_closing_threads_own_value_holds_nothing() {
    staged(tied, || {
        let reload = || {
            for _ in 0..1100 {
                let library = load("./libtied.so");
                assert_eq!(library.call("set_key"), 0);
                assert_eq!(library.unload().unwrap(), []);
            }
        };
        thread::spawn(reload).join().unwrap();
        assert!(!events().contains("~key"));
    });
}

#[test]
fn signal_handler_holds_its_library_until_it_is_replaced() {
    staged(tied, || {
        let library = load("./libtied.so");
        assert_eq!(library.call("handle_signal"), 0);
        assert_eq!(
            library.unload().unwrap(),
            [Holder::SignalHandler(libc::SIGUSR1)]
        );
        // SAFETY: the handler only writes a file, and nothing else uses the signal.
        unsafe {
            libc::raise(libc::SIGUSR1);
            libc::signal(libc::SIGUSR1, libc::SIG_DFL);
        }
        assert_eq!(events(), "+tied -tied signaltied");
        drop(load("./libvalue.so"));
        assert!(!is_mapped("libtied.so"));
    });
}

#[test]
fn pointer_that_libc_keeps_holds_its_library() {
    staged(tied, || {
        for (lender, function) in [
            ("open_and_close_stream", None),
            ("put_variable", Some("putenv")),
            ("lend_buffer", Some("setvbuf")),
            ("open_log", Some("openlog")),
            ("open_stream", Some("fopencookie")),
            ("make_timer", Some("timer_create")),
        ] {
            let library = load("./libtied.so");
            assert_eq!(library.call(lender), 0, "{lender}");
            assert_eq!(
                library.unload().unwrap(),
                Vec::from_iter(function.map(Holder::Libc))
            );
            assert_eq!(is_mapped("libtied.so"), function.is_some());
        }
        assert_eq!(std::env::var("TIED").unwrap(), "yes");
    });
}

//! Where a plugin and its dependencies come from.

use std::alloc::{self, Layout};
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use super::opener;
use crate::common::is_mapped;
use crate::common::stage::{BESIDE, Exports, Load, Stage, load, staged};
use rustix::fs::{MemfdFlags, memfd_create};
use sograft::{Access, ErrorKind, Memory, Options, Source};

/// `libvalue.so` gives 1 beside `libask.so`, which finds it there, and 2 and 3 in directories.
fn values(stage: &mut Stage) {
    stage.value("libvalue.so", 1, &[]);
    stage.value("two/libvalue.so", 2, &[]);
    stage.value("three/libvalue.so", 3, &[]);
    stage.asker("libask.so", &["-lvalue", BESIDE]);
    opener(stage);
}

fn bytes(name: &str, path: &str) -> Source<'static> {
    Source::bytes(name, fs::read(path).unwrap())
}

#[test]
fn each_open_of_bytes_is_a_new_copy_that_outlives_them() {
    staged(values, || {
        let mut buffer = [&[0], &fs::read("libvalue.so").unwrap()[..]].concat();
        // Not even aligned.
        let [first, second] = [(); 2].map(|()| load(Source::bytes("libvalue.so", &buffer[1..])));
        buffer.fill(0);
        assert_ne!(first.at("value"), second.at("value"));
        assert_eq!((first.call("value"), first.path()), (1, c"libvalue.so"));
        assert!(!is_mapped("libvalue.so") && !is_mapped("memfd"));

        assert_eq!(load("libvalue.so").at("value"), first.at("value"));
        assert_eq!(first.unload().unwrap(), []);
        assert_eq!(load("./libask.so").at("value"), second.at("value"));
    });
}

#[test]
fn bytes_have_no_origin_even_if_their_name_is_a_path() {
    staged(values, || {
        let error = Options::new().refusal(bytes("./libask.so", "libask.so"));
        assert_eq!(error.object(), Some(&b"libvalue.so"[..]));
    });
}

#[test]
fn bytes_answer_to_a_name_with_a_slash() {
    staged(values, || {
        let library = load(bytes("plugins/libvalue.so", "two/libvalue.so"));
        let loaded = Options::new().no_load(true);
        assert_eq!(
            loaded.load("plugins/libvalue.so").at("value"),
            library.at("value")
        );
        assert_eq!(
            loaded
                .load(bytes("plugins/libvalue.so", "libvalue.so"))
                .call("value"),
            2
        );
    });
}

#[test]
fn descriptor_may_be_a_memfd_or_a_deleted_file() {
    staged(values, || {
        let mut memory = File::from(memfd_create("plugin", MemfdFlags::CLOEXEC).unwrap());
        memory
            .write_all(&fs::read("two/libvalue.so").unwrap())
            .unwrap();
        let position = memory.stream_position().unwrap();
        let first = load(Source::fd("first", memory.try_clone().unwrap()));
        assert_eq!(memory.stream_position().unwrap(), position);
        assert_eq!(first.call("value"), 2);
        assert_eq!(
            load(Source::fd("again", memory)).at("value"),
            first.at("value")
        );

        let deleted = File::open("three/libvalue.so").unwrap();
        fs::remove_file("three/libvalue.so").unwrap();
        assert_eq!(load(Source::fd("deleted", deleted)).call("value"), 3);
    });
}

#[test]
fn resolver_is_asked_first_for_what_is_not_loaded_and_also_serves_dlopen() {
    staged(values, || {
        let asked = Arc::new(Mutex::new(Vec::new()));
        let log = asked.clone();
        let options = Options::new().resolver(move |name| {
            log.lock()
                .unwrap()
                .push(String::from_utf8(name.to_vec()).unwrap());
            match name {
                b"plugin" => Some(bytes("plugin", "libask.so")),
                b"libvalue.so" => Some(Source::fd("value", File::open("two/libvalue.so").unwrap())),
                b"alias" => Some("three/libvalue.so".into()),
                _ => None,
            }
        });
        let plugin = options.load("plugin");
        assert_eq!(plugin.call("ask"), 2);
        assert_eq!(options.load("plugin").at("ask"), plugin.at("ask"));
        let opener = options.load("./libopener.so");
        assert_eq!(opener.call_text("open_local", "alias"), None);
        assert_eq!(opener.call("last_value"), 3);
        assert_eq!(
            *asked.lock().unwrap(),
            ["plugin", "libvalue.so", "./libopener.so", "alias"]
        );
    });
}

#[test]
fn resolver_that_opens_a_library_or_panics_leaves_the_loader_usable() {
    staged(values, || {
        let reentering = Options::new().resolver(|_| {
            assert_eq!(
                Options::new().refusal("two/libvalue.so").kind(),
                ErrorKind::Reentered
            );
            None
        });
        assert_eq!(reentering.load("./libask.so").call("ask"), 1);

        let panicking = || {
            let resolver = |name: &[u8]| (name == b"libvalue.so").then(|| panic!("on purpose"));
            Options::new().resolver(resolver).load("./libask.so")
        };
        assert!(std::panic::catch_unwind(panicking).is_err());
        assert!(!is_mapped("libask.so"));
        assert_eq!(load("./libask.so").call("ask"), 1);
    });
}

#[test]
fn library_dropped_in_a_callback_is_closed_all_the_same() {
    staged(values, || {
        let old = Mutex::new(Some(load("two/libvalue.so")));
        let options = Options::new().resolver(move |_| {
            *old.lock().unwrap() = None;
            None
        });
        drop(options.load("./libask.so"));
        assert!(!is_mapped("two/libvalue.so"));
    });
}

#[test]
fn options_may_own_a_library_that_closes_with_their_last_user() {
    let build = |stage: &mut Stage| {
        values(stage);
        stage.c("libouter.so", "", &["-lask", BESIDE]);
    };
    staged(build, || {
        // The usual way to keep the provider of an import alive.
        let provider = load("two/libvalue.so");
        let options = Options::new().import("value", provider.at("value") as _);
        let options = options.observer(move |_| _ = &provider);
        let asker = options.load("./libask.so");
        drop(options);
        assert_eq!(asker.call("ask"), 2);
        // This one has other options, and its close is what unloads their last user.
        let outer = load("./libouter.so");
        drop((asker, outer));
        assert!(!is_mapped("libvalue.so"));
    });
}

#[test]
fn search_directories_come_first_in_the_order_given() {
    staged(
        |stage| {
            values(stage);
            stage.env("LD_LIBRARY_PATH", "two");
        },
        || {
            let ask = |options: Options| options.load("./libask.so").call("ask");
            assert_eq!(ask(Options::new()), 2);
            assert_eq!(ask(Options::new().ignore_environment(true)), 1);
            let options = Options::new()
                .search_dir("absent")
                .search_dir("three")
                .search_dir(".");
            assert_eq!(ask(options.clone()), 3);

            let opener = options.load("./libopener.so");
            assert_eq!(opener.call_text("open_local", "libvalue.so"), None);
            assert_eq!(opener.call("last_value"), 3);
        },
    );
}

#[test]
fn only_search_directories_shuts_out_every_other_place() {
    staged(
        |stage| {
            values(stage);
            stage.asker("libsneak.so", &["two/libvalue.so"]);
            stage.c("libmath.so", "", &["-lm"]);
            stage.env("LD_LIBRARY_PATH", "two");
        },
        || {
            let nowhere = Options::new().only_search_dirs(true);
            assert_eq!(nowhere.refusal("./libask.so").kind(), ErrorKind::NotFound);
            assert_eq!(
                nowhere.refusal("libpcprofile.so").kind(),
                ErrorKind::NotFound
            );
            assert!(nowhere.load("./libmath.so").find("cos").is_some());

            let options = nowhere.search_dir("three");
            assert_eq!(options.load("./libask.so").call("ask"), 3);
            assert_eq!(options.refusal("./libsneak.so").kind(), ErrorKind::Denied);
            let opener = options.load("./libopener.so");
            for verb in ["open_local", "open_apart"] {
                for path in [
                    "two/libvalue.so",
                    "three/../libvalue.so",
                    "$ORIGIN/libvalue.so",
                ] {
                    let message = opener.call_text(verb, path).unwrap();
                    assert!(message.contains("outside the directories"), "{message}");
                }
                assert_eq!(opener.call_text(verb, "three/libvalue.so"), None);
            }
        },
    );
}

#[test]
fn replacement_wins_over_a_loaded_library_and_stays_with_its_options() {
    staged(values, || {
        let options = Options::new().replace("libvalue.so", "two/libvalue.so");
        let opener = options.load("./libopener.so");
        assert_eq!(opener.call_text("open_local", "libvalue.so"), None);
        assert_eq!(opener.call("last_value"), 2);
        assert_eq!(load("./libask.so").call("ask"), 1);

        let _loaded = Options::new().search_dir(".").load("libvalue.so");
        assert_eq!(options.load("./libask.so").call("ask"), 2);
    });
}

/// Heap memory that counts its live bytes.
struct Heap(&'static AtomicIsize);

// SAFETY: zeroed blocks come from the global allocator, and `mprotect` sets their access.
unsafe impl Memory for Heap {
    fn allocate(&self, layout: Layout) -> Option<NonNull<u8>> {
        self.0.fetch_add(layout.size() as isize, SeqCst);
        // SAFETY: an image is never empty.
        NonNull::new(unsafe { alloc::alloc_zeroed(layout) })
    }

    unsafe fn protect(&self, start: NonNull<u8>, length: usize, access: Access) -> bool {
        let bits =
            i32::from(access.read) | i32::from(access.write) << 1 | i32::from(access.execute) << 2;
        // SAFETY: the caller's promise.
        unsafe { libc::mprotect(start.as_ptr().cast(), length, bits) == 0 }
    }

    unsafe fn release(&self, start: NonNull<u8>, layout: Layout) {
        self.0.fetch_sub(layout.size() as isize, SeqCst);
        // SAFETY: the caller's promise.
        unsafe { alloc::dealloc(start.as_ptr(), layout) }
    }
}

#[test]
fn supplied_memory_holds_the_images_and_gets_them_back() {
    static LIVE: AtomicIsize = AtomicIsize::new(0);
    staged(values, || {
        let library = Options::new().memory(Heap(&LIVE)).load("./libask.so");
        assert_eq!(library.call("ask"), 1);
        assert!(LIVE.load(SeqCst) > 0 && !is_mapped("libvalue.so"));
        drop(library);
        assert_eq!(LIVE.load(SeqCst), 0);
    });
}

#[test]
fn new_file_that_takes_over_the_inode_of_a_copied_library_is_another_library() {
    static LIVE: AtomicIsize = AtomicIsize::new(0);
    staged(values, || {
        // A mapping would keep the inode in use. Rewriting the file forces what a file system
        // otherwise does only now and then.
        let options = Options::new().memory(Heap(&LIVE));
        let old = options.load("./libvalue.so");
        fs::rename("libvalue.so", "libnew.so").unwrap();
        let mut contents = fs::read("two/libvalue.so").unwrap();
        contents.push(0);
        fs::write("libnew.so", contents).unwrap();
        assert_eq!(
            [old.call("value"), options.load("./libnew.so").call("value")],
            [1, 2]
        );
    });
}

#[test]
fn rebuilt_file_is_loaded_once_the_old_one_is_closed_or_through_a_descriptor() {
    staged(values, || {
        let old = load("./libvalue.so");
        fs::rename("two/libvalue.so", "libvalue.so").unwrap();
        assert_eq!(load("./libvalue.so").call("value"), 1);
        let file = File::open("libvalue.so").unwrap();
        assert_eq!(load(Source::fd("new", file)).call("value"), 2);
        assert_eq!(old.unload().unwrap(), []);
        assert_eq!(load("./libvalue.so").call("value"), 2);
    });
}

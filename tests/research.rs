//! Changing the steps of an open, and the studies in `examples/` that do so.

mod common;

use std::ffi::{c_int, c_void};
use std::fs;
use std::process::Command;
use std::sync::mpsc;

use common::stage::{BESIDE, Exports, Load, Stage, call_at, events, load, staged};
use common::{is_mapped, repository, run_for};
use sograft::research::{Action, Mapped};
use sograft::{ErrorKind, Event, Options};

fn map(options: Options, name: &str) -> Mapped {
    // SAFETY: the library is a fixture.
    unsafe { options.map(name) }.unwrap()
}

extern "C" fn seven() -> c_int {
    7
}

const SEVEN: *const c_void = seven as _;

fn top_and_base(stage: &mut Stage) {
    stage.noisy(
        "base",
        "int value(void) { return 1; }",
        &["-DIFUNC=chosen_one"],
    );
    let top = "int value(void); int (*pointer)(void) = value; int ask(void) { return value(); }
        int ask_pointer(void) { return pointer(); }";
    stage.noisy("top", top, &["-lbase"]);
    stage.asker("libask.so", &["-lbase", BESIDE, "-Wl,-z,lazy"]);
    stage.asker("liborphan.so", &["-Wl,-z,lazy"]);
}

#[test]
fn no_code_runs_until_the_last_step_and_an_earlier_one_can_be_dropped() {
    staged(top_and_base, || {
        let mapped = map(Options::new(), "./libtop.so");
        let modules: Vec<_> = mapped.modules().collect();
        assert!(modules[0].imports().any(|name| name == b"value"));
        assert!(modules[1].exports().any(|export| export.name == b"value"));
        assert_eq!(modules.iter().filter(|module| module.is_new()).count(), 2);
        let (first, _) = modules[0].segments().next().unwrap();
        // SAFETY: the first segment is readable.
        assert_eq!(unsafe { *first.start.cast::<[u8; 4]>() }, *b"\x7fELF");
        drop(mapped.link().unwrap());
        assert!(events().is_empty() && !is_mapped("libtop.so") && !is_mapped("libbase.so"));

        let linked = map(Options::new(), "./libtop.so").link().unwrap();
        assert_eq!(events(), "");
        let library = linked.initialise().unwrap();
        assert_eq!(
            (events().as_str(), library.call("ask")),
            ("?base +base +top", 1)
        );
        assert_eq!(library.unload().unwrap(), []);
    });
}

#[test]
fn steps_keep_what_they_use_and_notice_what_another_open_has_loaded() {
    staged(top_and_base, || {
        let base = Options::new().global(true).load("./libbase.so");
        let linked = map(Options::new(), "./liborphan.so").link().unwrap();
        drop(base);
        let orphan = linked.initialise().unwrap();
        assert_eq!(orphan.call("ask"), 1);
        drop(orphan);
        assert!(!is_mapped("libbase.so"));

        let linked = map(Options::new(), "./libtop.so").link().unwrap();
        let _base = load("./libbase.so");
        assert_eq!(
            linked.initialise().unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
        assert!(!is_mapped("libtop.so"));
    });
}

#[test]
fn library_goes_at_the_chosen_base_or_nowhere() {
    staged(top_and_base, || {
        let base = 0x20_0000_0000_usize as *const c_void;
        let top = Options::new().base(base).load("./libtop.so");
        assert_eq!((top.base(), top.call("ask")), (base, 1));
        for taken_or_odd in [base, base.wrapping_byte_add((1 << 30) + 8)] {
            let error = Options::new().base(taken_or_odd).refusal("./libask.so");
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
        }
        assert!(!is_mapped("libask.so"));
    });
}

#[test]
fn import_hook_sees_the_default_and_replaces_it_eagerly_or_lazily() {
    staged(top_and_base, || {
        let base = load("./libbase.so");
        for (name, default) in [
            ("./libask.so", Some(base.at("value"))),
            ("./liborphan.so", None),
        ] {
            for lazy in [false, true] {
                let (to_hook, seen) = mpsc::channel();
                let to_observer = to_hook.clone();
                let options = Options::new().lazy(lazy).on_import(move |import| {
                    let address = import.address.map(|address| address as usize);
                    (import.symbol == b"value" && import.is_function).then(|| {
                        to_hook.send((address, import.is_lazy)).unwrap();
                        SEVEN
                    })
                });
                let options = options.observer(move |event| {
                    if let Event::Bound {
                        symbol: b"value",
                        address,
                        is_lazy,
                        ..
                    } = *event
                    {
                        to_observer.send((address, is_lazy)).unwrap();
                    }
                });
                let library = options.load(name);
                let early: Vec<_> = seen.try_iter().collect();
                assert_eq!([library.call("ask"), library.call("ask")], [7, 7]);
                assert_eq!(early.is_empty(), lazy);
                let all: Vec<_> = early.into_iter().chain(seen.try_iter()).collect();
                assert_eq!(all, [(default, lazy), (Some(SEVEN as usize), lazy)]);
            }
        }
    });
}

#[test]
fn relocation_hook_sees_every_one_and_handles_an_unknown_type() {
    const UNKNOWN: u32 = 0xfe;
    let build = |stage: &mut Stage| {
        top_and_base(stage);
        let mut bytes = fs::read(stage.join("libtop.so")).unwrap();
        let file = goblin::elf::Elf::parse(&bytes).unwrap();
        let pointer = file
            .dynsyms
            .iter()
            .find(|it| &file.dynstrtab[it.st_name] == "pointer");
        let index = file
            .dynrelas
            .iter()
            .position(|it| it.r_offset == pointer.unwrap().st_value);
        let kind = file.dynamic.unwrap().info.rela + 24 * index.unwrap() + 8;
        bytes[kind..kind + 4].copy_from_slice(&UNKNOWN.to_le_bytes());
        stage.write("libodd.so", bytes);
    };
    staged(build, || {
        let _base = load("./libbase.so");
        assert_eq!(
            Options::new().refusal("./libodd.so").kind(),
            ErrorKind::InvalidFile
        );
        let (sender, offsets) = mpsc::channel();
        let options = Options::new().on_relocation(move |relocation| {
            sender.send(relocation.offset as u64).unwrap();
            match relocation.kind {
                UNKNOWN if !relocation.is_known && relocation.symbol == Some(b"value") => {
                    Action::Write64(relocation.symbol_address.unwrap() as u64)
                }
                _ => Action::Apply,
            }
        });
        assert_eq!(
            options.lazy(true).load("./libodd.so").call("ask_pointer"),
            1
        );
        let bytes = fs::read("libodd.so").unwrap();
        let file = goblin::elf::Elf::parse(&bytes).unwrap();
        let all = file
            .dynrelas
            .iter()
            .chain(&file.pltrelocs)
            .map(|it| it.r_offset);
        assert_eq!(Vec::from_iter(offsets.try_iter()), Vec::from_iter(all));
    });
}

#[test]
fn rebinding_changes_one_librarys_references_and_gives_the_old_target() {
    staged(top_and_base, || {
        let (top, asker) = (
            load("./libtop.so"),
            Options::new().lazy(true).load("./libask.so"),
        );
        for (library, other) in [(&asker, &top), (&top, &asker)] {
            // SAFETY: both functions have one type.
            let previous = unsafe { library.rebind("value", SEVEN) }.unwrap();
            assert_eq!(
                call_at(std::ptr::NonNull::new(previous.cast_mut()).unwrap(), 0),
                1
            );
            assert_eq!([library.call("ask"), other.call("ask")], [7, 1]);
            assert_eq!(top.call("ask_pointer"), top.call("ask"));
            // SAFETY: as above.
            assert_eq!(unsafe { library.rebind("value", previous) }.unwrap(), SEVEN);
        }
        // SAFETY: it changes nothing.
        let error = unsafe { top.rebind("absent", SEVEN) }.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::SymbolNotFound);
    });
}

fn study(name: &str, arguments: &[&str]) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository(""));
    cargo.args(["run", "--quiet", "--all-features", "--example", name, "--"]);
    run_for(cargo.args(arguments), 1200).success().stdout
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs Debian's libraries; run by scripts/test"]
fn study_counts_calls_across_libraries_in_curl() {
    let output = study("count_calls", &["file:///etc/passwd"]);
    assert!(output.contains("status 0\n"), "{output}");
    for pair in ["libcurl.so.4 -> libc.so.6", "libssl.so.3 -> libcrypto.so.3"] {
        assert!(output.contains(pair), "{output}");
    }
}

#[test]
#[ignore = "needs Debian's libraries; run by scripts/test"]
fn study_lists_what_cpython_never_calls() {
    let unused = |program| study("unused_imports", &["libpython3.11.so.1.0", program]);
    let (idle, asking) = (unused("print(6 * 7)"), unused("import os; os.getppid()"));
    assert!(
        idle.starts_with("42\n") && idle.contains("\ngetppid\n"),
        "{idle}"
    );
    assert!(
        !asking.contains("\ngetppid\n") && asking.contains("\nchroot\n"),
        "{asking}"
    );
}

#[test]
#[ignore = "needs Debian's libraries; run by scripts/test"]
fn study_loads_zlib_under_a_thousand_layouts() {
    let output = study("random_layouts", &["1000"]);
    assert!(
        output.starts_with("1000 places: median ") && output.contains("\none place: "),
        "{output}"
    );
}

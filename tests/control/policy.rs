//! What a plugin may bind to.

use std::fs;

use super::opener;
use crate::common::is_mapped;
use crate::common::stage::{BESIDE, Exports, Load, Stage, events, load, sorted, staged};
use sograft::{Error, ErrorKind, Library, Options};

extern "C" fn nine() -> i32 {
    9
}

const NOISY_IMPORTS: [&str; 5] = [
    "fopen",
    "fprintf",
    "fclose",
    "__stack_chk_fail",
    "__stack_chk_guard",
];

/// `libtop.so` calls `getpid`, and needs `libbase.so`, which calls `getuid`. Both tell when they
/// run.
fn callers(stage: &mut Stage) {
    let source = "#include <unistd.h>\nint NAME_(void) { return CALL(); }";
    stage.noisy(
        "base",
        source,
        &["-DNAME_=user", "-DCALL=getuid", "-DIFUNC=pointer"],
    );
    stage.noisy(
        "top",
        source,
        &["-DNAME_=process", "-DCALL=getpid", "-lbase"],
    );
    opener(stage);
}

/// Opens `libtop.so` in each way, expecting a refusal before any code has run.
#[track_caller]
fn denial(options: Options) -> Error {
    let errors = [
        options.dry_run("./libtop.so").unwrap_err(),
        options.clone().lazy(true).refusal("./libtop.so"),
        options.clone().stub_missing(true).refusal("./libtop.so"),
        options.refusal("./libtop.so"),
    ];
    assert!(
        errors.iter().all(|error| error.kind() == ErrorKind::Denied),
        "{errors:?}"
    );
    assert_eq!(events(), "");
    assert!(!is_mapped("libtop.so"));
    errors.into_iter().next_back().unwrap()
}

#[track_caller]
fn denies(opener: &Library, verb: &str, name: &str) {
    let message = opener.call_text(verb, name).expect(verb);
    assert!(
        message.contains("does not allow"),
        "{verb} {name}: {message}"
    );
}

#[test]
fn host_supplies_functions_and_variables_and_overrides_libc() {
    static SETTING: i32 = 100;
    let source = "extern int setting, value(void), getpid(void);
                  int sum(void) { return setting + 10 * value() + getpid(); }";
    staged(
        |stage| _ = stage.c("libsum.so", source, &["-Wl,-z,lazy"]),
        || {
            let options = Options::new().import("setting", (&raw const SETTING).cast());
            let options = options
                .import("value", nine as _)
                .import("getpid", nine as _);
            for options in [
                options.clone().lazy(true),
                options.clone().deep_bind(true),
                options,
            ] {
                assert_eq!(options.load("./libsum.so").call("sum"), 199);
            }
            let error = Options::new().refusal("./libsum.so");
            assert_eq!(sorted(error.missing_symbols()), ["setting", "value"]);
        },
    );
}

#[test]
fn supplied_import_reaches_dlsym_and_nested_opens_whatever_the_lists_say() {
    staged(
        |stage| {
            opener(stage);
            stage.asker("libask.so", &[]);
        },
        || {
            let options = Options::new()
                .import("value", nine as _)
                .deny_imports(["value"]);
            let opener = options.load("./libopener.so");
            assert_eq!(opener.call("default_value"), 9);
            for verb in ["open_local", "open_apart"] {
                assert_eq!(opener.call_text(verb, "./libask.so"), None);
                assert_eq!(opener.call("last_ask"), 9);
            }
            assert_eq!(Library::this().unwrap().find("value"), None);
        },
    );
}

#[test]
fn import_lists_cover_dependencies_and_are_enforced_before_any_code_runs() {
    staged(callers, || {
        let error = denial(
            Options::new()
                .deny_imports(["getuid"])
                .deny_imports(["getpid"]),
        );
        assert_eq!(sorted(error.missing_symbols()), ["getpid", "getuid"]);

        let allowing = Options::new()
            .allow_imports(NOISY_IMPORTS)
            .allow_imports(["getpid"]);
        let text = denial(allowing.clone()).to_string();
        assert!(
            text.contains("libbase.so: import that the host does not allow: getuid@"),
            "{text}"
        );
        assert!(text.contains("needed by ./libtop.so"), "{text}");

        let allowing = allowing.allow_imports(["getuid"]);
        denial(allowing.clone().deny_imports(["getpid"]));
        assert_eq!(
            allowing.load("./libtop.so").call("process") as u32,
            std::process::id()
        );
    });
}

#[test]
fn empty_allow_list_leaves_a_library_its_own_symbols_and_null_for_weak_ones() {
    let source = "__attribute__((weak)) int getpid(void);
                  __thread int local = 3;
                  __attribute__((noinline)) int own(void) { return local; }
                  int ask(void) { return getpid ? -1 : own(); }";
    staged(
        |stage| _ = stage.c("libalone.so", source, &[]),
        || {
            let options = Options::new().allow_imports([""; 0]);
            assert_eq!(options.load("./libalone.so").call("ask"), 3);
        },
    );
}

#[test]
fn import_lists_govern_dlsym_and_what_the_plugin_opens() {
    staged(callers, || {
        let opener = Options::new()
            .deny_imports(["getuid"])
            .load("./libopener.so");
        assert_eq!(opener.call_text("open_local", "libc.so.6"), None);
        for verb in [
            "find_default",
            "find_next",
            "find_in_program",
            "find_in_last",
        ] {
            denies(&opener, verb, "getuid");
            assert_eq!(opener.call_text(verb, "getpid"), None);
        }
        denies(&opener, "open_local", "./libtop.so");
        denies(&opener, "open_apart", "./libtop.so");
        assert_eq!(events(), "");
        // The host's own lookups are not limited.
        assert!(opener.find("getuid").is_some());
    });
}

#[test]
fn library_lists_cover_dependencies_and_are_enforced_before_any_code_runs() {
    staged(callers, || {
        let error = denial(Options::new().deny_libraries(["libbase.so"]));
        assert_eq!(error.object(), Some(&b"libbase.so"[..]));
        assert_eq!(sorted(error.needed_by()), ["./libtop.so"]);
        denial(Options::new().deny_libraries(["libtop.so"]));
        denial(Options::new().allow_libraries(["libbase.so"]));
        let allowing = Options::new().allow_libraries(["libc.so.6"]);
        denial(allowing.clone());

        let opener = allowing.load("./libopener.so");
        denies(&opener, "open_local", "./libbase.so");
        denies(&opener, "open_apart", "libm.so.6");
        drop(allowing.allow_libraries(["libbase.so"]).load("./libtop.so"));
        assert_eq!(events(), "?base +base +top -top -base");
    });
}

#[test]
fn denied_library_is_refused_under_another_name_and_when_already_loaded() {
    staged(
        |stage| {
            let secret = stage.value("libsecret.so.1", 1, &["-Wl,-soname,libsecret.so.1"]);
            stage.c("libalias.so", "", &[]);
            stage.c("libmiddle.so", "", &["-lalias", BESIDE]);
            stage.c("libtop.so", "", &["-lmiddle", BESIDE]);
            fs::copy(secret, stage.join("libalias.so")).unwrap();
        },
        || {
            let options = Options::new().deny_libraries(["libsecret.so.1"]);
            denial(options.clone());
            let _middle = load("./libmiddle.so");
            denial(options);
            denial(Options::new().deny_libraries(["libalias.so"]));
        },
    );
}

#[test]
fn text_relocations_and_executable_stacks_can_be_refused() {
    let text = r#"int target; __asm__(".text; .balign 8; .quad target");"#;
    staged(
        |stage| {
            stage.noisy("text", text, &["-Wl,-z,notext"]);
            stage.noisy("stack", "", &["-Wl,-z,execstack"]);
            stage.noisy("top", "", &["-ltext", "-lstack"]);
            stage.value("libvalue.so", 1, &[]);
        },
        || {
            let text = denial(Options::new().refuse_text_relocations(true)).to_string();
            assert!(
                text.contains("libtext.so: it has text relocations"),
                "{text}"
            );
            let text = denial(Options::new().refuse_executable_stack(true)).to_string();
            assert!(
                text.contains("libstack.so: it asks for an executable stack"),
                "{text}"
            );
            let strict = Options::new()
                .refuse_text_relocations(true)
                .refuse_executable_stack(true);
            assert_eq!(strict.load("./libvalue.so").call("value"), 1);
        },
    );
}

#[test]
fn stubs_stand_in_for_missing_functions_and_not_for_variables() {
    staged(
        |stage| {
            let source = "int absent(void); int maybe(int go) { return go ? absent() : 5; }";
            stage.c("libcall.so", source, &[]);
            stage.c("libdata.so", "extern int absent; int *need = &absent;", &[]);
        },
        || {
            let options = Options::new().stub_missing(true);
            assert_eq!(options.load("./libcall.so").call_with("maybe", 0), 5);
            assert_eq!(
                options.refusal("./libdata.so").kind(),
                ErrorKind::MissingSymbols
            );
        },
    );
}

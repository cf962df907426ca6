//! Which definition a reference or a lookup gets.

use std::thread;

use crate::common::is_mapped;
use crate::common::stage::{BESIDE, Exports, Stage, call_at, load, on_both_loaders, staged};
use libc::RTLD_GLOBAL;

/// `value` is 1, 2 and 3 in the versions V1, V2 (the default) and V3. `retired` is only in V1.
const VERSIONED: &str = r#"
    int one(void) { return 1; } int two(void) { return 2; } int three(void) { return 3; }
    int old(void) { return 4; }
    __asm__(".symver one, value@V1; .symver two, value@@V2; .symver three, value@V3");
    __asm__(".symver old, retired@V1");"#;

fn versioned(stage: &Stage, name: &str, flags: &[&str]) {
    stage.write(
        "all.map",
        "V1 { local: one; two; three; old; }; V2 {} V1; V3 {} V2;",
    );
    stage.c(
        name,
        VERSIONED,
        &[&["-Wl,--version-script=all.map"], flags].concat(),
    );
}

/// Builds `libvalue.so` with `value` in one version, and links an asker against that.
fn asker_of(stage: &Stage, name: &str, version: &str) {
    stage.write("one.map", format!("{version} {{ value; }};"));
    stage.value("libvalue.so", 0, &["-Wl,--version-script=one.map"]);
    stage.asker(name, &["-lvalue", BESIDE]);
}

#[test]
fn lookup_gives_the_default_version_or_the_one_named() {
    on_both_loaders(
        |stage| {
            versioned(stage, "libgnu.so", &["-Wl,--hash-style=gnu"]);
            versioned(stage, "libsysv.so", &["-Wl,--hash-style=sysv"]);
        },
        |loader| {
            for library in ["./libgnu.so", "./libsysv.so"].map(|name| loader.open(name)) {
                let call = |name, version| Some(call_at(library.find_version(name, version)?, 0));
                assert_eq!(library.call("value"), 2);
                let each = ["V1", "V2", "V3", "V4"].map(|version| call("value", version));
                assert_eq!(each, [Some(1), Some(2), Some(3), None]);
                assert_eq!(library.find("retired"), None);
                assert_eq!(
                    [call("retired", "V1"), call("retired", "V2")],
                    [Some(4), None]
                );
            }
        },
    );
}

#[test]
fn reference_gets_the_version_that_it_was_linked_against() {
    on_both_loaders(
        |stage| {
            stage.value("libvalue.so", 0, &[]);
            stage.asker("libunversioned.so", &["-lvalue", BESIDE]);
            for version in 1..=4 {
                asker_of(
                    stage,
                    &format!("libask{version}.so"),
                    &format!("V{version}"),
                );
            }
            versioned(stage, "libvalue.so", &[]);
        },
        |loader| {
            for flags in [libc::RTLD_NOW, libc::RTLD_LAZY] {
                let ask = |name: &str| loader.try_open(name, flags).unwrap().call("ask");
                assert_eq!(
                    [1, 2, 3].map(|n| ask(&format!("./libask{n}.so"))),
                    [1, 2, 3]
                );
                assert_eq!(ask("./libunversioned.so"), 1);
                let message = loader.try_open("./libask4.so", flags).unwrap_err();
                assert!(message.contains("V4"), "{message}");
            }
        },
    );
}

#[test]
fn versioned_reference_skips_other_versions_and_takes_an_unversioned_interposer() {
    on_both_loaders(
        |stage| {
            stage.write("other.map", "OTHER { value; };");
            stage.value("libother.so", 8, &["-Wl,--version-script=other.map"]);
            stage.value("libplain.so", 9, &[]);
            versioned(stage, "libvalue.so", &[]);
            stage.asker("libask.so", &["-lvalue", BESIDE]);
        },
        |loader| {
            let _other = loader.open_with("./libother.so", RTLD_GLOBAL);
            assert_eq!(loader.open("./libask.so").call("ask"), 2);
            let _plain = loader.open_with("./libplain.so", RTLD_GLOBAL);
            assert_eq!(loader.open("./libask.so").call("ask"), 9);
        },
    );
}

#[test]
fn scope_is_breadth_first_and_a_weak_definition_counts_in_full() {
    on_both_loaders(
        |stage| {
            stage.value("libdeep.so", 1, &[]);
            stage.asker("libleft.so", &["-ldeep", BESIDE]);
            let weak = "__attribute__((weak)) int value(void) { return 2; }";
            stage.c("libright.so", weak, &[]);
            stage.c("libtop.so", "", &["-lleft", "-lright", BESIDE]);
        },
        |loader| {
            let top = loader.open("./libtop.so");
            assert_eq!([top.call("value"), top.call("ask")], [2, 2]);
            // A handle searches its own dependencies, whatever the library was bound to.
            let left = loader.open("./libleft.so");
            assert_eq!([left.call("value"), left.call("ask")], [1, 2]);
        },
    );
}

#[test]
fn weak_reference_is_null_until_something_defines_it() {
    let source =
        "__attribute__((weak)) int value(void); int ask(void) { return value ? value() : -1; }";
    on_both_loaders(
        |stage| {
            stage.value("libvalue.so", 1, &[]);
            stage.c("libask.so", source, &[]);
        },
        |loader| {
            assert_eq!(loader.open("./libask.so").call("ask"), -1);
            assert_eq!(loader.open("./libask.so").find("value"), None);
            let _value = loader.open_with("./libvalue.so", RTLD_GLOBAL);
            assert_eq!(loader.open("./libask.so").call("ask"), 1);
        },
    );
}

#[test]
fn own_definition_is_interposed_unless_protected_hidden_or_symbolic() {
    let source = "int value(void) { return 2; } int (*pointer)(void) = value;
                  int ask(void) { return 10 * value() + pointer(); }";
    on_both_loaders(
        |stage| {
            stage.value("libfirst.so", 1, &[]);
            stage.c("libdefault.so", source, &[]);
            stage.c("libsymbolic.so", source, &["-Wl,-Bsymbolic"]);
            for visibility in ["protected", "hidden"] {
                let source = format!("__attribute__((visibility(\"{visibility}\"))) {source}");
                stage.c(&format!("lib{visibility}.so"), &source, &[]);
            }
        },
        |loader| {
            let _first = loader.open_with("./libfirst.so", RTLD_GLOBAL);
            assert_eq!(loader.open("./libdefault.so").call("ask"), 11);
            for (name, is_exported) in [("symbolic", true), ("protected", true), ("hidden", false)]
            {
                let library = loader.open(&format!("./lib{name}.so"));
                assert_eq!(library.call("ask"), 22, "{name}");
                assert_eq!(library.find("value").is_some(), is_exported, "{name}");
            }
        },
    );
}

#[test]
fn unique_symbol_has_one_definition_across_local_scopes() {
    on_both_loaders(
        |stage| {
            for name in ["libfirst.so", "libsecond.so"] {
                stage.compile(name, crate::common::fixture("linking/unique.c"), &[]);
            }
        },
        |loader| {
            let first = loader.open("./libfirst.so");
            let second = loader.open_with("./libsecond.so", libc::RTLD_DEEPBIND);
            assert_eq!([first.call("bump"), second.call("bump")], [1, 2]);
            assert_eq!(first.at("counter"), second.at("counter"));
            drop((first, second));
            assert!(is_mapped("libfirst.so") && !is_mapped("libsecond.so"));
        },
    );
}

#[test]
fn ifunc_resolver_runs_after_the_relocations_that_it_relies_on() {
    let source = "
        #include <string.h>
        int value(void);
        static int wrong(void) { return 0; }
        static int right(void) { return 7; }
        int (*choices[])(void) = {wrong, right};
        const char *word = \"x\";
        static int (*pick(void))(void) { return choices[value() * strlen(word)]; }
        int chosen(void) __attribute__((ifunc(\"pick\")));";
    on_both_loaders(
        |stage| {
            stage.value("libvalue.so", 1, &[]);
            stage.c("libifunc.so", source, &["-lvalue", BESIDE]);
            stage.asker("libask.so", &["-Dvalue=chosen", "-lifunc", BESIDE]);
        },
        |loader| {
            for flags in [libc::RTLD_NOW, libc::RTLD_LAZY] {
                let library = loader.try_open("./libask.so", flags).unwrap();
                assert_eq!([library.call("ask"), library.call("chosen")], [7, 7]);
            }
        },
    );
}

#[test]
fn absolute_symbol_is_not_moved_with_the_library() {
    on_both_loaders(
        |stage| _ = stage.value("libvalue.so", 1, &["-Wl,--defsym=fixed=0x1234"]),
        |loader| assert_eq!(loader.open("./libvalue.so").at("fixed"), 0x1234),
    );
}

#[test]
fn filter_yields_to_its_filtee_which_only_an_auxiliary_filter_can_do_without() {
    on_both_loaders(
        |stage| {
            stage.value("libreal.so", 2, &[]);
            for (name, flag) in [
                ("filter", "-Wl,-F,libreal.so"),
                ("auxiliary", "-Wl,-f,libreal.so"),
                ("alone", "-Wl,-f,libabsent.so"),
                ("broken", "-Wl,-F,libabsent.so"),
            ] {
                stage.value(&format!("lib{name}.so"), 1, &[flag, BESIDE]);
                stage.asker(&format!("libask{name}.so"), &[&format!("-l{name}"), BESIDE]);
            }
        },
        |loader| {
            for (name, value) in [("filter", 2), ("auxiliary", 2), ("alone", 1)] {
                let library = loader.open(&format!("./libask{name}.so"));
                assert_eq!(
                    [library.call("ask"), library.call("value")],
                    [value; 2],
                    "{name}"
                );
            }
            loader.refuses("./libaskbroken.so", "libabsent.so");
        },
    );
}

#[test]
fn libraries_that_need_each_other_load_and_unload() {
    let source = "int OTHER(int); int SELF(int n) { return n ? OTHER(n - 1) + 1 : 0; }";
    on_both_loaders(
        |stage| {
            stage.c("libpong.so", "", &[]);
            stage.c(
                "libping.so",
                source,
                &["-DSELF=ping", "-DOTHER=pong", "-lpong", BESIDE],
            );
            stage.c(
                "libpong.so",
                source,
                &["-DSELF=pong", "-DOTHER=ping", "-lping", BESIDE],
            );
        },
        |loader| {
            let (ping, pong) = (loader.open("./libping.so"), loader.open("./libpong.so"));
            drop(ping);
            assert_eq!(pong.call_with("ping", 9), 9);
            drop(pong);
            assert!(!is_mapped("libping.so") && !is_mapped("libpong.so"));
        },
    );
}

#[test]
fn lookups_give_the_same_answers_once_a_handle_has_built_its_index() {
    // Names of every length up to 80, which differ from their neighbours in one byte at either end.
    let spellings = |length| {
        let middle = "m".repeat(length);
        [
            format!("a{middle}"),
            format!("b{middle}"),
            format!("a{middle}z"),
        ]
    };
    let plain: Vec<_> = (0..80).flat_map(spellings).collect();
    let special = "value retired V1 counter shared_tls imported_ifunc fixed strlen printf errno \
                   environ memcpy realpath sys_errlist dlopen __gmon_start__ undefined";
    staged(
        |stage| {
            let define = |name| format!("int {name} = 1;");
            let source: String = plain.iter().map(define).collect();
            versioned(stage, "libvalue.so", &[]);
            stage.c("libsysv.so", &source, &["-Wl,--hash-style=sysv"]);
            stage.c("libshadowed.so", "int a = 2, retired = 3, value = 4;", &[]);
            for name in ["unique", "provider"] {
                let source = crate::common::fixture(&format!("linking/{name}.c"));
                stage.compile(&format!("lib{name}.so"), source, &[]);
            }
            let needs = ["-lvalue", "-lsysv", "-lshadowed", "-lunique", "-lprovider"];
            let own = ["-Wl,--defsym=fixed=0x1234", BESIDE];
            stage.c("libtop.so", "", &[&needs[..], &own].concat());
        },
        || {
            let mut names: Vec<String> = special.split(' ').map(String::from).collect();
            names.extend(plain.iter().cloned());
            let near = |name: &String| [format!("{name}_"), format!("{name}\0a"), name[1..].into()];
            names.extend(names.iter().flat_map(near).collect::<Vec<_>>());
            let library = load("./libtop.so");
            let answers = || Vec::from_iter(names.iter().map(|name| library.find(name)));
            let first = answers();
            assert!(first.iter().flatten().count() > plain.len());
            for round in 0..60 {
                for ((name, now), first) in names.iter().zip(answers()).zip(&first) {
                    assert_eq!(now, *first, "{name:?} in round {round}");
                }
            }
            let elsewhere = thread::scope(|scope| scope.spawn(|| library.at("shared_tls")).join());
            assert_ne!(elsewhere.unwrap(), library.at("shared_tls"));
        },
    );
}

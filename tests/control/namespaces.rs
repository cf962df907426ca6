//! Separate copies of libraries, over one libc.

use crate::common::stage::{BESIDE, Exports, Load, Loader, Stage, load, staged};
use crate::common::{fixture, is_mapped};
use sograft::{ErrorKind, Library, Namespace, Options};

const COUNTER: &str =
    "static int count; static __thread int local; int bump(void) { return ++count * ++local; }";

/// `libask.so` imports `value` without needing either library that has it.
fn strangers(stage: &mut Stage) {
    stage.value("libone.so", 1, &[]);
    stage.value("libtwo.so", 2, &[]);
    stage.asker("libask.so", &["-Wl,-z,lazy"]);
    crate::opener(stage);
}

#[test]
fn each_namespace_has_its_own_copy_of_a_library_and_its_dependencies() {
    staged(
        |stage| {
            stage.c("libcounter.so", COUNTER, &["-lm"]);
            stage.c("libtop.so", "", &["-lcounter", BESIDE]);
        },
        || {
            let (first, second) = (Namespace::new(), Namespace::new());
            let copies = [
                load("./libtop.so"),
                first.load("./libtop.so"),
                second.load("./libtop.so"),
            ];
            assert_eq!(copies.each_ref().map(|copy| copy.call("bump")), [1; 3]);
            assert_eq!(first.clone().load("./libcounter.so").call("bump"), 4);
            for shared in ["malloc", "errno", "cos"] {
                assert!(
                    copies
                        .iter()
                        .all(|copy| copy.at(shared) == copies[0].at(shared)),
                    "{shared}"
                );
            }
            drop((first, second));
            assert_eq!(copies[2].call("bump"), 4);
            drop(copies);
            assert!(!is_mapped("libcounter.so"));
        },
    );
}

#[test]
fn two_versions_with_one_soname_live_side_by_side() {
    staged(
        |stage| {
            for (value, path) in [(1, "old/libvalue.so"), (2, "new/libvalue.so")] {
                stage.value(path, value, &["-Wl,-soname,libvalue.so"]);
            }
            stage.asker("libask.so", &["-Lold", "-lvalue"]);
        },
        || {
            let hosts = Loader::System.open_with("old/libvalue.so", libc::RTLD_GLOBAL);
            let spaces = ["new", "old"]
                .map(|directory| Namespace::with(Options::new().search_dir(directory)));
            let askers = spaces.each_ref().map(|space| space.load("./libask.so"));
            assert_eq!(askers.each_ref().map(|asker| asker.call("ask")), [2, 1]);
            assert_ne!(askers[1].at("value"), hosts.at("value"));
        },
    );
}

#[test]
fn each_namespace_has_its_own_global_scope() {
    staged(strangers, || {
        let space = Namespace::new();
        let _two = space.options().global(true).load("./libtwo.so");
        assert_eq!(Library::this().unwrap().find("value"), None);
        assert_eq!(
            Options::new().refusal("./libask.so").kind(),
            ErrorKind::MissingSymbols
        );

        let _one = Options::new().global(true).load("./libone.so");
        assert_eq!(space.global().unwrap().call("value"), 2);
        for lazy in [false, true] {
            assert_eq!(
                space.options().lazy(lazy).load("./libask.so").call("ask"),
                2
            );
        }
        let empty = Namespace::new();
        assert_eq!(
            empty.refusal("./libask.so").kind(),
            ErrorKind::MissingSymbols
        );
        assert_eq!(empty.global().unwrap().find("value"), None);
        assert!(empty.global().unwrap().find("malloc").is_some());
    });
}

#[test]
fn part_of_libc_stays_global_while_other_libraries_come_and_go() {
    staged(strangers, || {
        let space = Namespace::new();
        let _resolver = space.options().global(true).load("libresolv.so.2");
        drop(space.load("./libone.so"));
        drop(space.options().global(true).load("./libone.so"));
        assert!(space.global().unwrap().find("ns_initparse").is_some());
        assert_eq!(
            Namespace::new().global().unwrap().find("ns_initparse"),
            None
        );
    });
}

#[test]
fn what_a_plugin_opens_stays_in_its_namespace() {
    staged(strangers, || {
        let space = Namespace::new();
        let opener = space.load("./libopener.so");
        assert_eq!(opener.call_text("open_global", "./libtwo.so"), None);
        assert_eq!(opener.call_text("find_in_program", "value"), None);
        assert_eq!(space.load("./libask.so").call("ask"), 2);
        let loaded = Options::new().no_load(true);
        assert_eq!(loaded.refusal("./libtwo.so").kind(), ErrorKind::NotLoaded);

        let message = opener.call_text("open_apart", "./libask.so").unwrap();
        assert!(message.contains("undefined symbol: value"), "{message}");
    });
}

#[test]
fn unique_symbol_has_one_definition_in_each_namespace() {
    staged(
        |stage| {
            for name in ["libfirst.so", "libsecond.so"] {
                stage.compile(name, fixture("linking/unique.c"), &[]);
            }
        },
        || {
            for options in [
                Options::new(),
                Namespace::new().options(),
                Namespace::new().options(),
            ] {
                let bump = |name| options.load(name).call("bump");
                assert_eq!([bump("./libfirst.so"), bump("./libsecond.so")], [1, 2]);
            }
        },
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs liblua5.4-dev; run by scripts/test"]
fn embedded_luas_find_their_own_modules_and_leave_the_process_clean() {
    staged(
        |stage| {
            stage.compile("gcd.so", fixture("workloads/lua_module.c"), &[]);
            stage.compile("libhost.so", fixture("control/lua_host.c"), &["-llua5.4"]);
        },
        || {
            let script = "package.cpath = './?.so'; return require('gcd')(1071, 462)";
            let hosts =
                [(); 2].map(|()| Namespace::with(Options::new().global(true)).load("./libhost.so"));
            assert_ne!(hosts[0].at("lua_newstate"), hosts[1].at("lua_newstate"));
            for host in &hosts {
                assert_eq!(host.call_text("evaluate", script).unwrap(), "21");
            }
            let outside = load("./libhost.so").call_text("evaluate", script).unwrap();
            assert!(outside.contains("undefined symbol"), "{outside}");
        },
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs libpython3.11; run by scripts/test"]
fn two_pythons_import_extension_modules_and_keep_their_own_state() {
    staged(
        |stage| {
            let flags = ["-l:libpython3.11.so.1.0"];
            stage.compile("libhost.so", fixture("control/python_host.c"), &flags);
            stage.env("PYTHONHOME", "/usr");
        },
        || {
            let hosts =
                [(); 2].map(|()| Namespace::with(Options::new().global(true)).load("./libhost.so"));
            for (host, digits) in hosts.iter().zip([3, 5]) {
                let script = format!(
                    "import _decimal as d; d.getcontext().prec = {digits}; assert d.__file__.endswith('.so')"
                );
                assert_eq!(host.call_text("evaluate", &script), None);
            }
            for (host, third) in hosts.iter().zip(["0.333", "0.33333"]) {
                let script = format!("assert str(d.Decimal(1) / 3) == '{third}'");
                assert_eq!(host.call_text("evaluate", &script), None);
            }
            assert_eq!(Library::this().unwrap().find("Py_Initialize"), None);
        },
    );
}

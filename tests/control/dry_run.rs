//! Finding out what an open would do.

use std::fs;
use std::sync::mpsc;

use crate::common::is_mapped;
use crate::common::stage::{BESIDE, Load, events, load, sorted, staged};
use sograft::{ErrorKind, Event, Options, static_tls};

#[test]
fn dry_run_runs_no_code_and_leaves_nothing() {
    let tls = "__attribute__((tls_model(\"initial-exec\"))) __thread int x = 1; int get(void) { return x; }";
    let exporter = r#"void exported(void) __attribute__((ifunc("pick")));"#;
    staged(
        |stage| {
            stage.noisy("base", exporter, &["-DIFUNC=first"]);
            let source = format!("{tls} void exported(void); void (*second)(void) = exported;");
            stage.noisy("top", &source, &["-lbase", "-Wl,-z,nodelete"]);
        },
        || {
            let options = Options::new().global(true).no_delete(true);
            options.dry_run("./libtop.so").unwrap();
            assert_eq!(events(), "");
            assert!(!is_mapped("libtop.so") && !is_mapped("libbase.so"));
            assert_eq!(static_tls().used, 0);

            // Nor does it call the resolver of a library that is loaded, or keep that library.
            let base = load("./libbase.so");
            assert_eq!(events(), "?base +base");
            options.dry_run("./libtop.so").unwrap();
            assert_eq!(events(), "");
            assert_eq!(base.unload().unwrap(), []);
        },
    );
}

#[test]
fn dry_run_reports_every_missing_library_version_and_symbol_at_once() {
    staged(
        |stage| {
            let gone = ["libgone.so", "liblost.so"].map(|name| stage.c(name, "", &[]));
            stage.write("versions", "NEW { value; };");
            stage.value("libvalue.so", 1, &["-Wl,--version-script=versions"]);
            stage.asker("libmiddle.so", &["-llost", "-lvalue", BESIDE]);
            let source = "extern int a, b(void); int sum(void) { return a + b(); }";
            stage.c("libtop.so", source, &["-lgone", "-lmiddle", BESIDE]);
            stage.write("versions", "OLD { value; };");
            stage.value("libvalue.so", 1, &["-Wl,--version-script=versions"]);
            gone.into_iter()
                .for_each(|path| fs::remove_file(path).unwrap());
        },
        || {
            let error = Options::new()
                .lazy(true)
                .dry_run("./libtop.so")
                .unwrap_err();
            assert_eq!(error.kind(), ErrorKind::NotFound);
            assert_eq!(
                sorted(error.missing_libraries()),
                ["libgone.so", "liblost.so"]
            );
            assert_eq!(sorted(error.missing_symbols()), ["a", "b", "value"]);
            assert!(error.to_string().contains("needs version NEW"), "{error}");
        },
    );
}

#[test]
fn observer_learns_each_file_chosen_and_each_binding() {
    staged(
        |stage| {
            stage.value("libfirst.so", 1, &[]);
            stage.value("libsecond.so", 2, &[]);
            stage.asker("libask.so", &["-nostdlib", "-lfirst", "-lsecond"]);
        },
        || {
            let (sender, receiver) = mpsc::channel();
            let options = Options::new().search_dir(".").observer(move |event| {
                let text = |name: &[u8]| String::from_utf8(name.to_vec()).unwrap();
                let line = match *event {
                    Event::Resolved { name, rule, .. }
                        if !name.ends_with(b".so.6") && name.starts_with(b"lib") =>
                    {
                        format!("{}: {}", text(name), rule.unwrap())
                    }
                    Event::Bound {
                        symbol: b"value",
                        provider,
                        ..
                    } => format!("bound to {}", text(provider.unwrap())),
                    Event::Shadowed {
                        symbol: b"value",
                        provider,
                        ..
                    } => format!("shadows {}", text(provider)),
                    _ => return,
                };
                sender.send(line).unwrap();
            });
            let _second = options.load("libsecond.so");
            options.dry_run("./libask.so").unwrap();
            let expected = [
                "libsecond.so: search directory",
                "libfirst.so: search directory",
                "libsecond.so: already loaded",
                "bound to ./libfirst.so",
                "shadows ./libsecond.so",
            ];
            assert_eq!(Vec::from_iter(receiver.try_iter()), expected);
        },
    );
}

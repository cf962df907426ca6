//! Sharing what the process already has.

use std::ffi::{c_char, c_long};
use std::fs;

use crate::common::is_mapped;
use crate::common::stage::{BESIDE, Exports, Load, Loader, load, on_both_loaders, staged};
use libc::{RTLD_GLOBAL, RTLD_NOLOAD};
use sograft::{ErrorKind, Holder, Library, Namespace, Options};

/// The linker exports this from the program without `-rdynamic`, because libc has the name too.
#[unsafe(no_mangle)]
extern "C" fn a64l(_: *const c_char) -> c_long {
    77
}

#[test]
fn programs_own_export_replaces_libcs_in_every_namespace() {
    let source = "#include <stdlib.h>\nint ask(void) { return a64l(\"/\"); }";
    on_both_loaders(
        |stage| _ = stage.c("libask.so", source, &[]),
        |loader| {
            let library = loader.open("./libask.so");
            assert_eq!(library.call("ask"), 77);
            // A handle gives libc's own.
            assert_ne!(
                library.at("a64l"),
                std::hint::black_box(a64l as *const ()) as usize
            );
            assert_eq!(Namespace::new().load("./libask.so").call("ask"), 77);
        },
    );
}

#[test]
fn libc_is_shared_and_libm_sets_its_errno() {
    let source = "
        #include <math.h>
        #include <stdlib.h>
        int log_of(int x) { return isnan(log(x)); }
        const char *variable(const char *name) { return getenv(name); }";
    on_both_loaders(
        |stage| _ = stage.c("libmath.so", source, &["-lm"]),
        |loader| {
            let library = loader.open("./libmath.so");
            assert_eq!(library.at("getpid"), libc::getpid as *const () as usize);
            let log = library.find("log_of").unwrap();
            assert_eq!(crate::common::stage::call_at(log, -1), 1);
            assert_eq!(
                std::io::Error::last_os_error().raw_os_error(),
                Some(libc::EDOM)
            );
            // SAFETY: this process runs one test.
            unsafe { std::env::set_var("SET_LATE", "yes") };
            assert_eq!(library.call_text("variable", "SET_LATE").unwrap(), "yes");
        },
    );
}

#[test]
fn preloaded_library_is_shared_and_interposes() {
    on_both_loaders(
        |stage| {
            let early = stage.value("libearly.so", 1, &[]);
            stage.value("libvalue.so", 2, &[]);
            stage.asker("libask.so", &["-lvalue", BESIDE]);
            stage.env("LD_PRELOAD", early);
        },
        |loader| {
            assert_eq!(loader.open("./libask.so").call("ask"), 1);
            assert_eq!(
                loader.open_with("./libearly.so", RTLD_NOLOAD).call("value"),
                1
            );
        },
    );
}

#[test]
fn library_that_the_host_has_opened_is_shared_with_its_state_and_tls() {
    let owner = "int count; __thread int local = 5; int bump(void) { return ++count + ++local; }";
    let user =
        "extern int count; extern __thread int local; int peek(void) { return count + local; }";
    on_both_loaders(
        |stage| {
            let file = stage.c("hidden/libowner.so", owner, &["-Wl,-soname,libowner.so.1"]);
            fs::hard_link(file, stage.join("libalias.so")).unwrap();
            stage.c("libuser.so", user, &["-Lhidden", "-lowner"]);
        },
        |loader| {
            loader.refuses("./libuser.so", "libowner.so.1");
            let hosts = Loader::System.open("hidden/libowner.so");
            assert_eq!(hosts.call("bump"), 7);
            assert_eq!(loader.open("./libuser.so").call("peek"), 7);
            let alias = loader.open("./libalias.so");
            assert_eq!(
                [alias.at("count"), alias.at("local")],
                [hosts.at("count"), hosts.at("local")]
            );
        },
    );
}

#[test]
fn hosts_library_without_a_soname_answers_only_to_the_names_that_found_it() {
    on_both_loaders(
        |stage| {
            stage.value("hosts/libvalue.so", 1, &[]);
            stage.asker("hosts/libask.so", &["-Lhosts", "-lvalue", BESIDE]);
            stage.value("libvalue.so", 2, &[]);
            stage.asker("libask.so", &["-lvalue", BESIDE]);
        },
        |loader| {
            let by_path = Loader::System.open("hosts/libvalue.so");
            assert_eq!(loader.open("./libask.so").call("ask"), 2);
            drop(by_path);
            let _by_name = Loader::System.open("hosts/libask.so");
            assert_eq!(loader.open("./libask.so").call("ask"), 1);
        },
    );
}

#[test]
fn hosts_library_serves_imports_only_while_it_is_loaded_and_global() {
    on_both_loaders(
        |stage| {
            stage.value("libvalue.so", 1, &[]);
            stage.asker("libask.so", &[]);
        },
        |loader| {
            let local = Loader::System.open("./libvalue.so");
            loader.refuses("./libask.so", "value");
            let global = Loader::System.open_with("./libvalue.so", RTLD_GLOBAL);
            assert_eq!(loader.open("./libask.so").call("ask"), 1);
            drop((local, global));
            assert!(!is_mapped("libvalue.so"));
            loader.refuses("./libask.so", "value");
        },
    );
}

#[test]
fn lazy_call_reaches_a_library_that_the_host_opened_later() {
    on_both_loaders(
        |stage| {
            stage.value("libvalue.so", 1, &[]);
            stage.asker("libask.so", &["-Wl,-z,lazy"]);
        },
        |loader| {
            let asker = loader.try_open("./libask.so", libc::RTLD_LAZY).unwrap();
            let _value = Loader::System.open_with("./libvalue.so", RTLD_GLOBAL);
            assert_eq!(asker.call("ask"), 1);
        },
    );
}

#[test]
fn library_that_the_host_has_closed_is_loaded_anew() {
    staged(
        |stage| _ = stage.value("libvalue.so", 1, &[]),
        || {
            let hosts = Loader::System.open("./libvalue.so");
            assert_eq!(load("./libvalue.so").unload().unwrap(), [Holder::Host]);
            drop(hosts);
            let error = Options::new().no_load(true).refusal("./libvalue.so");
            assert_eq!(error.kind(), ErrorKind::NotLoaded);
            let ours = load("./libvalue.so");
            assert_eq!(ours.call("value"), 1);
            assert_eq!(ours.unload().unwrap(), []);
        },
    );
}

#[test]
fn library_that_the_host_loads_in_the_place_of_another_is_not_mistaken_for_it() {
    staged(
        |stage| {
            stage.c("liba.so", "int first(void) { return 1; }", &[]);
            let names: String = (0..20).map(|n| format!("int filler{n} = 1;")).collect();
            stage.c("libb.so", &(names + "int second(void) { return 2; }"), &[]);
        },
        || {
            let this = Library::this().unwrap();
            // Sooner or later ld.so reuses both the addresses and the link map.
            for (path, name) in [("./liba.so", "first"), ("./libb.so", "second")].repeat(20) {
                let hosts = Loader::System.open_with(path, RTLD_GLOBAL);
                let location = sograft::locate(hosts.at(name) as _).unwrap();
                assert_eq!(location.path().to_str(), Ok(path));
                assert_eq!(location.symbol().unwrap().to_str(), Ok(name));
                assert_eq!(this.at(name), hosts.at(name));
            }
        },
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
#[cfg_attr(
    not(feature = "cli"),
    ignore = "needs --features cli; run by scripts/test"
)]
fn hosts_later_library_has_dynamic_tls_whatever_name_ld_so_is_started_by() {
    use crate::common::{Host, Scratch, run};
    let scratch = Scratch::new();
    let owner = "__thread char block[4096]; void *own(void) { return block; }";
    scratch.c("libowner.so", owner, &[]);
    let opener = r#"#include <dlfcn.h>
        __attribute__((constructor)) void start(void) {
            dlopen("./libowner.so", RTLD_NOW | RTLD_GLOBAL);
        }"#;
    scratch.c("libopener.so", opener, &[]);
    let user = r#"#include <pthread.h>
        extern __thread char block[4096];
        void *own(void);
        void *differs(void *yes) { return own() == block ? 0 : yes; }
        int main(void) {
            pthread_t thread;
            void *result;
            pthread_create(&thread, 0, differs, "");
            pthread_join(thread, &result);
            return result || differs("");
        }"#;
    scratch.c("libuser.so", user, &["-mtls-dialect=gnu2"]);
    std::os::unix::fs::symlink("/lib64/ld-linux-x86-64.so.2", scratch.join("start")).unwrap();
    for host in [Host::System, Host::Dynamic] {
        let mut command = std::process::Command::new(scratch.join("start"));
        command
            .args(["--preload", "./libopener.so"])
            .arg(host.path());
        run(command
            .args(["run", "./libuser.so"])
            .current_dir(scratch.path()))
        .success();
    }
}

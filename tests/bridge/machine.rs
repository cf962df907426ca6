//! A static host uses the machine's own libm, iconv and NSS modules, and asks its libc what exists.

use crate::binding::{importer, stand_in_libc};
use crate::common::{Host, Scratch, repository, run};
use crate::{behaves_as_on_glibc, same_output, source};
use std::process::Command;

on_static_hosts!(
    libm_is_the_machines,
    libm_and_libresolv_are_in_scope_only_where_they_are_needed,
    a_library_linked_without_libm_still_finds_it,
    iconv_is_glibcs,
    nss_modules_answer_in_the_configured_order,
    a_function_that_only_the_machine_has_aborts_when_called,
    stubs_are_listed_and_can_be_refused,
    only_a_strong_import_of_a_public_function_gets_a_stub,
    an_error_blames_a_newer_glibc_only_for_a_newer_version,
);

/// Why a library that imports only `name@version` does not load.
fn refusal(host: Host, scratch: &Scratch, name: &str, version: &str) -> String {
    let library = importer(
        scratch,
        &[name],
        &stand_in_libc(scratch, &[(version, name)]),
    );
    run(host.command().arg("load").arg(library))
        .exited_with(1)
        .stderr
}

fn libm_is_the_machines(host: Host) {
    let output = behaves_as_on_glibc(host, "libm.c");
    assert!(output.contains("exp is in libm.so.6"), "{output}");
}

fn libm_and_libresolv_are_in_scope_only_where_they_are_needed(host: Host) {
    let text = r#"#include <dlfcn.h>
        #include <stdio.h>
        int y1 = 5, ns_get16 = 6;
        extern char cbrt[] __attribute__((weak));
        static void show(void *scope) {
            const char *names[] = {"cos", "ldexp", "ns_initparse", "malloc"};
            for (int i = 0; i < 4; i++) putchar(dlsym(scope, names[i]) ? 'y' : 'n');
            putchar(' ');
        }
        int main(void) {
            printf("%d %d %d ", ++y1, ++ns_get16, !cbrt);
            show(dlopen("libc.so.6", RTLD_NOW));
            show(dlopen("libm.so.6", RTLD_NOW));
            show(dlopen("libresolv.so.2", RTLD_NOW));
            show(RTLD_DEFAULT);
            dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL);
            show(RTLD_DEFAULT);
            return 0;
        }"#;
    let scratch = Scratch::new();
    let library = scratch.c("main.so", text, &["-fno-builtin", "-D_GNU_SOURCE"]);
    let output = same_output(host, &scratch, &library);
    assert_eq!(output, "6 7 1 nyny yyny nyyy nyny yyny ");
}

fn a_library_linked_without_libm_still_finds_it(host: Host) {
    let text = "double sqrt(double); int main(int count) { return sqrt(49 * count); }";
    let library = Scratch::new().c("main.so", text, &["-fno-builtin", "-w"]);
    run(&mut host.run_command(&library)).exited_with(7);
    run(host.command().args(["run", "--lazy"]).arg(&library)).exited_with(7);
}

fn iconv_is_glibcs(host: Host) {
    behaves_as_on_glibc(host, "iconv.c");
}

#[test]
#[ignore = "needs Python and Debian 12's iconv; run by scripts/test"]
fn the_table_of_transliterations_is_current() {
    run(Command::new(repository("scripts/gen-translit")).arg("--check")).success();
}

fn nss_modules_answer_in_the_configured_order(host: Host) {
    let (scratch, module) = (Scratch::new(), source("nss_module.c"));
    scratch.compile("libnss_old.so.2", &module, &["-DSERVICE=old"]);
    let modern = ["-DSERVICE=modern", "-DMODERN"];
    scratch.compile("libnss_modern.so.2", &module, &modern);
    let library = scratch.compile("main.so", source("nss.c"), &["-w"]);
    let [expected, actual] = [Host::System, host].map(|host| {
        let mut command = host.run_command(&library);
        run(command.env("LD_LIBRARY_PATH", scratch.path()))
            .success()
            .stdout
    });
    assert!(expected.contains("ada: 0, from the module"), "{expected}");
    assert!(expected.contains("127.7.7.9 631, tuple.test"), "{expected}");
    for (expected, actual) in expected.lines().zip(actual.lines()) {
        assert_eq!(actual, expected);
    }
    assert_eq!(actual, expected);
}

/// Sun RPC, which glibc keeps only for old programs.
const CALLS_RPC: &str = r#"__asm__(".symver svc_run, svc_run@GLIBC_2.2.5");
    void svc_run(void);
    int main(int count, char **words) { if (count > 1) svc_run(); return 7; }"#;

fn a_function_that_only_the_machine_has_aborts_when_called(host: Host) {
    let library = Scratch::new().c("main.so", CALLS_RPC, &[]);
    run(&mut host.run_command(&library)).exited_with(7);
    let called = run(host.run_command(&library).arg("now"));
    assert_eq!(called.status.code(), None, "{}", called.report());
    assert!(called.stderr.contains("svc_run"), "{}", called.report());
}

fn stubs_are_listed_and_can_be_refused(host: Host) {
    let library = Scratch::new().c("main.so", CALLS_RPC, &[]);
    let with = |arguments: &[&str]| run(host.command().args(arguments).arg(&library));
    let text = with(&["explain"]).success().stdout;
    assert!(text.contains("svc_run@GLIBC_2.2.5 in "), "{text}");
    let json = with(&["explain", "--json"]).success().stdout;
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    let stub = serde_json::json!({"library": library, "name": "svc_run", "version": "GLIBC_2.2.5"});
    assert_eq!(json["stubs"], serde_json::json!([stub]));

    let error = with(&["load", "--refuse-libc-stubs"]).exited_with(1).stderr;
    assert!(
        error.contains("svc_run") && error.contains("refuses stubs"),
        "{error}"
    );
}

fn only_a_strong_import_of_a_public_function_gets_a_stub(host: Host) {
    let weak = r#"#include <dlfcn.h>
        __asm__(".symver svc_run, svc_run@GLIBC_2.2.5");
        void svc_run(void) __attribute__((weak));
        int main(void) { return svc_run || dlvsym(0, "svc_run", "GLIBC_2.2.5"); }"#;
    let scratch = Scratch::new();
    run(&mut host.run_command(&scratch.c("weak.so", weak, &["-D_GNU_SOURCE"]))).success();

    for (version, name) in [
        ("GLIBC_2.2.5", "svc_fdset"),
        ("GLIBC_2.2.5", "no_libc_has_this"),
        ("GLIBC_2.3", "svc_run"),
        ("GLIBC_PRIVATE", "__libc_rpc_getport"),
    ] {
        let error = refusal(host, &scratch, name, version);
        assert!(error.contains(&format!("{name}@{version}")), "{error}");
    }
}

fn an_error_blames_a_newer_glibc_only_for_a_newer_version(host: Host) {
    let scratch = Scratch::new();
    for (version, name, reason) in [
        ("GLIBC_2.2.5", "svc_fdset", "this machine's glibc has some"),
        ("GLIBC_2.2.5", "novel", "nor this machine's glibc"),
        ("GLIBC_2.99", "novel", "newer glibc"),
    ] {
        let error = refusal(host, &scratch, name, version);
        assert!(error.contains(reason), "{error}");
        assert_eq!(
            error.contains("newer glibc"),
            version == "GLIBC_2.99",
            "{error}"
        );
    }
}

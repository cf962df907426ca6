//! Static hosts on machines that are laid out otherwise: each test makes a small root and enters it.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::binding::{importer, stand_in_libc};
use crate::common::{Finished, Host, Scratch, fixture, run};

const GLIBC: &str = "/usr/lib/x86_64-linux-gnu";
const MUSL: &str = "/lib/ld-musl-x86_64.so.1";

on_static_hosts!(
    glibcs_parts_are_found_in_lib64,
    glibcs_parts_are_found_beside_the_shells_loader,
    users_come_from_the_roots_nsswitch_conf,
    the_bridge_alone_serves_a_machine_without_glibc,
);

struct Root(Scratch);

impl Root {
    fn new(host: Host) -> Root {
        let root = Root(Scratch::new());
        root.copy(host.path(), "host");
        root
    }

    fn copy(&self, from: impl AsRef<Path>, to: &str) {
        fs::copy(from, self.0.join(to)).unwrap();
    }

    fn copy_glibc(&self, directory: &str, names: &str) {
        for name in names.split(' ') {
            self.copy(format!("{GLIBC}/{name}"), &format!("{directory}/{name}"));
        }
    }

    /// Runs the `main` of `library` with `program`, and an environment that has only `variables`.
    fn run(&self, program: &str, library: &str, variables: &[(&str, &str)]) -> Finished {
        let mut command = Command::new("/usr/bin/unshare");
        command.env_clear().envs(variables.iter().copied());
        command
            .args(["--map-root-user", "--root"])
            .arg(self.0.path());
        run(command.args([program, "run", library]))
    }

    fn output(&self, library: &str) -> String {
        self.run("/host", library, &[]).success().stdout
    }

    fn compile_for_musl(&self, name: &str, text: &str, flags: &[&str]) {
        let mut compiler = Command::new("musl-gcc");
        compiler
            .current_dir(self.0.path())
            .args(["-fPIC", "-shared", "-o"]);
        compiler
            .arg(self.0.join(name))
            .arg(self.0.write("source.c", text));
        run(compiler.args(flags)).success();
    }

    /// A root with musl, and at `/oracle` a program that uses musl's own loader.
    fn with_musl() -> Root {
        let root = Root::new(Host::StaticMusl);
        root.copy(MUSL, &MUSL[1..]);
        let mut compiler = Command::new("musl-gcc");
        compiler.arg(fixture("system-host.c")).arg("-o");
        run(compiler.arg(root.0.join("oracle"))).success();
        root
    }

    /// A root with an NSS module, and a `main.so` that prints a user from it and one from the file.
    fn with_users(host: Host) -> Root {
        let root = Root::new(host);
        root.copy_glibc("usr/lib", "libc.so.6 libnss_compat.so.2");
        let module = fixture("bridge/nss_module.c");
        root.0
            .compile("usr/lib/libnss_old.so.2", module, &["-DSERVICE=old"]);
        root.0
            .write("etc/passwd", "#gone:x:7:7:::\nlocal:x:7:7:::\n");
        let text = r#"#include <pwd.h>
            #include <stdio.h>
            static const char *name(int id) {
                static char buffer[4000];
                struct passwd entry, *found;
                getpwuid_r(id, &entry, buffer, sizeof buffer, &found);
                return found ? found->pw_name : "nobody";
            }
            int main(void) { return printf("%s", name(7)) < 0 || printf(" %s", name(70001)) < 0; }"#;
        root.0.c("main.so", text, &[]);
        root
    }

    fn same_output_as_musl(&self, library: &str, variables: &[(&str, &str)]) -> String {
        let [expected, actual] =
            ["/oracle", "/host"].map(|it| self.run(it, library, variables).success().stdout);
        assert_eq!(actual, expected);
        actual
    }
}

/// Needs a character set that only a module has, and a function that only the machine's libm has.
const USES_PARTS: &str = r#"#define _GNU_SOURCE
    #include <iconv.h>
    #include <math.h>
    #include <stdio.h>
    int main(int count, char **words) {
        char *from = "a", to[8] = "", *end = to;
        size_t left = 1, room = sizeof to;
        iconv(iconv_open("IBM500", "UTF-8"), &from, &left, &end, &room);
        return printf("%hhx %d", to[0], (int)fminimum_mag_numf128(count + 8, 20)) < 0;
    }"#;

fn uses_parts_in(root: &Root, directory: &str) {
    let names = "libc.so.6 libm.so.6 ld-linux-x86-64.so.2 gconv/IBM500.so";
    root.copy_glibc(
        directory,
        &format!("{names} gconv/gconv-modules.d/gconv-modules-extra.conf"),
    );
    root.0.c("main.so", USES_PARTS, &["-lm"]);
    assert_eq!(root.output("/main.so"), "81 9");
}

fn glibcs_parts_are_found_in_lib64(host: Host) {
    uses_parts_in(&Root::new(host), "usr/lib64");
}

fn glibcs_parts_are_found_beside_the_shells_loader(host: Host) {
    let root = Root::new(host);
    let loader = "-Wl,--dynamic-linker=/store/glibc/lib/ld-linux-x86-64.so.2";
    let source = root.0.write("sh.c", "int main(void) {}");
    root.0.program("bin/sh", source, &[loader]);
    uses_parts_in(&root, "store/glibc/lib");
}

fn users_come_from_the_roots_nsswitch_conf(host: Host) {
    let root = Root::with_users(host);
    for (services, users) in [
        ("compat old", "local ada"),
        ("files [NOTFOUND=return] old", "local nobody"),
        ("old", "nobody ada"),
    ] {
        let lines = format!("# passwd: files\ngroup: files\n passwd:\t{services}\n");
        root.0.write("etc/nsswitch.conf", lines);
        assert_eq!(root.output("/main.so"), users, "{services}");
    }
}

#[test]
#[ignore = "needs a static build and user namespaces; run by scripts/test"]
fn static_glibc_follows_the_plus_lines_of_compat() {
    let root = Root::with_users(Host::StaticGlibc);
    root.0
        .write("etc/nsswitch.conf", "passwd: compat\npasswd_compat: old\n");
    assert_eq!(root.output("/main.so"), "local nobody");
    root.0.write("etc/passwd", "local:x:7:7:::\n+::::::\n");
    assert_eq!(root.output("/main.so"), "local ada");
}

fn the_bridge_alone_serves_a_machine_without_glibc(host: Host) {
    let root = Root::new(host);
    root.0.write("etc/passwd", "local:x:7:7:::\n");
    let text = r#"#include <math.h>
        #include <pwd.h>
        #include <stdio.h>
        int main(int count, char **words) {
            return printf("%.3f %s", sin(count), getpwuid(7)->pw_name) < 0;
        }"#;
    root.0.c("main.so", text, &["-lm"]);
    assert_eq!(root.output("/main.so"), "0.841 local");

    let flags = stand_in_libc(&root.0, &[("GLIBC_2.2.5", "svc_run")]);
    importer(&root.0, &["svc_run"], &flags);
    let error = root.run("/host", "/importer.so", &[]).exited_with(1).stderr;
    assert!(
        error.contains("svc_run") && error.contains("finds no glibc"),
        "{error}"
    );
}

#[test]
#[ignore = "needs the musl target and user namespaces; run by scripts/test"]
fn static_musl_converts_with_musls_character_sets_where_there_are_no_modules() {
    let text = r#"#include <errno.h>
        #include <iconv.h>
        #include <stdio.h>
        #include <string.h>
        static void convert(const char *to, const char *from, char *text) {
            unsigned char output[64], *end = output;
            size_t left = strlen(text);
            iconv_t converter = iconv_open(to, from);
            size_t room;
            do room = 4, errno = 0;
            while (iconv(converter, &text, &left, (char **)&end, &room) && errno == E2BIG);
            printf("%d %zu ", errno, left);
            for (unsigned char *byte = output; byte < end; byte++) printf("%02x", *byte);
            puts("");
        }
        int main(void) {
            convert("KOI8-R", "UTF-8", "даж€a");
            convert("KOI8-R//TRANSLIT", "UTF-8", "даж€a");
            convert("ISO-8859-1", "KOI8-R", "ab\xc4");
            convert("UTF-8", "ISO-2022-JP", "a\x1b$BF|K\\\x1b(Bz");
            convert("UTF-8", "UTF-16", "\xff\xfe\xe5\x65\x2c\x67\x9e\x8a");
            return 0;
        }"#;
    let root = Root::new(Host::StaticMusl);
    let library = root.0.c("main.so", text, &[]);
    let on_glibc = run(&mut Host::System.run_command(&library))
        .success()
        .stdout;
    assert!(on_glibc.starts_with("84 4 c4c1d6\n"), "{on_glibc}");
    assert_eq!(root.output("/main.so"), on_glibc);
}

const SHOWS_PLACE: &str = r#"#include <stdio.h>
    const char *place(void);
    int main(void) { return printf("%s", place()) < 0; }"#;

fn place_library(root: &Root, directory: &str) {
    let text = format!("const char *place(void) {{ return \"{directory}\"; }}");
    root.compile_for_musl(&format!("{directory}/libplace.so"), &text, &[]);
}

#[test]
#[ignore = "needs the musl target, musl-gcc and user namespaces; run by scripts/test"]
fn static_musl_searches_as_musl_does() {
    let root = Root::with_musl();
    for directory in ["usr/lib", "usr/local/lib", "listed", "own", "chosen"] {
        place_library(&root, directory);
    }
    root.compile_for_musl("usr/local/lib/main.so", SHOWS_PLACE, &["-Lown", "-lplace"]);
    assert_eq!(root.same_output_as_musl("main.so", &[]), "usr/local/lib");
    root.0.write(
        "etc/ld-musl-x86_64.path",
        "/absent:/listed\n/usr/local/lib\n",
    );
    assert_eq!(root.same_output_as_musl("main.so", &[]), "listed");

    // Only the top library has a path, and only the one in the middle needs libplace.
    root.compile_for_musl("own/libmiddle.so", SHOWS_PLACE, &["-Lown", "-lplace"]);
    for tags in ["-Wl,--enable-new-dtags", "-Wl,--disable-new-dtags"] {
        let flags = [
            tags,
            "-Wl,-rpath,$ORIGIN/own,--no-as-needed",
            "-Lown",
            "-lmiddle",
        ];
        root.compile_for_musl("top.so", "", &flags);
        assert_eq!(root.same_output_as_musl("/top.so", &[]), "own");
        let chosen = [("LD_LIBRARY_PATH", "/chosen")];
        assert_eq!(root.same_output_as_musl("/top.so", &chosen), "chosen");
    }
}

#[test]
#[ignore = "needs the musl target, musl-gcc and user namespaces; run by scripts/test"]
fn static_musl_keeps_loaded_what_musl_built_code_expects_to_stay() {
    let root = Root::with_musl();
    for directory in ["usr/lib", "own"] {
        place_library(&root, directory);
    }
    let text = r#"#include <dlfcn.h>
        #include <stdio.h>
        static int stays(const char *path) {
            return !dlclose(dlopen(path, RTLD_NOW)) && dlopen(path, RTLD_NOW | RTLD_NOLOAD);
        }
        int main(void) {
            printf("%d %d", stays("/usr/lib/libplace.so"), stays("/own/libplace.so"));
            void *math = dlopen("libm.so", RTLD_NOW);
            return printf(" %d", math && dlsym(math, "cos")) < 0;
        }"#;
    root.compile_for_musl("for-musl.so", text, &[]);
    assert_eq!(root.same_output_as_musl("/for-musl.so", &[]), "1 1 1");
    // Other callers can unload a plugin, though not a library of the distribution.
    root.0.c("for-glibc.so", text, &[]);
    assert_eq!(root.output("/for-glibc.so"), "1 0 0");
}

#[test]
#[ignore = "needs --features cli, a static build and musl-gcc; run by scripts/test"]
fn a_glibc_host_says_that_a_plugin_needs_musl() {
    let root = Root(Scratch::new());
    root.compile_for_musl("debian.so", "int plugin;", &["-Wl,--no-as-needed"]);
    let soname = ["-nostdlib", "-Wl,-soname,libc.musl-x86_64.so.1"];
    root.0.c("stand-in.so", "", &soname);
    root.0
        .c("alpine.so", "int plugin;", &["-nostdlib", "stand-in.so"]);
    for host in [Host::Dynamic, Host::StaticGlibc] {
        for plugin in ["debian.so", "alpine.so"] {
            let error = run(host.command().arg("load").arg(root.0.join(plugin)))
                .exited_with(1)
                .stderr;
            assert!(
                error.contains("needs musl") && error.contains(plugin),
                "{error}"
            );
        }
    }
}

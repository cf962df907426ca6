//! What programs see of the loader itself: the words of `dlerror`, and how they were started.
#![cfg(target_arch = "x86_64")]

mod common;

use std::fs;
use std::process::Command;

use common::stage::BESIDE;
use common::{Host, Scratch, fixture, run};

fn dlerror_has_glibcs_words(host: Host) {
    let scratch = Scratch::new();
    let (value, asker) = (
        "int value(void) { return 1; }",
        "int value(void); int ask(void) { return value(); }",
    );
    let versioned = |script| {
        scratch.write("versions", script);
        scratch.c("libvalue.so", value, &["-Wl,--version-script=versions"]);
    };
    versioned("NEW { value; };");
    scratch.c("version.so", asker, &["-lvalue", "-Wl,-rpath,."]);
    versioned("OLD { value; };");
    scratch.c("undefined.so", asker, &[]);
    let gone = scratch.c("libgone.so", "", &[]);
    scratch.c("needy.so", "", &["-lgone", BESIDE]);
    fs::remove_file(gone).unwrap();
    let mut narrow = fs::read(scratch.c("nodlopen.so", "", &["-Wl,-z,nodlopen"])).unwrap();
    narrow[4] = 1;
    scratch.write("narrow.so", narrow);
    scratch.write("short.so", "text");
    scratch.write("text.so", "text ".repeat(50));
    let program = scratch.write("program.c", "int main(void) {}");
    scratch.program("pie.so", &program, &["-pie", "-fPIE"]);
    scratch.program("fixed.so", &program, &["-no-pie"]);

    let main = scratch.compile("main.so", fixture("dlfcn/wording.c"), &[]);
    let files = "absent version undefined needy nodlopen narrow short text pie fixed text.so/below";
    let mut names: Vec<_> = files
        .split(' ')
        .map(|name| format!("./{name}.so"))
        .collect();
    names.extend(["libabsent.so.1".into(), "/".into()]);
    let texts = |host: Host| run(host.run_command(&main).args(&names)).success().stdout;
    assert_eq!(texts(host), texts(Host::System));
}

on_our_hosts! { dlerror_has_glibcs_words }

#[test]
#[ignore = "needs --features cli and patchelf; run by scripts/test"]
fn program_that_ld_so_starts_keeps_its_origin_and_ld_sos_library_path() {
    let scratch = Scratch::new();
    scratch.c("bin/private/libfirst.so", "", &[]);
    scratch.c("given/libsecond.so", "", &[]);
    let main = "int main(void) { return 0; }";
    scratch.c("given/main.so", main, &["-Lgiven", "-lsecond"]);
    for host in [Host::System, Host::Dynamic] {
        fs::copy(host.path(), scratch.join("bin/host")).unwrap();
        let mut patch = Command::new("patchelf");
        patch.args(["--set-rpath", "$ORIGIN/private"]);
        run(patch.arg(scratch.join("bin/host"))).success();
        for name in ["libfirst.so", "main.so"] {
            let mut command = Command::new("/lib64/ld-linux-x86-64.so.2");
            command.args([
                "--argv0",
                "other",
                "--library-path",
                "given",
                "bin/host",
                "load",
                name,
            ]);
            run(command.current_dir(scratch.path())).success();
        }
    }
}

#[test]
#[cfg_attr(
    not(feature = "cli"),
    ignore = "needs --features cli; run by scripts/test"
)]
fn dynamic_host_does_not_require_what_glibc_2_17_lacks() {
    let bytes = fs::read(Host::Dynamic.path()).unwrap();
    let file = goblin::elf::Elf::parse(&bytes).unwrap();
    let is_required =
        |it: &goblin::elf::Sym| it.is_import() && it.st_bind() != goblin::elf::sym::STB_WEAK;
    let required = file.dynsyms.iter().filter(is_required);
    let names: Vec<_> = required.map(|it| &file.dynstrtab[it.st_name]).collect();
    assert!(names.contains(&"dl_iterate_phdr"));
    for name in [
        "__cxa_thread_atexit_impl",
        "_dl_find_object",
        "gettid",
        "statx",
    ] {
        assert!(!names.contains(&name), "{name}");
    }
}

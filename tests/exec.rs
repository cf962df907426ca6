//! `sograft exec` and `Program`: a program behaves as it does when the system starts it.
#![cfg(target_arch = "x86_64")]

mod common;

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use common::{Finished, Host, Scratch, fixture, in_fresh_process, run};
use sograft::{ErrorKind, Program};

on_our_hosts!(
    libcs_variables_stay_coherent,
    a_program_may_define_libcs_variables,
    a_program_shares_with_its_libraries,
    every_thread_gets_the_programs_tls,
    a_program_finds_itself,
    a_cxx_program_runs,
    the_process_ends_as_the_program_does,
    path_is_searched_and_scripts_run,
    what_cannot_run_is_named_with_the_cause,
    ls_runs,
    sqlite3_runs,
    git_runs,
    perl_runs,
    python_passes_its_json_tests,
);

/// The ways to link a program: it may go anywhere, or at one address; it calls through a PLT or not.
const LINKINGS: [&[&str]; 3] = [
    &["-fPIE", "-pie"],
    &["-fno-PIE", "-no-pie"],
    &["-fPIE", "-pie", "-fno-plt", "-Wl,-z,now"],
];

fn start(host: Option<Host>, scratch: &Scratch, words: &[&str]) -> Finished {
    let mut command = Command::new(host.map_or(OsStr::new(words[0]), |it| it.path().as_os_str()));
    match host {
        Some(_) => command.arg("exec").args(words),
        None => command.args(&words[1..]),
    };
    let path = "shadow:bin:/usr/bin:/bin";
    let command = command
        .env_clear()
        .env("PATH", path)
        .env("HOME", scratch.path());
    run(command.current_dir(scratch.path()))
}

/// Requires the output and the end that the system's loader gives, and returns them.
#[track_caller]
fn same(host: Host, scratch: &Scratch, words: &[&str]) -> Finished {
    let [expected, actual] = [None, Some(host)].map(|host| start(host, scratch, words));
    assert_eq!(actual.stdout, expected.stdout, "{}", actual.report());
    assert_eq!(actual.stderr, expected.stderr, "{}", actual.report());
    assert_eq!(actual.status, expected.status, "{}", actual.report());
    actual
}

/// Builds a fixture in each way, and compares. Gives the last result.
#[track_caller]
fn same_however_linked(
    host: Host,
    scratch: &Scratch,
    source: &str,
    flags: &[&str],
    words: &[&str],
) -> Finished {
    let results = LINKINGS.map(|linking| {
        let source = fixture(&format!("exec/{source}"));
        scratch.program("program", source, &[linking, flags].concat());
        same(host, scratch, &[&["./program"], words].concat())
    });
    results.into_iter().next_back().unwrap()
}

fn build(scratch: &Scratch, name: &str, source: &str, flags: &[&str]) {
    scratch.program(name, scratch.write(&format!("{name}.c"), source), flags);
}

fn write_with_mode(scratch: &Scratch, name: &str, contents: impl AsRef<[u8]>, mode: u32) {
    fs::set_permissions(scratch.write(name, contents), Permissions::from_mode(mode)).unwrap();
}

fn libcs_variables_stay_coherent(host: Host) {
    let (scratch, words) = (Scratch::new(), ["-a", "-bvalue", "-z", "operand"]);
    let finished = same_however_linked(host, &scratch, "variables.c", &["-lm"], &words).success();
    assert!(finished.stdout.ends_with("LAST=yes\n"));
}

fn a_program_may_define_libcs_variables(host: Host) {
    let scratch = Scratch::new();
    let source = "#include <argp.h>
        const char *argp_program_version = \"version 7\";
        int main(int argc, char **argv) { return argp_parse(&(struct argp){0}, argc, argv, 0, 0, 0); }";
    build(&scratch, "program", source, &[]);
    let finished = same(host, &scratch, &["./program", "--version"]).success();
    assert_eq!(finished.stdout, "version 7\n");
}

fn a_program_shares_with_its_libraries(host: Host) {
    let scratch = Scratch::new();
    scratch.compile("lib/libshared.so", fixture("exec/library.c"), &["-lm"]);
    // Only the program's DT_RPATH leads to what the plugin needs.
    scratch.c("lib/libdeep.so", "int deep = 9;", &[]);
    let plugin = "#include <stdio.h>
        extern int counter, deep; const char *who(void);
        void greet(void) { fprintf(stderr, \"%s %d %d\\n\", who(), counter, deep); }";
    scratch.c("lib/plugin.so", plugin, &["-Llib", "-ldeep"]);
    let rpath = "-Wl,--disable-new-dtags,-rpath,$ORIGIN/lib";
    let flags = ["-Llib", "-lshared", rpath];
    let finished = same_however_linked(host, &scratch, "linked.c", &flags, &["last"]);
    assert_eq!(finished.exited_with(3).stderr, "the program 31 9\n");
}

fn every_thread_gets_the_programs_tls(host: Host) {
    let scratch = Scratch::new();
    let plugin = "__thread int own = 6; int value(void) { return own; }";
    scratch.c("plugin.so", plugin, &["-ftls-model=initial-exec"]);
    for initial in [0, 42] {
        let flag = format!("-DINITIAL={initial}");
        let finished = same_however_linked(host, &scratch, "tls.c", &[&flag], &[]).success();
        assert!(finished.stdout.contains(&format!("timer: {initial} 0 0 6")));
    }
}

fn a_program_finds_itself(host: Host) {
    let scratch = Scratch::new();
    same_however_linked(host, &scratch, "location.c", &[], &[]).success();
    symlink("../program", scratch.join("bin/alias")).unwrap();
    let finished = same(host, &scratch, &["alias"]).success();
    assert!(finished.stdout.ends_with("it ran itself\n"));
}

fn a_cxx_program_runs(host: Host) {
    let finished = same_however_linked(host, &Scratch::new(), "streams.cc", &[], &[]).success();
    assert_eq!(finished.stderr, "local caught\n");
}

fn the_process_ends_as_the_program_does(host: Host) {
    let scratch = Scratch::new();
    let source = "#include <pthread.h>
        #include <signal.h>
        #include <stdio.h>
        #include <stdlib.h>
        static void *outlive(void *main) { pthread_join((pthread_t)main, 0); puts(\"last\"); return 0; }
        int main(int argc, char **argv) {
            pthread_t thread;
            printf(\"unflushed\");
            switch (*argv[1]) {
            case 'e': exit(200);
            case 's': raise(atoi(argv[2]));
            case 't': pthread_create(&thread, 0, outlive, (void *)pthread_self()); pthread_exit(0);
            }
            return 77;
        }";
    build(&scratch, "program", source, &[]);
    for (word, status) in [("return", 77), ("exit", 200), ("thread", 0)] {
        same(host, &scratch, &["./program", word]).exited_with(status);
    }
    for signal in [libc::SIGTERM, libc::SIGPIPE, libc::SIGSEGV] {
        let finished = same(
            host,
            &scratch,
            &["./program", "signal", &signal.to_string()],
        );
        assert_eq!(finished.status.signal(), Some(signal));
    }
}

fn path_is_searched_and_scripts_run(host: Host) {
    let scratch = Scratch::new();
    let source = "#include <stdio.h>
        int main(int argc, char **argv) { while (*argv) printf(\"[%s]\", *argv++); }";
    build(&scratch, "bin/show", source, &[]);
    write_with_mode(&scratch, "shadow/show", "not executable", 0o644);
    write_with_mode(&scratch, "bin/inner", "#! bin/show  two words \n", 0o755);
    write_with_mode(&scratch, "bin/outer", "#!bin/inner\n", 0o755);
    let finished = same(host, &scratch, &["show", "--now", "", "--", "-L"]);
    assert_eq!(finished.stdout, "[show][--now][][--][-L]");
    let finished = same(host, &scratch, &["outer", "x"]);
    assert_eq!(
        finished.stdout,
        "[bin/show][two words][bin/inner][bin/outer][x]"
    );
    let renamed = start(Some(host), &scratch, &["--argv0", "other", "show"]);
    assert_eq!(renamed.stdout, "[other]");
}

fn what_cannot_run_is_named_with_the_cause(host: Host) {
    let (scratch, main) = (Scratch::new(), "int main(void) { return 0; }");
    build(&scratch, "static", main, &["-static"]);
    scratch.c("libgone.so", "int gone;", &[]);
    build(&scratch, "needy", main, &["-lgone"]);
    let reader = "extern int gone; int main(void) { return gone; }";
    build(
        &scratch,
        "copier",
        reader,
        &["-lgone", "-Wl,-rpath,$ORIGIN"],
    );
    scratch.c("libgone.so", "", &[]);
    let large = "__thread char large[100000]; int main(void) { return *large; }";
    build(&scratch, "large", large, &[]);
    let allocator = format!("void free(void *block) {{}} {main}");
    build(&scratch, "allocator", &allocator, &[]);
    let whole = fs::read(scratch.join("needy")).unwrap();
    write_with_mode(&scratch, "forbidden", &whole, 0o644);
    write_with_mode(&scratch, "truncated", &whole[..2000], 0o755);
    write_with_mode(&scratch, "text", "echo this has no interpreter", 0o755);
    write_with_mode(&scratch, "circle", "#!./circle", 0o755);
    for (name, status, cause) in [
        ("absent", 127, "no such program on PATH"),
        ("./absent", 127, "no such file"),
        ("./needy", 127, "libgone.so"),
        ("./copier", 127, "undefined symbol: gone"),
        ("./static", 126, "static program"),
        ("./libgone.so", 126, "no PT_INTERP"),
        ("./large", 126, "SOGRAFT_PROGRAM_TLS=100000"),
        ("./allocator", 126, "replaces malloc"),
        ("./forbidden", 126, "no permission"),
        ("./truncated", 126, "truncated"),
        ("./text", 126, "ELF"),
        ("./circle", 126, "#! interpreters"),
        ("/usr", 126, "not a regular file"),
    ] {
        let message = start(Some(host), &scratch, &[name])
            .exited_with(status)
            .stderr;
        assert!(
            message.contains(name) && message.contains(cause),
            "{message}"
        );
    }
}

fn ls_runs(host: Host) {
    let scratch = Scratch::new();
    scratch.write("files/one", "1");
    let listing = same(host, &scratch, &["ls", "files", "-l", "--width", "40"]).success();
    assert!(listing.stdout.ends_with(" one\n"));
    same(host, &scratch, &["ls", "--no-such-option"]).exited_with(2);
}

fn sqlite3_runs(host: Host) {
    let query = "create table t(x); insert into t values (6), (7); select sum(x), sqrt(4) from t";
    let finished = same(host, &Scratch::new(), &["sqlite3", ":memory:", query]);
    assert_eq!(finished.success().stdout, "13|2.0\n");
}

fn git_runs(host: Host) {
    let scratch = Scratch::new();
    scratch.write("file", "needle\n");
    scratch.write(".gitconfig", "[user]\nname = A\nemail = a@example.org\n");
    for words in [&["init"][..], &["add", "file"], &["commit", "-m", "First"]] {
        start(Some(host), &scratch, &[&["git"], words].concat()).success();
    }
    let log = same(host, &scratch, &["git", "log", "--patch"]).success();
    assert!(log.stdout.ends_with("+needle\n"));
    same(host, &scratch, &["git", "grep", "--threads=2", "needle"]).success();
    same(
        host,
        &scratch,
        &["git", "-c", "alias.x=!echo $GIT_PREFIX.", "x"],
    )
    .success();
}

fn perl_runs(host: Host) {
    let script = r#"use threads; use POSIX; $0 = "renamed"; $ENV{WORD} = "passed";
        print threads->create(sub { floor(6.5) * 7 })->join, " $^X ", `echo \$WORD`; exit 5"#;
    let finished = same(host, &Scratch::new(), &["perl", "-e", script]).exited_with(5);
    assert_eq!(finished.stdout, "42 /usr/bin/perl passed\n");
}

fn python_passes_its_json_tests(host: Host) {
    let words = ["/usr/bin/python3", "-m", "test", "test_json"];
    let finished = start(Some(host), &Scratch::new(), &words).success();
    assert!(finished.stdout.contains("SUCCESS"), "{}", finished.report());
}

#[test]
#[ignore = "needs a static build; run by scripts/test"]
fn a_rust_program_hands_over_a_process_as_c_would() {
    let scratch = Scratch::new();
    let source = "#include <signal.h>
        #include <stdio.h>
        #include <stdlib.h>
        int main(int argc, char **argv) {
            stack_t stack;
            sigaltstack(0, &stack);
            printf(\"%s %s %s %d %d %d\", argv[0], argv[1], getenv(\"FROM_HOST\"), stack.ss_flags == SS_DISABLE,
                   signal(SIGPIPE, SIG_DFL) == SIG_DFL, signal(SIGSEGV, SIG_DFL) == SIG_DFL);
        }";
    build(&scratch, "program", source, &[]);
    for host in [Host::StaticGlibc, Host::StaticMusl] {
        let host = host.link(&fixture("exec/host.rs"), &scratch);
        let finished = run(Command::new(host).arg(scratch.join("program"))).success();
        assert_eq!(finished.stdout, "NotFound, renamed word yes 1 1 1");
    }
}

#[test]
fn a_taken_address_is_an_error() {
    in_fresh_process(|| {
        let (scratch, main) = (Scratch::new(), "int main(void) { return 1; }");
        build(
            &scratch,
            "program",
            main,
            &["-no-pie", "-Wl,-Ttext-segment=0x700000"],
        );
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: the mapping replaces nothing, and the program does not get to run.
        let error = unsafe {
            assert_eq!(
                libc::mmap(0x701000 as _, 4096, 0, flags, -1, 0),
                0x701000 as _
            );
            Program::new(scratch.join("program")).exec()
        };
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(
            error.to_string().contains("cannot go at 0x700000"),
            "{error}"
        );
    });
}

//! The verbs that run a library, and `check`.
#![cfg(feature = "cli")]

mod common;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use common::{Finished, Host, Scratch, fixture, run};
use serde_json::Value;

fn sograft(scratch: &Scratch, words: &str) -> Finished {
    run(Host::Dynamic
        .command()
        .args(words.split_whitespace())
        .current_dir(scratch.path()))
}

#[test]
fn run_gives_the_guest_the_process_that_a_c_host_would() {
    let guest = Scratch::new().compile("guest.so", fixture("apps/guest.c"), &[]);
    let words = [&b"--help"[..], b"--", b"-L", b"", b"--lazy", b"\xff\xfe"].map(OsStr::from_bytes);
    let [ours, oracle] = [Host::Dynamic, Host::System].map(|host| {
        run(host
            .run_command(&guest)
            .args(words)
            .env("GREETING", "hello"))
        .exited_with(7)
        .stdout
    });
    assert_eq!(ours, oracle);
    assert!(
        ours.contains("[--help][--][-L][][--lazy][\\xff\\xfe]\nGREETING=hello\n"),
        "{ours}"
    );
    assert!(ours.ends_with("exit handler\ndestructor\n"), "{ours}");
}

#[test]
fn load_binds_every_symbol_unless_told_otherwise() {
    let scratch = Scratch::new();
    scratch.c(
        "lib/libneedy.so",
        "int absent(void); int f(void) { return absent(); }",
        &["-Wl,-z,lazy"],
    );
    let refused = sograft(&scratch, "load -L lib libneedy.so").exited_with(1);
    assert!(
        refused.stdout.is_empty() && refused.stderr.contains("absent"),
        "{refused:?}"
    );
    sograft(&scratch, "load --lazy -L lib libneedy.so").success();
    sograft(&scratch, "load --stub-missing lib/libneedy.so").success();
    assert!(
        sograft(&scratch, "run --lazy lib/libneedy.so")
            .exited_with(1)
            .stderr
            .contains("main")
    );
}

#[test]
fn call_passes_and_returns_each_type() {
    let scratch = Scratch::new();
    scratch.compile("calls.so", fixture("apps/calls.c"), &[]);
    let crowd = "1 0.5 2 1.5 3 2.5 4 3.5 5 4.5 6 5.5 7 6.5 8 7.5 9 8.5 10 9.5";
    for (words, expected) in [
        ("narrow 0x1ffffffff --returns int", "-1\n"),
        ("narrow -1 --returns uint", "4294967295\n"),
        ("same -5000000000 --returns long", "-5000000000\n"),
        (
            "same 18446744073709551615 --returns ulong",
            "18446744073709551615\n",
        ),
        ("same int:255 --returns ptr", "0xff\n"),
        ("same nan --returns str", "nan\n"),
        ("same str:42 --returns str", "42\n"),
        ("same http://host --returns str", "http://host\n"),
        ("scale -1.5 4 --returns float", "-6.0\n"),
        ("scale float:2 4 --returns float", "8.0\n"),
        ("halve f32:3 --returns f32", "1.5\n"),
        ("printf %s/%d/%.1f/ a 2 3.5 --returns int", "a/2/3.5/8\n"),
        (
            &format!("crowd {crowd} --returns void"),
            &format!("{crowd} "),
        ),
    ] {
        let finished = sograft(&scratch, &format!("call ./calls.so {words}")).success();
        assert_eq!(finished.stdout, expected, "{words}");
    }
    for (words, message) in [
        ("absent", "absent"),
        ("printf@NO_SUCH_VERSION", "NO_SUCH_VERSION"),
        ("same 0", "same returned a null pointer"),
        ("same 18446744073709551616", "is not a number"),
        ("same int:x", "int:x is not a number"),
        (&format!("same{}", " 1".repeat(25)), "too many arguments"),
    ] {
        let finished = sograft(&scratch, &format!("call ./calls.so {words} --returns str"));
        assert!(finished.stderr.contains(message), "{finished:?}");
        finished.exited_with(1);
    }
}

#[test]
fn check_keeps_the_messages_of_the_script_that_it_replaces() {
    let scratch = Scratch::new();
    for name in ["libgood.so.1", "librenamed.so"] {
        scratch.c(name, "int x;", &["-Wl,-soname,libgood.so.1"]);
    }
    scratch.c("libnameless.so", "int x;", &[]);
    scratch.write("empty.a", "");
    let passed = sograft(
        &scratch,
        "check ./libgood.so.1 True librenamed.so False empty.a False",
    );
    assert_eq!(
        passed.success().stdout,
        "./libgood.so.1\nlibrenamed.so\nempty.a\n"
    );

    for (words, message) in [
        (
            "librenamed.so True",
            "None of the libraries match their SONAME: librenamed.so",
        ),
        (
            "libnameless.so True",
            "None of the libraries match their SONAME: libnameless.so",
        ),
        (
            "empty.a True",
            "None of the libraries match their SONAME: empty.a",
        ),
        ("absent.so False", "No library found under: absent.so"),
        (". False", "No library found under: ."),
        ("absent.so", "Expected even number of arguments"),
        ("librenamed.so true", "Expected True or False: true"),
    ] {
        let failed = sograft(&scratch, &format!("check libgood.so.1 True {words}")).exited_with(1);
        assert_eq!((&*failed.stdout, failed.stderr.trim_end()), ("", message));
    }
}

#[test]
fn trace_reports_each_phase_of_each_library() {
    let scratch = Scratch::new();
    scratch.c("libleaf.so", "int leaf;", &[]);
    scratch.c(
        "libtop.so",
        "extern int leaf; int *top = &leaf;",
        &["-lleaf"],
    );
    let table = sograft(&scratch, "trace -L . libtop.so").success().stdout;
    assert!(
        table.contains("initialise") && table.contains("  ./libleaf.so\n"),
        "{table}"
    );

    let json = sograft(&scratch, "trace --json -L . libtop.so")
        .success()
        .stdout;
    let json: Value = serde_json::from_str(&json).unwrap();
    let rows = json["libraries"].as_array().unwrap();
    let names: Vec<_> = rows.iter().map(|row| &row["library"]).collect();
    assert_eq!(names, ["./libtop.so", "./libleaf.so"]);

    sograft(&scratch, "trace --chrome out.json -L . libtop.so").success();
    let chrome: Value =
        serde_json::from_slice(&std::fs::read(scratch.join("out.json")).unwrap()).unwrap();
    let events = chrome["traceEvents"].as_array().unwrap().iter();
    let leaf =
        events.filter(|event| event["args"]["library"] == "./libleaf.so" && event["ph"] == "X");
    let phases: Vec<_> = leaf.map(|event| &event["cat"]).collect();
    assert_eq!(phases, ["search", "map", "link", "initialise", "finalise"]);
}

#[test]
fn every_verb_has_help_with_an_example() {
    let scratch = Scratch::new();
    for verb in "load run call check tree explain inspect trace".split(' ') {
        let help = sograft(&scratch, &format!("{verb} --help"))
            .success()
            .stdout;
        assert!(
            help.contains(&format!("Examples:\n  sograft {verb} ")),
            "{help}"
        );
    }
}

#[test]
fn a_closed_pipe_ends_a_report_quietly() {
    let library = Scratch::new().c("lib.so", "int x;", &[]);
    let direct = Host::Dynamic.command();
    for ignore_sigpipe in ["", "trap '' PIPE;"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &format!(r#"{ignore_sigpipe} exec "$@""#), "sh"]);
        shell.arg(direct.get_program()).args(direct.get_args());
        shell
            .arg("inspect")
            .arg(&library)
            .stdout(writer)
            .stderr(Stdio::piped());
        assert_eq!(String::from_utf8_lossy(&shell.output().unwrap().stderr), "");
    }
}

#[test]
#[ignore = "needs util-linux's script; run by scripts/test"]
#[cfg(target_arch = "x86_64")]
fn colour_appears_only_on_a_terminal() {
    let scratch = Scratch::new();
    scratch.c("lib.so", "int x;", &[]);
    let mut terminal = std::process::Command::new("script");
    terminal.args(["-qec", r#""$SOGRAFT" inspect lib.so"#, "/dev/null"]);
    terminal
        .env("SOGRAFT", Host::Dynamic.path())
        .env("TERM", "xterm");
    terminal.env_remove("NO_COLOR").current_dir(scratch.path());
    assert!(run(&mut terminal).success().stdout.contains("\x1b[1m"));
    assert!(
        !sograft(&scratch, "inspect lib.so")
            .success()
            .stdout
            .contains('\x1b')
    );
}

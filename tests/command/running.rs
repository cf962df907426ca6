//! The verbs that run a library.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::Value;

use crate::common::{Host, Scratch, fixture, run};
use crate::{column, json, sograft};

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

    let times = json(sograft(&scratch, "trace --json -L . libtop.so").success());
    assert!(times["phases"][2]["time_us"].as_f64() > Some(0.0));
    let names = column(&times["libraries"], "library");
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

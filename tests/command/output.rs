//! What holds for the output of every verb.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use crate::common::{Host, Scratch, run};
use crate::{column, json, sograft};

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
#[ignore = "needs util-linux's script; run by scripts/test"]
#[cfg(target_arch = "x86_64")]
fn colour_appears_only_on_a_terminal() {
    let scratch = Scratch::new();
    scratch.c("lib.so", "int x;", &[]);
    let mut terminal = Command::new("script");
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

#[test]
fn names_from_a_file_stay_text() {
    let scratch = Scratch::new();
    let name = "a\x1b[2J\u{9b}\x7f\"];\n&amp;\\";
    scratch.c("libodd.so", "int x;", &[&format!("-Wl,-soname,{name}")]);
    scratch.c("lib.so", "int y;", &["-lodd"]);
    for words in [
        "inspect lib.so",
        "tree ./lib.so",
        "tree --dot ./lib.so",
        "explain ./lib.so",
        "load ./lib.so",
    ] {
        let finished = sograft(&scratch, words);
        let text = finished.stdout + &finished.stderr;
        assert!(
            text.contains("u{1b}[2J") && !text.contains("\n&amp;"),
            "{text}"
        );
        assert!(
            !text.contains(|c: char| c.is_control() && c != '\n'),
            "{text:?}"
        );
    }
    let dot = sograft(&scratch, "tree --dot ./lib.so").stdout;
    assert!(dot.contains(r#"\"];\\n&amp;amp;\\\nnot found""#), "{dot}");
    assert_eq!(
        json(sograft(&scratch, "inspect --json lib.so"))["dependencies"][0],
        name
    );
}

#[test]
fn a_closed_pipe_ends_a_verb_quietly() {
    let scratch = Scratch::new();
    scratch.c("lib.so", "int f(void) { return 1; }", &[]);
    let direct = Host::Dynamic.command();
    for words in [
        "inspect lib.so",
        "tree --json ./lib.so",
        "check lib.so False",
        "call ./lib.so f --returns int",
    ] {
        let endings = [
            ("", (None, Some(libc::SIGPIPE))),
            ("trap '' PIPE;", (Some(1), None)),
        ];
        for (trap, expected) in endings {
            // Descriptor 3 lets the FIFO open for writing, and then leaves it without a reader.
            let script = format!(r#"{trap} mkfifo p; exec 3<>p >p 3<&-; rm p; exec "$@" {words}"#);
            let mut shell = Command::new("sh");
            shell
                .args(["-c", &script, "sh"])
                .current_dir(scratch.path());
            let finished = run(shell.arg(direct.get_program()).args(direct.get_args()));
            let ending = (finished.status.code(), finished.status.signal());
            assert_eq!((ending, &*finished.stderr), (expected, ""), "{words}");
        }
    }
}

#[test]
fn every_verb_takes_names_that_are_not_utf_8() {
    let scratch = Scratch::new();
    let source = "int caf_e(void) { return 7; } int (*use)(void) = caf_e;";
    let flags = ["-Wl,-soname,caf_e.so,--hash-style=sysv"];
    let mut bytes = fs::read(scratch.c("lib.so", source, &flags)).unwrap();
    // Both spellings have the same SysV hash, so the table stays right.
    let name = b"cafV\xf5";
    while let Some(at) = bytes.windows(5).position(|word| word == b"caf_e") {
        bytes[at..at + 5].copy_from_slice(name);
    }
    let path = [&b"./"[..], name, b".so"].concat();
    fs::write(scratch.path().join(OsStr::from_bytes(&path)), bytes).unwrap();
    for (words, expected) in [
        ("check LIB True", "./cafV\u{fffd}.so\n"),
        ("call LIB NAME --returns int", "7\n"),
        ("inspect LIB", r"function    cafV\xf5"),
        ("inspect --json LIB", "\"name\": \"cafV\u{fffd}.so\""),
        ("tree LIB", r"./cafV\xf5.so => "),
        ("tree --dot LIB", r"./cafV\\xf5.so"),
        ("explain LIB NAME", r"cafV\xf5 in ./cafV\xf5.so"),
        ("trace LIB", r"  ./cafV\xf5.so"),
    ] {
        let words = words.split(' ').map(|word| match word {
            "LIB" => OsStr::from_bytes(&path),
            "NAME" => OsStr::from_bytes(name),
            _ => OsStr::new(word),
        });
        let mut command = Host::Dynamic.command();
        let finished = run(command.args(words).current_dir(scratch.path())).success();
        assert!(finished.stdout.contains(expected), "{}", finished.report());
    }
}

#[test]
fn a_name_that_demangles_without_end_stays_mangled() {
    // Each level is a pair of the one before.
    let levels = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars();
    let levels = Vec::from_iter(levels.map(|level| format!("S_IS{level}_S{level}_E")));
    let doubling = |depth| format!("_Z1f1PIiiE{}", levels[..depth].concat());
    // A linker would take `@@` for a version, so that goes in afterwards.
    let pointer = |depth| format!("?a$$3{}HA", "PA".repeat(depth));
    let names = [pointer(2000), pointer(30_000), doubling(3), doubling(36)];
    let define = |(index, name)| format!(r#"int v{index} __asm__("\"{name}\"");"#);
    let source = String::from_iter(names.iter().enumerate().map(define));
    let scratch = Scratch::new();
    let mut bytes = fs::read(scratch.c("lib.so", &source, &["-nostdlib", "-s"])).unwrap();
    while let Some(at) = bytes.windows(4).position(|word| word == b"?a$$") {
        bytes[at + 2..at + 4].fill(b'@');
    }
    scratch.write("lib.so", bytes);
    let report = json(sograft(&scratch, "inspect --json lib.so"));
    let sources = column(&report["exports"], "demangled");
    let is_demangled = Vec::from_iter(sources.iter().map(|source| source.is_string()));
    assert_eq!(is_demangled, [true, false, true, false]);
}

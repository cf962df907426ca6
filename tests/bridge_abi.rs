//! The bridge's tables and its list of ABI differences agree with the libcs themselves.

#![cfg(target_arch = "x86_64")]

mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use common::{Scratch, fixture, repository, run};

const COMPILERS: [&str; 2] = ["gcc", "musl-gcc"];

#[test]
#[ignore = "needs Debian 12's musl-dev and libc6-dev-arm64-cross; run by scripts/test"]
fn generated_tables_are_current() {
    run(Command::new(repository("scripts/gen-bridge")).arg("--check")).success();
}

fn compile(compiler: &str, scratch: &Scratch, arguments: &[&str]) -> String {
    let mut command = Command::new(compiler);
    command
        .current_dir(scratch.path())
        .args(["-w", "-I.", "-I"]);
    run(command.arg(fixture("bridge/abi")).args(arguments))
        .success()
        .stdout
}

/// The public macros that expand to an integer expression.
fn integer_macros(compiler: &str, scratch: &Scratch) -> BTreeSet<String> {
    const INCLUDE: &str = "#include \"headers.h\"\n";
    scratch.write("macros.c", INCLUDE);
    let definitions = compile(compiler, scratch, &["-E", "-dM", "macros.c"]);
    let is_public = |name: &&str| {
        let plain = name
            .chars()
            .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        plain && !name.starts_with("__")
    };
    let names = definitions
        .lines()
        .filter_map(|line| line.split(' ').nth(1));
    let uses: String = names
        .filter(is_public)
        .map(|name| format!("\"{name}\" {name}\n"))
        .collect();
    scratch.write("macros.c", [INCLUDE, &uses].concat());
    let expanded = compile(compiler, scratch, &["-E", "-P", "macros.c"]);
    let is_integer = |text: &str| {
        let text = text.replace("__builtin_", ".");
        !text.trim().is_empty() && !text.contains(['{', '"', '.', '[', ';', ','])
    };
    let uses = expanded
        .lines()
        .filter_map(|line| line.strip_prefix('"')?.split_once('"'));
    uses.filter(|(_, text)| is_integer(text))
        .map(|(name, _)| name.into())
        .collect()
}

fn probe(compiler: &str, scratch: &Scratch) -> BTreeMap<String, String> {
    let source = fixture("bridge/abi/probe.c");
    compile(
        compiler,
        scratch,
        &["-static", "-o", "probe", source.to_str().unwrap()],
    );
    let output = run(&mut Command::new(scratch.join("probe")))
        .success()
        .stdout;
    let facts = output.lines().map(|line| line.split_once(' ').unwrap());
    facts
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

#[test]
#[ignore = "needs musl-gcc; run by scripts/test"]
fn every_difference_between_the_libcs_headers_is_accounted_for() {
    let scratch = Scratch::new();
    let [glibc, musl] = COMPILERS.map(|compiler| integer_macros(compiler, &scratch));
    let shared = glibc.intersection(&musl);
    scratch.write(
        "constants.h",
        shared
            .map(|name| format!("VALUE(\"{name}\", {name})\n"))
            .collect::<String>(),
    );
    let [glibc, musl] = COMPILERS.map(|compiler| probe(compiler, &scratch));
    assert!(glibc.len() > 3000, "only {} facts were probed", glibc.len());
    assert!(glibc.keys().eq(musl.keys()));

    let listed = fs::read_to_string(fixture("bridge/abi/differences.txt")).unwrap();
    let listed = listed.lines().filter(|line| !line.starts_with('#'));
    let mut listed: BTreeSet<&str> = listed.flat_map(str::split_whitespace).collect();
    let unlisted: String = glibc
        .iter()
        .filter(|&(name, value)| *value != musl[name] && !listed.remove(name.as_str()))
        .map(|(name, value)| format!("{name}: {value} in glibc, {} in musl\n", musl[name]))
        .collect();
    assert!(
        unlisted.is_empty(),
        "differences that nothing accounts for:\n{unlisted}"
    );
    assert!(
        listed.is_empty(),
        "listed, yet the same in both: {listed:?}"
    );
}

//! The names that a static host's own libc lacks, from glibc's oldest to its newest.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use crate::binding::stand_in_libc;
use crate::common::{Host, Scratch, repository, run};
use crate::{behaves_as_on_glibc, source};

on_static_hosts!(
    argp_parses_and_describes_as_glibcs,
    regular_expressions_match_as_glibcs,
    spawning_is_glibcs,
    gnus_lesser_functions_are_glibcs,
    lesser_network_functions_are_glibcs,
    withdrawn_names_keep_working,
    imports_from_later_glibcs_work,
    the_newest_glibc_is_served_but_for_the_listed_names,
);

fn argp_parses_and_describes_as_glibcs(host: Host) {
    behaves_as_on_glibc(host, "argp.c");
}

fn regular_expressions_match_as_glibcs(host: Host) {
    let output = behaves_as_on_glibc(host, "regex.c");
    assert!(output.matches("Success").count() > 1000);
}

fn spawning_is_glibcs(host: Host) {
    behaves_as_on_glibc(host, "spawn.c");
}

fn gnus_lesser_functions_are_glibcs(host: Host) {
    behaves_as_on_glibc(host, "gnu_names.c");
}

fn lesser_network_functions_are_glibcs(host: Host) {
    let output = behaves_as_on_glibc(host, "network_names.c");
    assert!(output.contains("files(): signal 0, exit 0"), "{output}");
}

fn withdrawn_names_keep_working(host: Host) {
    behaves_as_on_glibc(host, "withdrawn.c");
}

#[test]
#[ignore = "needs the musl target and musl-gcc; run by scripts/test"]
fn static_musl_keeps_adapters_off_the_objects_of_a_musl_built_plugin() {
    let text = r#"#include <dlfcn.h>
        int re_match(void) { return 7; }
        int main(void) {
            return dlsym(RTLD_DEFAULT, "posix_spawn_file_actions_addclosefrom_np") ? 1 : re_match();
        }"#;
    let scratch = Scratch::new();
    let library = scratch.join("main.so");
    let mut compiler = Command::new("musl-gcc");
    compiler.args(["-fPIC", "-shared", "-o"]).arg(&library);
    run(compiler.arg(scratch.write("main.c", text))).success();
    run(&mut Host::StaticMusl.run_command(&library)).exited_with(7);
}

/// Each symbol of the newest glibc's `libraries`: its name, its version, and whether that is the
/// default one.
fn newest_glibc(libraries: &[&str]) -> BTreeSet<(String, String, bool)> {
    let text = fs::read_to_string(repository("bridge/tables/glibc/x86_64.txt")).unwrap();
    let lines = text
        .lines()
        .filter(|line| libraries.iter().any(|it| line.starts_with(it)));
    let symbols = lines.flat_map(|line| line.split(' ').skip(1));
    symbols
        .map(|symbol| {
            let (name, release) = symbol.split_once('@').unwrap();
            let version = format!("GLIBC_{}", release.trim_matches(['@', '!']));
            (name.into(), version, release.starts_with('@'))
        })
        .collect()
}

fn imports_from_later_glibcs_work(host: Host) {
    let mut versions = BTreeMap::<String, Vec<String>>::new();
    for (name, version, _) in newest_glibc(&["libc", "libm"])
        .into_iter()
        .filter(|symbol| symbol.2)
    {
        versions.entry(version).or_default().push(name);
    }
    let lists: Vec<_> = versions.values().map(|names| names.join(" ")).collect();
    let versions = versions.keys().zip(&lists);
    let versions: Vec<_> = versions.map(|(a, b)| (&a[..], &b[..])).collect();
    let scratch = Scratch::new();
    let flags = [&stand_in_libc(&scratch, &versions)[..], &["-fno-builtin"]].concat();
    let library = scratch.compile("main.so", source("later_glibc.c"), &flags);
    run(&mut host.run_command(&library)).success();
}

/// libm is left out, because it is the machine's.
fn the_newest_glibc_is_served_but_for_the_listed_names(host: Host) {
    let symbols = newest_glibc(&["libc", "libresolv", "ld-linux"]);
    let lines = symbols
        .iter()
        .map(|(name, version, _)| format!("{name} {version}\n"));
    let scratch = Scratch::new();
    let list = scratch.write("symbols", lines.collect::<String>());
    let flags = ["-Wl,--no-as-needed", "-lresolv"];
    let library = scratch.compile("main.so", source("unserved.c"), &flags);
    let unserved = run(host.run_command(&library).arg(list)).success().stdout;
    println!(
        "{} of {} symbols are served",
        symbols.len() - unserved.lines().count(),
        symbols.len()
    );

    let listed = fs::read_to_string(source("unserved.txt")).unwrap();
    let (on_both, _) = listed.split_once("# On musl alone").unwrap();
    let listed = if host == Host::StaticMusl {
        &listed
    } else {
        on_both
    };
    let listed = listed.lines().filter(|line| !line.starts_with('#'));
    let patterns: Vec<&str> = listed.flat_map(str::split_whitespace).collect();
    let is_listed = |symbol: &str| {
        patterns
            .iter()
            .any(|&pattern| match pattern.strip_suffix('*') {
                Some(start) => symbol.starts_with(start),
                None => symbol == pattern || symbol.split('@').next() == Some(pattern),
            })
    };
    let unlisted: Vec<&str> = unserved
        .lines()
        .filter(|symbol| !is_listed(symbol))
        .collect();
    assert!(
        unlisted.is_empty(),
        "neither served nor listed: {unlisted:?}"
    );
}

//! `tree`, `explain` and `inspect`.
#![cfg(feature = "cli")]

mod common;

use std::fs;
use std::process::Command;

use common::{Finished, Host, Scratch, run};
use serde_json::{Value, json};

const ORIGIN: &str = "-Wl,--enable-new-dtags,-rpath,$ORIGIN";

fn sograft(scratch: &Scratch, words: &str) -> Finished {
    run(Host::Dynamic
        .command()
        .args(words.split_whitespace())
        .current_dir(scratch.path()))
}

fn json(finished: Finished) -> Value {
    serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{}", finished.report()))
}

fn column<'a>(rows: &'a Value, key: &str) -> Vec<&'a Value> {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| &row[key])
        .collect()
}

/// `libtop.so` needs `libleft.so` and `libright.so`, which both define `shared` and need
/// `libleaf.so`.
fn diamond() -> Scratch {
    let scratch = Scratch::new();
    scratch.c("libleaf.so", "int leaf;", &["-nostdlib"]);
    for side in ["libleft.so", "libright.so"] {
        let source =
            r#"int shared(void) __asm__("_ZN2ns6sharedEi"); int shared(void) { return 1; }"#;
        scratch.c(side, source, &["-nostdlib", "-lleaf", ORIGIN]);
    }
    let source = "int _ZN2ns6sharedEi(void); int top(void) { return _ZN2ns6sharedEi(); }";
    scratch.c(
        "libtop.so",
        source,
        &["-nostdlib", "-lleft", "-lright", ORIGIN],
    );
    scratch
}

/// The text with the scratch directory as `.`.
fn relative(scratch: &Scratch, text: &str) -> String {
    text.replace(scratch.path().to_str().unwrap(), ".")
        .replace("././", "./")
}

#[test]
fn tree_shows_each_file_once_and_why_it_was_chosen() {
    let scratch = diamond();
    let expected = "./libtop.so => ./libtop.so (path)
├─ libleft.so => ./libleft.so (RUNPATH)
│  └─ libleaf.so => ./libleaf.so (RUNPATH)
└─ libright.so => ./libright.so (RUNPATH)
   └─ libleaf.so (listed elsewhere)
";
    assert_eq!(
        relative(
            &scratch,
            &sograft(&scratch, "tree ./libtop.so").success().stdout
        ),
        expected
    );
    let dot = sograft(&scratch, "tree --dot ./libtop.so").success().stdout;
    let edges: Vec<_> = dot
        .lines()
        .filter(|line| line.contains("->"))
        .map(|line| &line[2..10])
        .collect();
    assert_eq!(edges, ["n0 -> n1", "n0 -> n2", "n1 -> n3", "n2 -> n3"]);
}

#[test]
fn tree_and_explain_go_on_past_missing_and_broken_libraries() {
    let scratch = diamond();
    fs::remove_file(scratch.join("libleaf.so")).unwrap();
    scratch.write("libleft.so", "INPUT(libleft.so.1)");
    let tree = sograft(&scratch, "tree ./libtop.so").exited_with(1).stdout;
    let tree = relative(&scratch, &tree);
    for line in [
        "libleft.so => unusable",
        "libleaf.so => not found",
        "tried ./libleaf.so (RUNPATH)",
    ] {
        assert!(tree.contains(line), "{tree}");
    }
    let verdict = json(sograft(&scratch, "explain --json ./libtop.so").exited_with(1));
    assert_eq!(
        (&verdict["loads"], &verdict["missing_libraries"]),
        (&json!(false), &json!(["libleaf.so"]))
    );
}

#[test]
fn explain_demangles_missing_symbols_which_tree_does_not_mind() {
    let scratch = Scratch::new();
    scratch.c(
        "lib.so",
        "extern int _ZN2ns4goneE; int *p = &_ZN2ns4goneE;",
        &[],
    );
    let text = sograft(&scratch, "explain ./lib.so").exited_with(1).stdout;
    assert!(
        text.contains("will not load") && text.contains("is ns::gone"),
        "{text}"
    );
    let text = sograft(&scratch, "explain ./lib.so ns::gone")
        .exited_with(1)
        .stdout;
    assert_eq!(text, "./lib.so uses ns::gone\n  finds no definition\n");
    sograft(&scratch, "tree ./lib.so").success();
}

#[test]
fn explain_shows_where_a_symbol_binds_and_what_that_shadows() {
    let scratch = diamond();
    let expected = "./libtop.so uses ns::shared(int)
  binds to ./libleft.so
  shadows ./libright.so
definitions, in the order that a lookup meets them:
  ns::shared(int) in ./libleft.so
  ns::shared(int) in ./libright.so
";
    for query in ["_ZN2ns6sharedEi", "ns::shared(int)", "ns::shared"] {
        let text = sograft(&scratch, &format!("explain ./libtop.so {query}"))
            .success()
            .stdout;
        assert_eq!(relative(&scratch, &text), expected);
    }
    assert!(
        sograft(&scratch, "explain ./libtop.so")
            .success()
            .stdout
            .contains("will load")
    );
    assert!(
        sograft(&scratch, "explain ./libtop.so nowhere")
            .exited_with(1)
            .stderr
            .contains("nowhere")
    );
}

#[test]
fn reports_run_no_constructor_or_ifunc_resolver() {
    let scratch = Scratch::new();
    let source = "#include <unistd.h>
        __attribute__((constructor)) static void start(void) { _exit(42); }
        static void (*pick(void))(void) { __builtin_trap(); }
        void chosen(void) __attribute__((ifunc(\"pick\")));
        void (*use)(void) = chosen;";
    scratch.c("lib.so", source, &["-Wl,-soname,lib.so"]);
    for words in [
        "check ./lib.so True",
        "tree ./lib.so",
        "explain ./lib.so chosen",
        "inspect lib.so",
    ] {
        sograft(&scratch, words).success();
    }
    assert!(!sograft(&scratch, "load ./lib.so").status.success());
}

#[test]
fn names_from_a_file_stay_text() {
    let scratch = Scratch::new();
    let name = "a\x1b[2J\u{9b}\"];\n&amp;\\";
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
fn inspect_reads_elf_versions_tls_and_hardening_without_section_headers() {
    let scratch = Scratch::new();
    scratch.write(
        "map",
        "V1 { global: f; t; local: *; }; V2 { global: f; } V1;",
    );
    let source = r#"#include <stdio.h>
        __thread char t[100] __attribute__((aligned(32)));
        int old(void) { return t[0]; }
        int new(void) { return puts(t); }
        __asm__(".symver old,f@V1"); __asm__(".symver new,f@@V2");"#;
    let link = "-Wl,--version-script=map,-soname,libv.so.2,-z,relro,-z,now";
    let path = scratch.c(
        "lib.so",
        source,
        &[link, "-ftls-model=initial-exec", "-fstack-protector-all"],
    );
    let report = json(sograft(&scratch, "inspect --json lib.so"));
    assert_eq!(
        (&report["name"], &report["dependencies"][0]),
        (&json!("libv.so.2"), &json!("libc.so.6"))
    );
    assert_eq!(report["defined_versions"], json!(["V1", "V2"]));
    assert!(column(&report["needed_versions"], "library").contains(&&json!("libc.so.6")));
    assert_eq!(
        report["tls"],
        json!({"bytes": 100, "align": 32, "models": ["initial-exec"]})
    );
    let text = sograft(&scratch, "inspect lib.so").success().stdout;
    for part in [
        "exports       3\n",
        " f@V1\n",
        " f@@V2\n",
        "tls         t@@V1\n",
        "full RELRO, non-executable stack, stack protector",
        "weaknesses    none",
    ] {
        assert!(text.contains(part), "no {part:?} in {text}");
    }

    let mut bytes = fs::read(&path).unwrap();
    bytes[0x28..0x30].fill(0); // e_shoff
    bytes[0x3c..0x40].fill(0); // e_shnum, e_shstrndx
    scratch.write("lib.so", bytes);
    assert_eq!(json(sograft(&scratch, "inspect --json lib.so")), report);

    let (flag, features) = match cfg!(target_arch = "x86_64") {
        true => ("-fcf-protection", "IBT, SHSTK"),
        false => ("-mbranch-protection=standard", "BTI, PAC"),
    };
    scratch.c(
        "weak.so",
        "void f(void) {}",
        &["-nostdlib", flag, "-Wl,-z,norelro,-z,execstack"],
    );
    let text = sograft(&scratch, "inspect weak.so").success().stdout;
    assert!(
        text.contains(&format!(
            "{features}\nweaknesses    no RELRO, executable stack\n"
        )),
        "{text}"
    );
}

/// Inspects seeded, damaged copies of a file: each gives a report or an error that names it.
fn survive_damage(scratch: &Scratch, name: &str) {
    let good = fs::read(scratch.join(name)).unwrap();
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut below = |limit: usize| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (state >> 33) as usize % limit
    };
    for round in 0..100 {
        let mut bytes = good.clone();
        for _ in 0..8 {
            bytes[below(good.len().min(1500))] = [0, 0x7f, 0xff][below(3)];
        }
        bytes.truncate(if round % 4 == 0 {
            below(good.len())
        } else {
            good.len()
        });
        scratch.write("damaged", bytes);
        let finished = sograft(scratch, "inspect damaged");
        let is_clean = finished.stderr.starts_with("cannot inspect damaged: ");
        finished.exited_with(is_clean.into());
    }
}

#[test]
fn inspect_refuses_bad_files_by_name() {
    let scratch = Scratch::new();
    scratch.write("empty", "");
    run(Command::new("mkfifo").arg(scratch.join("fifo"))).success();
    for (name, cause) in [
        ("empty", "not an ELF"),
        ("fifo", "not a regular"),
        (".", "not a regular"),
        ("absent", "No such"),
    ] {
        let message = sograft(&scratch, &format!("inspect {name}"))
            .exited_with(1)
            .stderr;
        assert!(
            message.starts_with(&format!("cannot inspect {name}: {cause}")),
            "{message}"
        );
    }
    scratch.c(
        "lib.so",
        "#include <stdio.h>\nint f(void) { return puts(\"\"); }",
        &[],
    );
    survive_damage(&scratch, "lib.so");
}

#[test]
#[ignore = "needs clang and lld; run by scripts/test"]
fn inspect_reads_pe_and_mach_o() {
    let scratch = Scratch::new();
    scratch.write("base.cc", "API int base() { return 1; }");
    scratch.write(
        "top.cc",
        "int base(); int inner() { return 2; } API int top(int) { return base(); }",
    );
    let windows = "--target=x86_64-pc-windows-msvc -DAPI=__declspec(dllexport) -Wl,-noentry";
    let mac = |cpu| {
        format!(
            "--target={cpu}-apple-macos11 -mlinker-version=520 -fvisibility=hidden -DAPI=[[gnu::visibility(\"default\")]]"
        )
    };
    for words in [
        format!("{windows} base.cc -o base.dll"),
        format!("{windows} top.cc -Wl,base.lib -o top.dll"),
        format!("{} base.cc -o base.dylib", mac("x86_64")),
        format!(
            "{} top.cc base.dylib -Wl,-undefined,dynamic_lookup -o top.dylib",
            mac("x86_64")
        ),
        format!("{} base.cc -o arm.dylib", mac("arm64")),
    ] {
        let mut clang = Command::new("clang");
        clang
            .args(["-shared", "-nostdlib", "-fuse-ld=lld"])
            .args(words.split(' '));
        run(clang.current_dir(scratch.path())).success();
    }
    for (suffix, export) in [("dll", "int __cdecl top(int)"), ("dylib", "top(int)")] {
        let report = json(sograft(&scratch, &format!("inspect --json top.{suffix}")));
        assert_eq!(report["name"], format!("top.{suffix}"));
        assert_eq!(report["dependencies"], json!([format!("base.{suffix}")]));
        assert_eq!(column(&report["exports"], "demangled"), [export]);
        survive_damage(&scratch, &format!("top.{suffix}"));
    }

    // A universal file: a big-endian table of CPU, subtype, offset, size and alignment.
    let [intel, arm] = ["top.dylib", "arm.dylib"].map(|name| fs::read(scratch.join(name)).unwrap());
    let (first, second) = (intel.len() as u32, arm.len() as u32);
    let table = [
        0xcafe_babe,
        2,
        0x100_0007,
        3,
        48,
        first,
        0,
        0x100_000c,
        0,
        48 + first,
        second,
        0,
    ];
    scratch.write(
        "both",
        [table.map(u32::to_be_bytes).concat(), intel, arm].concat(),
    );
    let report = json(sograft(&scratch, "inspect --json --arch arm64 both"));
    assert_eq!(
        (&report["name"], &report["other_machines"]),
        (&json!("arm.dylib"), &json!(["x86_64"]))
    );
}

#[test]
#[ignore = "needs ldd and Debian's libraries; run by scripts/test"]
#[cfg(target_arch = "x86_64")]
fn tree_agrees_with_ldd_on_every_system_library() {
    use std::{collections::BTreeSet, path::PathBuf};

    let mut find = Command::new("find");
    find.args([
        "/usr/lib/x86_64-linux-gnu",
        "-type",
        "f",
        "-name",
        "*.so*",
        "-not",
        "-path",
        "*/gconv/*",
    ]);
    // ldd lists its own loader even where nothing needs it.
    let files = |paths: Vec<&str>| -> BTreeSet<PathBuf> {
        let paths = paths.into_iter().filter(|path| !path.contains("/ld-linux"));
        paths.map(|path| fs::canonicalize(path).unwrap()).collect()
    };
    let (mut compared, mut differences) = (0, Vec::new());
    for library in run(&mut find).success().stdout.lines() {
        let ldd = run(Command::new("ldd")
            .arg(library)
            .env_remove("LD_LIBRARY_PATH"));
        if !ldd.status.success() {
            continue;
        }
        let lines = ldd.stdout.lines().map(str::trim);
        let missing: BTreeSet<_> = lines
            .clone()
            .filter_map(|line| line.strip_suffix(" => not found"))
            .collect();
        let found = lines.filter_map(|line| line.split(' ').find(|word| word.starts_with('/')));
        let expected = (files(found.chain([library]).collect()), missing);

        let tree = json(run(Host::Dynamic
            .command()
            .args(["tree", "--json", library])));
        let names = |key| {
            tree[key]
                .as_array()
                .unwrap()
                .iter()
                .map(|name| name.as_str().unwrap())
        };
        let ours = (
            files(names("libraries").collect()),
            names("missing").collect(),
        );
        compared += 1;
        if ours != expected {
            differences.push(format!("{library}: {ours:?}, but ldd has {expected:?}"));
        }
    }
    println!("compared {compared} libraries");
    assert!(compared >= 100, "too few libraries to judge by");
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

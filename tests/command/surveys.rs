//! `tree` and `explain`.

use std::fs;

use serde_json::json;

use crate::common::Scratch;
use crate::common::stage::BESIDE;
use crate::{column, json, sograft};

/// `libtop.so` needs `libleft.so` and `libright.so`, which both define `shared` and need
/// `libleaf.so`.
fn diamond() -> Scratch {
    let scratch = Scratch::new();
    scratch.c("libleaf.so", "int leaf;", &["-nostdlib"]);
    for side in ["libleft.so", "libright.so"] {
        let source =
            r#"int shared(void) __asm__("_ZN2ns6sharedEi"); int shared(void) { return 1; }"#;
        scratch.c(side, source, &["-nostdlib", "-lleaf", BESIDE]);
    }
    let source = "int _ZN2ns6sharedEi(void); int top(void) { return _ZN2ns6sharedEi(); }";
    scratch.c(
        "libtop.so",
        source,
        &["-nostdlib", "-lleft", "-lright", BESIDE],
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
    let report = json(sograft(&scratch, "tree --json ./libtop.so").success());
    let rules = ["path", "runpath", "runpath", "runpath", "loaded"];
    assert_eq!(column(&report["edges"], "rule"), rules);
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
    for words in [
        "tree --json ./libtop.so",
        "explain --json ./libtop.so",
        "explain --json ./libtop.so ns::shared",
    ] {
        let report = json(sograft(&scratch, words).exited_with(1));
        assert_eq!(report["loads"], false);
        assert_eq!(report["libraries"][0], "./libtop.so");
        assert_eq!(report["missing_libraries"], json!(["libleaf.so"]));
        assert!(report["error"].as_str().unwrap().contains("linker script"));
    }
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
#[ignore = "needs ldd and Debian's libraries; run by scripts/test"]
#[cfg(target_arch = "x86_64")]
fn tree_agrees_with_ldd_on_every_system_library() {
    use std::{collections::BTreeSet, path::PathBuf, process::Command};

    use crate::common::{Host, run};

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
            names("missing_libraries").collect(),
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

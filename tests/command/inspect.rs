//! `inspect`.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::common::{Random, Scratch, run};
use crate::{column, json, sograft};

#[test]
fn inspect_reads_elf_versions_tls_and_hardening_whatever_the_section_headers() {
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
        json!({"size": 100, "align": 32, "models": ["initial-exec"]})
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
    scratch.write("lib.so", &bytes);
    assert_eq!(json(sograft(&scratch, "inspect --json lib.so")), report);
    bytes[0x28..0x2c].fill(0x7f); // e_shoff, now outside the file
    bytes[0x3c] = 9;
    scratch.write("lib.so", &bytes);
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
    let mut random = Random(0);
    let mut below = |limit| random.within(0..limit);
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
    let report = json(sograft(&scratch, "inspect --json --machine arm64 both"));
    assert_eq!(
        (&report["name"], &report["other_machines"]),
        (&json!("arm.dylib"), &json!(["x86_64"]))
    );
}

#[test]
fn entries_that_share_one_long_name_are_refused() {
    let scratch = Scratch::new();
    let path = format!("-Wl,-rpath,{}", "x".repeat(100_000));
    let spare = "-Wl,--spare-dynamic-tags=4000";
    let mut bytes = std::fs::read(scratch.c("lib.so", "int a;", &[&path, spare])).unwrap();
    sograft(&scratch, "inspect lib.so").success();
    let elf = goblin::elf::Elf::parse(&bytes).unwrap();
    let mut headers = elf.program_headers.iter();
    let section = headers.find(|it| it.p_type == goblin::elf::program_header::PT_DYNAMIC);
    let (section, entries) = (section.unwrap().file_range(), elf.dynamic.unwrap().dyns);
    let long = entries
        .iter()
        .position(|it| it.d_tag == goblin::elf::dynamic::DT_RUNPATH);
    let section = bytes[section].as_chunks_mut::<16>().0;
    let copy = section[long.unwrap()];
    section[entries.len() - 1..][..3000].fill(copy);
    scratch.write("lib.so", bytes);
    let refusal = sograft(&scratch, "inspect lib.so").exited_with(1).stderr;
    assert!(
        refusal.contains("lib.so") && refusal.contains("exceed"),
        "{refusal}"
    );
}

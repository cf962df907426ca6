//! The output of each linker, with each option that changes what a loader sees.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::mapping::protection;
use crate::common::stage::{BESIDE, Exports, Load, Stage, on_both_loaders, staged};
use crate::common::{fixture, run};
use goblin::elf::{Elf, dynamic};
use sograft::{Options, Source};

const DT_RELR: u64 = 36;
#[cfg(target_arch = "x86_64")]
const DT_ANDROID_REL: u64 = 0x6000_000f;
const DT_ANDROID_RELA: u64 = 0x6000_0011;
const DT_ANDROID_RELR: u64 = 0x6fff_e000;

#[cfg(target_arch = "x86_64")]
const OTHER_TLS_DIALECT: Variant = ("-mtls-dialect=gnu2", dynamic::DT_RELA);
#[cfg(target_arch = "aarch64")]
const OTHER_TLS_DIALECT: Variant = ("-mtls-dialect=trad", dynamic::DT_RELA);

/// Compiler flags, and a dynamic tag that proves that they had their effect.
type Variant = (&'static str, u64);

const COMMON: &[Variant] = &[
    ("-Wl,--hash-style=gnu", dynamic::DT_GNU_HASH),
    ("-Wl,--hash-style=sysv", dynamic::DT_HASH),
    ("-Wl,-z,now,-z,relro -fno-plt", dynamic::DT_FLAGS_1),
    ("-Wl,-Bsymbolic,-z,norelro", dynamic::DT_FLAGS),
    ("-Wl,-z,max-page-size=0x10000 -s", dynamic::DT_RELA),
];

/// Builds both fixtures into a directory under `variants`, and gives the one to open.
fn build(stage: &Stage, name: &str, flags: &[&str]) -> PathBuf {
    let directory = format!("variants/{name}");
    let provider = format!("{directory}/libprovider.so");
    stage.compile(&provider, fixture("linking/provider.c"), flags);
    let own = ["-Wno-array-bounds", "-L", &directory, "-lprovider", BESIDE];
    let name = format!("{directory}/libeverything.so");
    stage.compile(
        &name,
        fixture("linking/everything.c"),
        &[flags, &own].concat(),
    )
}

fn build_variants(stage: &Stage, linker: &str, variants: &[Variant]) {
    // A cross compiler looks for a linker under the target's name, except in a `-B` directory.
    let tools = stage.join("tools/ld");
    if matches!(linker, "lld" | "mold") {
        std::os::unix::fs::symlink(format!("/usr/bin/ld.{linker}"), tools).unwrap();
    }
    let choice = match linker {
        "lld" | "mold" => "-Btools".to_owned(),
        _ => format!("-fuse-ld={linker}"),
    };
    for (flags, tag) in variants {
        let words: Vec<_> = flags.split(' ').chain([&*choice]).collect();
        let name = flags.replace([' ', ',', '='], "_");
        let bytes = fs::read(build(stage, &name, &words)).unwrap();
        assert!(has_tag(&bytes, *tag), "{linker} ignored {flags}");
    }
}

fn has_tag(file: &[u8], tag: u64) -> bool {
    let entries = Elf::parse(file).unwrap().dynamic.unwrap().dyns;
    entries.iter().any(|entry| entry.d_tag == tag)
}

/// Each variant must pass its own checks: eagerly, lazily and from memory.
fn check_variants() {
    let directories: Vec<_> = fs::read_dir("variants").unwrap().collect();
    assert!(!directories.is_empty());
    for directory in directories.into_iter().map(|entry| entry.unwrap().path()) {
        let path = directory.join("libeverything.so");
        for lazy in [false, true] {
            println!("{path:?}, lazy: {lazy}");
            let options = Options::new().lazy(lazy).search_dir(&directory);
            options.dry_run(&path).unwrap();
            let bytes = Source::bytes("everything", fs::read(&path).unwrap());
            for source in [Source::from(&path), bytes] {
                let library = options.load(source);
                assert_eq!(library.call("check"), 0, "that line failed");
                assert_eq!(library.find("no_such_symbol"), None);
                assert_eq!(library.unload().unwrap(), []);
            }
        }
    }
}

fn check_linker(linker: &str, own: &[Variant]) {
    let mut variants = [COMMON, own].concat();
    // That output of gold's fails its checks on the system loader too.
    let is_broken = cfg!(target_arch = "aarch64") && linker == "gold";
    variants.retain(|(flags, _)| !(is_broken && flags.contains("-fno-plt")));
    staged(
        |stage| build_variants(stage, linker, &variants),
        check_variants,
    );
}

#[test]
fn fixture_passes_its_checks_on_the_system_loader_too() {
    on_both_loaders(
        |stage| _ = build(stage, "plain", &[]),
        |loader| {
            assert_eq!(
                loader.open("variants/plain/libeverything.so").call("check"),
                0
            )
        },
    );
}

#[test]
fn gnu_ld_output_loads() {
    let own = [
        #[cfg(not(target_arch = "riscv64"))]
        OTHER_TLS_DIALECT,
        ("-Wl,-z,nocombreloc,-z,noseparate-code", dynamic::DT_RELA),
        #[cfg(target_arch = "x86_64")]
        ("-Wl,-z,pack-relative-relocs", DT_RELR),
        #[cfg(target_arch = "x86_64")]
        ("-fcf-protection -Wl,-z,ibtplt", dynamic::DT_JMPREL),
        #[cfg(target_arch = "aarch64")]
        // Debian's start files have no landing pads.
        ("-mbranch-protection=standard -nostartfiles", 0x7000_0001),
    ];
    check_linker("bfd", &own);
}

#[test]
#[ignore = "needs gold; run by scripts/test"]
fn gold_output_loads() {
    // Its TLS descriptors for local variables give wrong values on the system loader too.
    check_linker("gold", &[("-Wl,--rosegment", dynamic::DT_RELA)]);
}

#[test]
#[ignore = "needs lld; run by scripts/test"]
fn lld_output_loads() {
    let own = [
        // For AArch64 it knows only descriptors.
        #[cfg(target_arch = "x86_64")]
        OTHER_TLS_DIALECT,
        ("-Wl,--pack-dyn-relocs=relr", DT_RELR),
        ("-Wl,--pack-dyn-relocs=android", DT_ANDROID_RELA),
        (
            "-Wl,--pack-dyn-relocs=android+relr,--use-android-relr-tags",
            DT_ANDROID_RELR,
        ),
        // For AArch64, lld 14 leaves out the addend of a REL entry for an ifunc.
        #[cfg(target_arch = "x86_64")]
        ("-Wl,-z,rel", dynamic::DT_REL),
        #[cfg(target_arch = "x86_64")]
        ("-Wl,-z,rel,--pack-dyn-relocs=android", DT_ANDROID_REL),
        ("-Wl,-z,rodynamic,--no-rosegment", dynamic::DT_RELA),
        (
            "-Wl,--apply-dynamic-relocs,-z,separate-loadable-segments",
            dynamic::DT_RELA,
        ),
    ];
    check_linker("lld", &own);
}

#[test]
#[ignore = "needs mold; run by scripts/test"]
fn mold_output_loads() {
    check_linker(
        "mold",
        &[
            #[cfg(not(target_arch = "riscv64"))]
            OTHER_TLS_DIALECT,
            ("-Wl,--pack-dyn-relocs=relr", DT_RELR),
        ],
    );
}

#[test]
fn file_without_section_headers_loads() {
    let strip = |stage: &mut Stage| {
        let path = build(stage, "stripped", &[]);
        let mut bytes = fs::read(&path).unwrap();
        let headers = Elf::parse(&bytes).unwrap().program_headers;
        let end = headers.iter().map(|header| header.file_range().end).max();
        bytes.truncate(end.unwrap());
        // e_shoff, then e_shentsize, e_shnum and e_shstrndx.
        bytes[40..48].fill(0);
        bytes[58..64].fill(0);
        fs::write(path, bytes).unwrap();
    };
    staged(strip, check_variants);
}

#[test]
#[ignore = "needs patchelf; run by scripts/test"]
fn file_whose_tables_patchelf_has_moved_loads() {
    let patch = |stage: &mut Stage| {
        let path = build(stage, "patched", &[]);
        let renamed = "libprovider-0123456789abcdef.so.1.2.3";
        fs::rename(
            path.with_file_name("libprovider.so"),
            path.with_file_name(renamed),
        )
        .unwrap();
        let long_path = format!("{}$ORIGIN", "/absent:".repeat(600));
        for edit in [
            &["--replace-needed", "libprovider.so", renamed][..],
            &["--set-rpath", &long_path],
            &["--set-soname", "libeverything-fedcba9876543210.so.4"],
            &["--add-needed", "libm.so.6"],
        ] {
            run(Command::new("patchelf").args(edit).arg(&path)).success();
        }
    };
    staged(patch, check_variants);
}

#[test]
fn text_relocations_are_applied_and_the_code_is_sealed_again() {
    let source = r#"
        int target = 5;
        __asm__(".text; .balign 8; .globl in_text; in_text: .quad target + 4, in_text");
        extern char *const in_text[2];
        int check(void) { return in_text[0] == (char *)&target + 4 && in_text[1] == (char *)in_text; }"#;
    on_both_loaders(
        |stage| {
            let file = stage.c("libtext.so", source, &["-Wl,-z,notext"]);
            assert!(has_tag(&fs::read(file).unwrap(), dynamic::DT_TEXTREL));
        },
        |loader| {
            let library = loader.open("./libtext.so");
            assert_eq!(library.call("check"), 1);
            assert_eq!(protection(library.at("in_text")).unwrap(), "r-x");
        },
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn size_relocations_give_the_size_of_the_definition() {
    let source = r#"
        __asm__(".data; .globl wide, narrow; wide: .quad numbers@SIZE + 1; narrow: .long numbers@SIZE; .text");
        extern long wide; extern int narrow;
        int sizes(void) { return wide * 100 + narrow; }"#;
    on_both_loaders(
        |stage| {
            stage.compile("libprovider.so", fixture("linking/provider.c"), &[]);
            stage.c("libsize.so", source, &["-lprovider", BESIDE]);
        },
        |loader| assert_eq!(loader.open("./libsize.so").call("sizes"), 1716),
    );
}

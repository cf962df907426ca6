//! Object files that are damaged, too costly or built the wrong way.

use std::fs;

use goblin::elf::Elf;
use goblin::elf::section_header::SHT_RELA;
use sograft::ErrorKind::{self, InvalidFile, Limit, Unsupported};
use sograft::{Options, Source};

use crate::common::{Random, Scratch, fixture, in_fresh_process};
use crate::damaged::{COPIES, Fenced, damage, exercise};

fn build(name: &str, source: &str, flags: &[&str]) -> Vec<u8> {
    let scratch = Scratch::new();
    let flags = [&["-c"], flags].concat();
    fs::read(scratch.program("input.o", scratch.write(name, source), &flags)).unwrap()
}

#[track_caller]
fn assert_refused(file: Vec<u8>, kind: ErrorKind, cause: &str) {
    let error = (Options::new().dry_run(Source::bytes("input.o", file))).unwrap_err();
    let text = error.to_string();
    assert!(text.contains("input.o") && text.contains(cause), "{text}");
    assert_eq!(error.kind(), kind, "{text}");
}

#[test]
fn the_wrong_compiler_flags_are_named() {
    let source = "extern int outside; int get(void) { return outside; }";
    let cause = "`outside` is not position-independent; rebuild it with -fPIC";
    assert_refused(build("a.c", source, &["-fno-pic"]), InvalidFile, cause);
    assert_refused(build("a.c", source, &["-flto"]), Unsupported, "-flto");
}

#[test]
fn sections_that_only_a_program_may_have_are_named() {
    let source = ".section .preinit_array,\"aw\"\n.quad 0\n";
    assert_refused(build("a.s", source, &[]), Unsupported, ".preinit_array");
}

#[test]
fn padding_and_address_space_are_limited() {
    let mut file = build("a.s", ".data\n.byte 1\n", &[]);
    let elf = Elf::parse(&file).unwrap();
    let mut headers = elf.section_headers.iter();
    let data = headers.position(|it| &elf.shdr_strtab[it.sh_name] == ".data");
    let align = elf.header.e_shoff as usize + 64 * data.unwrap() + 48;
    file[align..][..8].copy_from_slice(&(1_u64 << 29).to_le_bytes());
    assert_refused(file, Limit, "padding");
    assert_refused(build("a.s", ".comm huge, 1 << 37\n", &[]), Limit, "span");
}

#[test]
fn the_size_of_the_file_is_limited() {
    let file = build("a.c", "int number;", &[]);
    let path = Scratch::new().write("sparse.o", file);
    let file = fs::File::options().write(true).open(&path).unwrap();
    file.set_len((1 << 30) + 1).unwrap();
    assert_eq!(Options::new().dry_run(&path).unwrap_err().kind(), Limit);
    fs::remove_file(path).unwrap();
}

#[test]
fn sections_and_names_cannot_multiply_the_work() {
    let source = format!(".data\n.rept 2000\n.quad {}\n.endr\n", "n".repeat(5000));
    let whole = build("a.s", &source, &[]);
    let elf = Elf::parse(&whole).unwrap();
    let header = |index| &whole[elf.header.e_shoff as usize + 64 * index..][..64];
    // The section headers come last in the file, so more can follow.
    let with_copies = |extra: &[u8]| {
        let mut file = [whole.clone(), extra.repeat(1000)].concat();
        file[60..62].copy_from_slice(&(elf.header.e_shnum + 1000).to_le_bytes());
        file
    };
    let table = (elf.section_headers.iter()).position(|it| it.sh_type == SHT_RELA);
    assert_refused(with_copies(header(table.unwrap())), InvalidFile, "repeat");

    // Empty sections that all have the symbol's long name.
    let symbol = elf.syms.get(elf.syms.len() - 1).unwrap();
    let mut named = [0; 64];
    named[..4].copy_from_slice(&(symbol.st_name as u32).to_le_bytes());
    let mut file = with_copies(&named);
    let symbols = elf.section_headers[table.unwrap()].sh_link as usize;
    file[62..64].copy_from_slice(&(elf.section_headers[symbols].sh_link as u16).to_le_bytes());
    assert_refused(file, Limit, "names");
}

fn survives_a_thousand_copies(source: &str) {
    let scratch = Scratch::new();
    let flags = ["-c", "-fPIC", "-fcommon"];
    let whole = fs::read(scratch.program("whole.o", fixture(source), &flags)).unwrap();
    let elf = Elf::parse(&whole).unwrap();
    let is_read = |name: &str| !name.starts_with(".text") && !name.contains("data");
    let mut regions: Vec<_> = (elf.section_headers.iter())
        .filter(|it| it.sh_type == SHT_RELA || is_read(&elf.shdr_strtab[it.sh_name]))
        .filter_map(|it| it.file_range().filter(|range| !range.is_empty()))
        .collect();
    regions.extend(vec![elf.header.e_shoff as usize..whole.len() - 8; 4]);
    regions.push(0..64);
    let options = Options::new().only_search_dirs(true);
    let options = options.allow_libraries(["libc.so.6", "libm.so.6", "libgcc_s.so.1"]);
    let fenced = options.clone().memory(Fenced);
    let (path, mut loaded) = (scratch.join("damaged.o"), 0);
    for seed in 0..COPIES {
        // If the process dies, its last line tells on which copy.
        eprint!("{seed} ");
        let mut file = damage(&whole, &regions, seed);
        if seed % 20 == 0 {
            file.truncate(Random(seed).within(0..whole.len()));
        }
        let is_from_file = seed % 2 == 0;
        let options = if is_from_file { &options } else { &fenced };
        match exercise(options, &path, &file, is_from_file) {
            Ok(()) => loaded += 1,
            Err(error) => assert!(error.to_string().contains("damaged.o: "), "{error}"),
        }
    }
    let enough = COPIES / 10..4 * COPIES / 5;
    assert!(enough.contains(&loaded), "{loaded} of {COPIES} loaded");
    exercise(&options, &path, &whole, true).unwrap();
}

#[test]
fn a_thousand_damaged_copies_are_survived() {
    in_fresh_process(|| survives_a_thousand_copies("objects/linking.c"));
}

#[test]
fn a_thousand_damaged_copies_with_tls_are_survived() {
    in_fresh_process(|| survives_a_thousand_copies("objects/tls.c"));
}

//! Files past a limit are refused, and files within the limits cost what their size suggests.
//! Each test has a process of its own, with caps on memory and CPU time. An emulator ignores the
//! first cap and spends the second, and no limit depends on the CPU.
#![cfg(target_arch = "x86_64")]

mod common;
mod crafted;

use common::{Scratch, in_fresh_process};
use crafted::*;
use goblin::elf::dynamic::*;
use goblin::elf::program_header::*;
use rustix::process::{Resource, Rlimit, setrlimit};
use sograft::{Error, ErrorKind, Library, Options, Source};

const DT_ANDROID_RELA: u64 = 0x6000_0011;
const DT_ANDROID_RELASZ: u64 = 0x6000_0012;
const DT_AUXILIARY: u64 = 0x7fff_fffd;

/// The caps suit an unoptimised build.
fn capped(body: impl FnOnce()) {
    in_fresh_process(|| {
        for (resource, cap) in [(Resource::Data, 512 << 20), (Resource::Cpu, 30)] {
            let (current, maximum) = (Some(cap), Some(cap));
            setrlimit(resource, Rlimit { current, maximum }).unwrap();
        }
        body();
    });
}

fn open_with(options: Options, file: &[u8]) -> Result<Library, Error> {
    // SAFETY: the only code in a crafted library is a function that returns.
    unsafe { options.open(Source::bytes("crafted", file)) }
}

fn open(file: &[u8]) -> Result<Library, Error> {
    open_with(Options::new(), file)
}

#[track_caller]
fn assert_refused(file: &[u8], field: &str) {
    let message = open(file).unwrap_err().to_string();
    assert!(message.starts_with("cannot open crafted: "), "{message}");
    assert!(
        message.contains(field) && message.contains("limit of "),
        "{message}"
    );
}

/// The library that `change` makes loads at the limit, and is refused one `step` past it.
#[track_caller]
fn assert_limit(field: &str, limit: u64, step: u64, change: impl Fn(&mut Crafted, u64)) {
    open(&craft(|file| change(file, limit))).unwrap();
    assert_refused(&craft(|file| change(file, limit + step)), field);
}

fn letters(count: u64) -> String {
    "a".repeat(count as usize)
}

fn header(kind: u32, address: u64, memory_size: u64) -> Header {
    Header {
        kind,
        flags: PF_R,
        address,
        memory_size,
        ..Header::default()
    }
}

/// `count` relocations in Android's packed form, which here takes no room for each.
fn pack(file: &mut Crafted, count: u64, kind: u32, stride: u64) {
    // The count and the first place, then one group whose members share everything.
    let numbers = [count, DATA, count, 15, stride, kind.into(), CODE];
    let leb128 =
        |number: u64| (0..9).map(move |i| (number >> (7 * i)) as u8 & 0x7f | u8::from(i < 8) << 7);
    let stream: Vec<_> = b"APS2"
        .iter()
        .copied()
        .chain(numbers.into_iter().flat_map(leb128))
        .collect();
    file.table(DT_ANDROID_RELA, Some(DT_ANDROID_RELASZ), &stream);
}

/// Serves `libN` as a library that needs `libN+1` and has an undefined symbol.
fn broken_chain(length: usize) -> Options {
    Options::new().resolver(move |name| {
        let number: usize = str::from_utf8(name)
            .ok()?
            .strip_prefix("lib")?
            .parse()
            .ok()?;
        let file = craft(|file| {
            if number < length {
                file.name(DT_NEEDED, format!("lib{}", number + 1));
            }
            let name = file.string("absent");
            let symbol = file.symbol(name, GLOBAL, None);
            file.relocate(1, &[(DATA, ABSOLUTE, symbol, 0)]);
        });
        Some(Source::bytes(name, file))
    })
}

#[test]
fn program_headers_are_limited() {
    capped(|| {
        assert_limit("e_phnum", 1024, 1, |file, count| {
            file.headers = vec![Header::default(); count as usize - 4];
        });
    });
}

#[test]
fn the_span_and_alignment_of_an_image_are_limited() {
    capped(|| {
        assert_refused(&craft(|file| file.bss = 64 << 30), "PT_LOAD");
        let aligned = Header {
            align: 2 << 30,
            ..header(PT_LOAD, 2 * DATA, 8)
        };
        assert_refused(&craft(|file| file.headers.push(aligned)), "p_align");
    });
}

#[test]
fn dynamic_entries_are_limited() {
    capped(|| {
        assert_limit("PT_DYNAMIC", 16384, 1, |file, count| {
            (5..count).for_each(|_| file.entry(DT_DEBUG, 0));
        });
    });
}

#[test]
fn names_are_limited() {
    capped(|| {
        assert_limit("st_name", 65535, 1, |file, length| {
            let name = file.string(letters(length));
            let symbol = file.symbol(name, WEAK, None);
            file.relocate(1, &[(DATA, ABSOLUTE, symbol, 0)]);
        });
        assert_limit("DT_RUNPATH", 65535, 1, |file, length| {
            file.name(DT_RUNPATH, letters(length))
        });
        assert_limit("DT_SONAME", 4096, 1, |file, length| {
            file.name(DT_SONAME, letters(length))
        });
        assert_limit("vda_name", 4096, 1, |file, length| {
            let name = file.string(letters(length));
            file.define_versions(&[name]);
        });
        assert_refused(
            &craft(|file| file.name(DT_NEEDED, letters(4097))),
            "DT_NEEDED",
        );
    });
}

fn directories(prefix: &str, count: u64) -> String {
    let all: Vec<_> = (0..count)
        .map(|number| format!("{prefix}{number}"))
        .collect();
    all.join(":")
}

#[test]
fn search_directories_are_limited() {
    capped(|| {
        for tag in [DT_RPATH, DT_RUNPATH] {
            assert_limit("DT_RUNPATH", 4096, 1, |file, count| {
                file.name(tag, directories("d", count))
            });
        }
    });
}

#[test]
fn inherited_and_expanded_search_directories_count_too() {
    capped(|| {
        let inner = craft(|file| file.name(DT_RPATH, "one-more"));
        let outer = craft(|file| {
            file.name(DT_RPATH, directories("d", 4096));
            file.name(DT_NEEDED, "inner");
        });
        let options = Options::new().resolver(move |name| Some(Source::bytes(name, inner.clone())));
        assert_eq!(
            open_with(options, &outer).unwrap_err().kind(),
            ErrorKind::Limit
        );

        let file = craft(|file| file.name(DT_RUNPATH, directories("$ORIGIN/", 4096)));
        let path = Scratch::new().write(&format!("{0}/{0}/lib.so", letters(200)), file);
        assert_eq!(
            Options::new().dry_run(path).unwrap_err().kind(),
            ErrorKind::Limit
        );
    });
}

#[test]
fn versions_are_limited() {
    capped(|| {
        assert_limit("DT_VERDEF", 32767, 1, |file, count| {
            let name = file.string("V");
            file.define_versions(&vec![name; count as usize]);
        });
    });
}

#[test]
fn constructors_and_destructors_are_limited() {
    capped(|| {
        for (field, tag, size_tag) in [
            ("DT_INIT_ARRAY", DT_INIT_ARRAY, DT_INIT_ARRAYSZ),
            ("DT_FINI_ARRAY", DT_FINI_ARRAY, DT_FINI_ARRAYSZ),
        ] {
            assert_limit(field, 1 << 20, 1, |file, count| {
                file.bss = 8 * count;
                file.entry(tag, DATA + PAGE);
                file.entry(size_tag, 8 * count);
            });
        }
    });
}

#[test]
fn tls_is_limited() {
    capped(|| {
        assert_limit("PT_TLS", 1 << 30, 1, |file, size| {
            file.headers.push(header(PT_TLS, DATA, size))
        });
        assert_limit("PT_TLS", 1 << 30, 1 << 30, |file, align| {
            file.headers.push(Header {
                align,
                ..header(PT_TLS, DATA, 8)
            });
        });
    });
}

#[test]
fn the_libraries_of_one_open_are_limited() {
    capped(|| {
        // The kernel allows too few mappings for this many libraries unless each takes just one.
        let options = Options::new().resolver(|name| {
            let number: u64 = str::from_utf8(name).ok()?.parse().ok()?;
            Some(Source::bytes(name, smallest_library_needing(number + 1)))
        });
        let error = options.dry_run("0").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
        assert!(
            error.to_string().contains("libraries in one open"),
            "{error}"
        );
    });
}

/// One read-only page, with a `DT_NEEDED` that is a number.
fn smallest_library_needing(number: u64) -> Vec<u8> {
    let words = |words: &[u64]| {
        words
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .collect::<Vec<_>>()
    };
    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    file.extend(fields(&[
        (3, 2),
        (MACHINE.into(), 2),
        (1, 4),
        (0, 8),
        (64, 8),
    ]));
    file.extend(fields(&[(0, 8), (0, 4), (64, 2), (56, 2), (2, 8)]));
    file.extend(words(&[4 << 32 | u64::from(PT_LOAD), 0, 0, 0, 248, 248, 0]));
    file.extend(words(&[PT_DYNAMIC.into(), 176, 176, 176, 64, 64, 0]));
    file.extend(words(&[
        DT_NEEDED, 0, DT_STRTAB, 240, DT_STRSZ, 8, DT_NULL, 0,
    ]));
    file.extend(format!("{number:\0<8}").bytes());
    file
}

#[test]
fn missing_libraries_are_listed_up_to_a_limit() {
    capped(|| {
        let file =
            craft(|file| (0..10_000).for_each(|n| file.name(DT_NEEDED, format!("absent{n}"))));
        assert_eq!(open(&file).unwrap_err().missing_libraries().count(), 256);
    });
}

#[test]
fn absent_auxiliary_libraries_are_limited() {
    capped(|| {
        assert_limit("DT_AUXILIARY", 256, 1, |file, count| {
            (0..count).for_each(|n| file.name(DT_AUXILIARY, format!("absent{n}")));
        });
    });
}

#[test]
fn undefined_symbols_are_listed_up_to_a_limit() {
    capped(|| {
        let file = craft(|file| {
            let name = file.string(letters(65535));
            for skip in 0..20_000 {
                let symbol = file.symbol(name + skip, GLOBAL, None);
                file.relocate(1, &[(DATA, ABSOLUTE, symbol, 0)]);
            }
        });
        assert_refused(&file, "undefined symbols");
    });
}

#[test]
fn a_few_bytes_cannot_ask_for_millions_of_packed_relocations() {
    capped(|| {
        open(&craft(|file| pack(file, 500, IRELATIVE, 8))).unwrap();
        for count in [1 << 24, 1 << 60] {
            assert_refused(
                &craft(|file| pack(file, count, IRELATIVE, 0)),
                "packed relocations",
            );
        }
    });
}

#[test]
fn relocations_and_tls_images_cannot_make_a_huge_bss_resident() {
    capped(|| {
        assert_limit("r_offset", 64 << 10, 1, |file, end| {
            file.bss = 256 << 20;
            file.relocate(1, &[(DATA + PAGE + end - 8, RELATIVE, 0, 0)]);
        });
        assert_limit("PT_TLS", 64 << 10, 1, |file, file_size| {
            file.bss = 256 << 20;
            file.headers.push(Header {
                file_size,
                ..header(PT_TLS, DATA + PAGE, file_size)
            });
        });
    });
}

#[test]
fn more_bss_or_tls_than_memory_is_an_error() {
    capped(|| {
        let error = open(&craft(|file| file.bss = 60 << 30)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::System, "{error}");

        let with_tls = |size| {
            craft(|file| {
                let name = file.string("variable");
                file.symbol(name, GLOBAL_TLS, Some(0));
                file.chain_symbols(0);
                file.headers.push(header(PT_TLS, DATA, size));
            })
        };
        assert!(
            open(&with_tls(1 << 20))
                .unwrap()
                .address("variable")
                .is_some()
        );
        assert!(
            open(&with_tls(1 << 30))
                .unwrap()
                .address("variable")
                .is_none()
        );
    });
}

#[test]
fn a_table_in_a_writable_segment_too_large_to_copy_is_an_error() {
    capped(|| {
        const SIZE: u64 = 300 << 20;
        let file = craft(|file| {
            file.headers.push(Header {
                flags: PF_R | PF_W,
                file_size: SIZE,
                ..header(PT_LOAD, 2 * DATA, SIZE)
            });
            file.entry(DT_VERSYM, 2 * DATA);
        });
        let path = Scratch::new().write("libsparse.so", file);
        let sparse = std::fs::File::options().write(true).open(&path).unwrap();
        sparse.set_len(SIZE).unwrap();
        let error = Options::new().dry_run(&path).unwrap_err();
        std::fs::remove_file(path).unwrap();
        assert!(error.to_string().contains("out of memory"), "{error}");
    });
}

#[test]
fn a_hash_chain_is_followed_up_to_a_limit() {
    capped(|| {
        let file = craft(|file| {
            for number in 1..=5000 {
                let name = file.string(format!("s{number}"));
                file.symbol(name, GLOBAL, Some(DATA));
            }
            file.chain_symbols(1);
        });
        let library = open(&file).unwrap();
        assert!(library.address("s4096").is_some());
        assert!(library.address("s4097").is_none());
    });
}

#[test]
fn one_long_name_cannot_be_looked_up_without_end() {
    capped(|| {
        let file = craft(|file| {
            let name = file.string(letters(65535));
            let pair = [0, 1].map(|skip| (DATA, ABSOLUTE, file.symbol(name + skip, WEAK, None), 0));
            file.relocate(200_000, &pair);
        });
        assert_refused(&file, "names that its relocations look up");
    });
}

#[test]
fn a_chain_of_identical_long_names_is_compared_up_to_a_limit() {
    capped(|| {
        let is_found_after = |hidden: usize| {
            let file = craft(|file| {
                let name = file.string(letters(1024));
                (0..=hidden).for_each(|_| _ = file.symbol(name, GLOBAL, Some(DATA)));
                file.chain_symbols(0);
                // All definitions but the last have a hidden version, and so do not answer.
                let versions = [vec![0, 0], [3, 0x80].repeat(hidden), vec![1, 0]].concat();
                file.table(DT_VERSYM, None, &versions);
            });
            open(&file).unwrap().address(letters(1024)).is_some()
        };
        assert!(is_found_after(256));
        assert!(!is_found_after(257));
    });
}

#[test]
fn indexing_does_not_read_one_long_name_for_each_of_many_symbols() {
    capped(|| {
        let file = craft(|file| {
            let (short, long) = (file.string("short"), file.string(letters(65535)));
            let pair =
                [(); 2].map(|()| (DATA, ABSOLUTE, file.symbol(short, GLOBAL, Some(DATA)), 0));
            (0..400_000).for_each(|_| _ = file.symbol(long, GLOBAL, Some(DATA)));
            file.chain_symbols(0);
            // Many relocations bring a filter over the scope, and many lookups an index.
            file.relocate(10_000, &pair);
        });
        let library = open(&file).unwrap();
        assert!((0..100_000).all(|_| library.address("short").is_some()));
    });
}

/// The fuzzer found that each such lookup took as many steps as the limit allows.
#[test]
fn a_short_hash_chain_in_a_circle_costs_few_steps() {
    capped(|| {
        let file = craft(|file| {
            let name = file.string("only");
            file.symbol(name, GLOBAL, Some(DATA));
            file.chain_symbols(1);
        });
        let library = open(&file).unwrap();
        assert!((0..200_000).all(|_| library.address_version("lone", "V").is_none()));
    });
}

#[test]
fn many_versions_of_many_dependencies_are_checked_without_trying_every_pair() {
    capped(|| {
        let names = |file: &mut Crafted| -> Vec<_> {
            (0..32_000)
                .map(|number| file.string(format!("V{number:05}")))
                .collect()
        };
        let provider = craft(|file| {
            let names = names(file);
            file.define_versions(&names);
        });
        let user = craft(|file| {
            let (other, wanted) = (file.string("libdecoy.so"), file.string("libvalid.so"));
            (0..16_000).for_each(|_| file.entry(DT_NEEDED, other));
            file.entry(DT_NEEDED, wanted);
            let names = names(file);
            file.need_versions(wanted, 2, &names);
        });
        let options =
            Options::new().resolver(move |name| Some(Source::bytes(name, provider.clone())));
        open_with(options, &user).unwrap();
    });
}

#[test]
fn many_missing_libraries_are_not_all_sought_in_many_directories() {
    capped(|| {
        let file = craft(|file| {
            file.name(DT_RUNPATH, directories("absent", 4096));
            (0..256).for_each(|n| file.name(DT_NEEDED, format!("{}{n}", letters(250))));
        });
        let message = open(&file).unwrap_err().to_string();
        assert!(message.contains("paths tried in one open exceeds the limit"));
        assert!(message.len() < 1 << 20, "{}", message.len());
    });
}

#[test]
fn a_long_chain_of_broken_libraries_gives_a_short_report() {
    capped(|| {
        let error = broken_chain(3000).dry_run("lib1").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::MissingSymbols);
        assert_eq!(error.needed_by().count(), 2999);
        assert!(error.to_string().len() < 1 << 20);
    });
}

#[test]
fn ifuncs_in_text_do_not_each_reprotect_every_segment() {
    capped(|| {
        let file = craft(|file| {
            file.entry(DT_TEXTREL, 0);
            file.headers
                .extend((1..1000).map(|n| header(PT_LOAD, DATA + 2 * n * PAGE, 8)));
            file.relocate(100_000, &[(CODE + 8, IRELATIVE, 0, CODE)]);
            let name = file.string("slot");
            file.symbol(name, GLOBAL, Some(CODE + 8));
            file.chain_symbols(0);
        });
        let library = open(&file).unwrap();
        let slot = library.address("slot").unwrap().cast::<usize>();
        // SAFETY: it is an aligned word of a readable segment.
        assert_eq!(unsafe { slot.read() }, slot.as_ptr() as usize - 8);
    });
}

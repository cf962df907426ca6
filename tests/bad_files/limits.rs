//! Files past a limit are refused.

use goblin::elf::dynamic::*;
use goblin::elf::program_header::*;
use sograft::{ErrorKind, Options, Source};

use crate::caps::*;
use crate::common::Scratch;
use crate::crafted::*;

const DT_ANDROID_RELA: u64 = 0x6000_0011;
const DT_ANDROID_RELASZ: u64 = 0x6000_0012;
const DT_AUXILIARY: u64 = 0x7fff_fffd;

/// The library that `change` makes loads at the limit, and is refused one `step` past it.
#[track_caller]
fn assert_limit(field: &str, limit: u64, step: u64, change: impl Fn(&mut Crafted, u64)) {
    open(&craft(|file| change(file, limit))).unwrap();
    assert_refused(&craft(|file| change(file, limit + step)), field);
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

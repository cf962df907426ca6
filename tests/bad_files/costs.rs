//! Files within the limits cost what their size suggests, and running out of memory is an error.

use goblin::elf::dynamic::*;
use goblin::elf::program_header::*;
use sograft::{ErrorKind, Options, Source};

use crate::caps::*;
use crate::common::Scratch;
use crate::crafted::*;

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

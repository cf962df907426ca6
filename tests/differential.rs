//! Every exported symbol of the six benchmark libraries, looked up by sograft and by glibc.
//!
//! goblin lists the symbols and the kernel says which file lies where, so neither loader is its
//! own witness.
#![cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]

mod common;

use std::collections::BTreeMap;
use std::ffi::{CString, c_void};
use std::fs;
use std::ptr::NonNull;

use common::usage::{ALLOCATIONS, Counting, mappings};
use common::{BENCHMARK_LIBRARIES, in_fresh_process};
use goblin::elf::{Elf, section_header::SHN_UNDEF, sym};
use sograft::Library;

struct Export {
    name: CString,
    version: Option<CString>,
    is_thread_local: bool,
}

fn open(name: &str) -> (Library, Vec<Export>) {
    // SAFETY: the system's own libraries are trusted.
    let library = unsafe { Library::open(name) }.unwrap_or_else(|error| panic!("{error}"));
    let bytes = fs::read(library.path().to_str().unwrap()).unwrap();
    let elf = Elf::parse(&bytes).unwrap();
    let text = |offset| CString::new(elf.dynstrtab.get_at(offset).unwrap()).unwrap();

    let mut versions = BTreeMap::new();
    for definition in elf.verdef.iter().flatten().filter(|it| it.vd_ndx > 1) {
        let name = definition.iter().next().unwrap().vda_name;
        versions.insert(definition.vd_ndx, text(name));
    }
    let version = |index| versions.get(&elf.versym.as_ref()?.get_at(index)?.version());
    let exports: Vec<_> = (elf.dynsyms.iter().enumerate())
        .filter(|(_, it)| it.st_shndx != SHN_UNDEF as usize && it.st_bind() != sym::STB_LOCAL)
        .map(|(index, symbol)| Export {
            name: text(symbol.st_name),
            version: version(index).cloned(),
            is_thread_local: symbol.st_type() == sym::STT_TLS,
        })
        .collect();
    assert!(exports.len() > 50, "{name} exports too little to be real");
    (library, exports)
}

/// The file mapped from its start at each address, according to the kernel.
struct Images(BTreeMap<usize, String>);

impl Images {
    fn read() -> Images {
        let starts = mappings().into_iter();
        let starts = starts.filter(|it| it.offset == 0 && it.path.starts_with('/'));
        Images(starts.map(|it| (it.range.start, it.path)).collect())
    }

    /// The file of the nearest image at or below `address`, and the distance from its start.
    fn place(&self, address: NonNull<c_void>) -> (&str, usize) {
        let address = address.addr().get();
        let (start, file) = self.0.range(..=address).next_back().unwrap();
        (file, address - start)
    }
}

fn compare(name: &str) {
    // sograft goes first, or it would adopt glibc's copy.
    let (library, exports) = open(name);
    let c_name = CString::new(name).unwrap();
    // SAFETY: the same trusted library.
    let handle = unsafe { libc::dlopen(c_name.as_ptr(), libc::RTLD_NOW) };
    assert!(!handle.is_null());
    let images = Images::read();

    let (mut found, mut block_distance) = (0, None);
    let mut check = |export: &Export, ours: Option<NonNull<c_void>>, theirs: *mut c_void| {
        let what = (&export.name, &export.version);
        let theirs = NonNull::new(theirs);
        assert_eq!(ours.is_some(), theirs.is_some(), "{what:?}");
        let Some((ours, theirs)) = ours.zip(theirs) else {
            return;
        };
        found += 1;
        if export.is_thread_local {
            // These lie in no file. Equal offsets in the two blocks keep one distance.
            let distance = ours.addr().get().wrapping_sub(theirs.addr().get());
            assert_eq!(
                distance,
                *block_distance.get_or_insert(distance),
                "{what:?}"
            );
        } else {
            assert_eq!(images.place(ours), images.place(theirs), "{what:?}");
        }
        assert_ne!(ours, theirs, "{what:?} is in glibc's copy");
    };

    for export in &exports {
        let name = &export.name;
        // SAFETY: the handle is open and the name is a C string.
        let theirs = unsafe { libc::dlsym(handle, name.as_ptr()) };
        check(export, library.address(name), theirs);
        for version in export
            .version
            .as_deref()
            .into_iter()
            .chain([c"NO_SUCH_1.0"])
        {
            // SAFETY: as above.
            let theirs = unsafe { libc::dlvsym(handle, name.as_ptr(), version.as_ptr()) };
            check(export, library.address_version(name, version), theirs);
        }
    }
    println!("{name}: {} exports, {found} addresses", exports.len());
    // All but the few symbols that only name a version have an address.
    assert!(found * 10 > exports.len() * 8);
}

macro_rules! agrees_with_dlsym {
    ($($test:ident $index:literal)*) => {$(
        #[test]
        #[ignore = "needs the six benchmark libraries; run by scripts/test"]
        fn $test() {
            in_fresh_process(|| compare(BENCHMARK_LIBRARIES[$index]));
        }
    )*};
}

agrees_with_dlsym! {
    zlib_agrees_with_dlsym 0
    sqlite_agrees_with_dlsym 1
    crypto_agrees_with_dlsym 2
    libstdcxx_agrees_with_dlsym 3
    curl_agrees_with_dlsym 4
    llvm_agrees_with_dlsym 5
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
#[ignore = "needs the six benchmark libraries; run by scripts/test"]
fn hits_and_misses_allocate_nothing() {
    in_fresh_process(|| {
        for name in BENCHMARK_LIBRARIES {
            let at_start = ALLOCATIONS.get();
            let (library, exports) = open(name);
            let names = exports.iter().map(|export| export.name.to_str().unwrap());
            let absent: Vec<_> = names.clone().map(|name| format!("{name}_absent")).collect();
            let mut present = Vec::with_capacity(exports.len());
            let before = ALLOCATIONS.get();
            assert!(before > at_start, "the allocator does not count");

            present.extend(names.filter(|name| library.address(name).is_some()));
            // Enough rounds for any index that is built on demand.
            for _ in 0..2 + 20_000 / exports.len() {
                for name in &present {
                    // SAFETY: the address is not used.
                    assert!(unsafe { library.sym::<*const c_void>(name) }.is_ok());
                }
                assert!(absent.iter().all(|name| library.address(name).is_none()));
            }
            assert_eq!(ALLOCATIONS.get(), before, "{name}");
            assert!(present.len() > 50);
        }
    });
}

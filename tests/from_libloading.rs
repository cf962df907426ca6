//! What people who move from libloading look for in the API.

mod common;

use std::collections::BTreeSet;
use std::error::Error as _;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use common::{Scratch, is_mapped, run};
use sograft::{Bundle, Candidates, Error, ErrorKind, Library, Options, Source, Symbol};

type Function = extern "C" fn() -> i32;

const COUNTER: &str = "static int count = START; int next(void) { return ++count; }";

fn open<'a>(source: impl Into<Source<'a>>) -> sograft::Result<Library> {
    // SAFETY: the libraries are the fixtures of this file, or the system's.
    unsafe { Library::open(source) }
}

fn next(library: &Library) -> Symbol<'_, Function> {
    // SAFETY: `COUNTER` gives it this type.
    unsafe { library.sym("next") }.unwrap()
}

/// `answer` gives 1 in the hidden version V1, and 2 in V2.
fn versioned(scratch: &Scratch) -> std::path::PathBuf {
    let source = r#"
        __attribute__((symver("answer@V1"))) int first(void) { return 1; }
        __attribute__((symver("answer@@V2"))) int second(void) { return 2; }"#;
    scratch.write("map", "V1 { global: answer; local: *; }; V2 {} V1;");
    scratch.c("versioned.so", source, &["-Wl,--version-script=map"])
}

#[test]
fn a_clone_holds_the_same_library_until_it_too_is_closed() {
    let path = Scratch::new().c("cloned.so", COUNTER, &["-DSTART=0"]);
    // Opening the same bytes again would load another copy.
    let first = open(Source::bytes("counter", fs::read(&path).unwrap())).unwrap();
    let second = first.try_clone().unwrap();
    assert_eq!(next(&first)(), 1);
    assert_eq!(first.unload().unwrap(), [sograft::Holder::Handles(1)]);
    assert_eq!(next(&second)(), 2);
    assert_eq!(second.unload().unwrap(), []);

    let program = Library::this().unwrap().try_clone().unwrap();
    assert!(program.address("printf").is_some());
}

#[test]
fn a_leaked_library_gives_static_symbols() {
    let path = Scratch::new().c("leaked.so", COUNTER, &["-DSTART=0"]);
    let symbol: Symbol<'static, Function> = next(open(&path).unwrap().leak());
    let again = open(&path).unwrap();
    assert_eq!(symbol.as_ptr(), again.address("next").unwrap().as_ptr());
    again.close().unwrap();
    assert_eq!(symbol(), 1);
}

#[test]
fn a_name_of_any_type_may_end_with_one_nul() {
    let libm = open("libm.so.6\0").unwrap();
    assert_eq!(open(Path::new("libm.so.6\0")).unwrap().base(), libm.base());
    let cos = Some(libm.address("cos").unwrap());
    assert_eq!(libm.address("cos\0"), cos);
    assert_eq!(libm.address(String::from("cos\0")), cos);
    assert_eq!(libm.address(OsStr::new("cos\0").to_owned()), cos);
    assert_eq!(libm.address("cos\0\0"), None);
}

#[test]
fn paths_that_are_not_text_come_back_as_paths() {
    let scratch = Scratch::new();
    let path = scratch.path().join(OsStr::from_bytes(b"\xff.so"));
    assert_eq!(open(&path).unwrap_err().file_path(), Some(&*path));
    fs::rename(scratch.c("plain.so", COUNTER, &["-DSTART=0"]), &path).unwrap();
    let library = open(&path).unwrap();
    assert_eq!(library.file_path(), path);
    let location = sograft::locate(next(&library).as_ptr()).unwrap();
    assert_eq!(location.file_path(), path);
    assert_eq!(location.base(), library.base());
    // SAFETY: the library's first page is its file's.
    assert_eq!(unsafe { *library.base().cast::<[u8; 4]>() }, *b"\x7fELF");
}

#[test]
fn an_error_gives_the_errno_of_the_call_that_failed() {
    let scratch = Scratch::new();
    let text = scratch.write("text.so", "no library");
    let circle = scratch.join("libcircle.so");
    symlink(&circle, &circle).unwrap();
    let options = Options::new().search_dir(scratch.path());
    for (name, errno) in [
        (Path::new("libabsent.so"), Some(libc::ENOENT)),
        (Path::new("libcircle.so"), Some(libc::ELOOP)),
        (&scratch.join("absent.so"), Some(libc::ENOENT)),
        (&text.join("inner.so"), Some(libc::ENOTDIR)),
        (&circle, Some(libc::ELOOP)),
        (&text, None),
    ] {
        let error = options.dry_run(name).unwrap_err().clone();
        assert_eq!(error.raw_os_error(), errno, "{error}");
        let source = error
            .source()
            .map(|it| it.downcast_ref::<io::Error>().unwrap());
        assert_eq!(source.and_then(io::Error::raw_os_error), errno, "{error}");
    }
    fn is_unwind_safe<T: std::panic::UnwindSafe + std::panic::RefUnwindSafe + Send + Sync>() {}
    is_unwind_safe::<Error>();
}

#[test]
fn a_bundle_finds_versions_and_a_failed_lookup_names_its_symbol() {
    let path = versioned(&Scratch::new());
    let names = |error: Error| Vec::from_iter(error.missing_symbols().map(<[u8]>::to_vec));
    let library = open(&path).unwrap();
    // SAFETY: the fixture is sound, and `answer` has this type.
    unsafe {
        let bundle = Bundle::builder().tool(Candidates::new().name(&path)).load();
        let answer = |version| bundle.sym_version::<Function>("answer", version);
        assert_eq!([answer("V1").unwrap()(), answer("V2").unwrap()()], [1, 2]);
        let error = answer("V3").unwrap_err();
        assert!(error.to_string().ends_with("answer, version V3"), "{error}");
        assert_eq!(names(error), [b"answer"]);

        let missing = library.sym::<Function>("absent").unwrap_err();
        assert_eq!(names(missing), [b"absent"]);
        let missing = library.sym_version::<Function>("answer", "V3").unwrap_err();
        assert_eq!(names(missing), [b"answer"]);
    }
}

#[test]
fn exports_and_dependencies_are_those_that_binutils_list() {
    let scratch = Scratch::new();
    let sysv = scratch.c("sysv.so", COUNTER, &["-DSTART=0", "-Wl,--hash-style=sysv"]);
    for name in [&versioned(&scratch), &sysv, Path::new("libstdc++.so.6")] {
        let library = open(name).unwrap();
        let tool = |name, options: &[&str]| {
            let mut command = Command::new(name);
            run(command.args(options).arg(library.file_path()))
                .success()
                .stdout
        };
        let text = |bytes| str::from_utf8(bytes).unwrap();

        let listed = tool("nm", &["-D", "--defined-only"]);
        // Those that are absolute are the names of versions.
        let listed = listed.lines().filter(|line| !line.contains(" A "));
        let listed = listed.map(|line| line.rsplit(' ').next().unwrap().to_owned());
        let exports = library.exports().map(|export| {
            let sign = if export.is_hidden { "@" } else { "@@" };
            let version = export.version.map(|it| format!("{sign}{}", text(it)));
            format!("{}{}", text(export.name), version.unwrap_or_default())
        });
        assert_eq!(BTreeSet::from_iter(exports), BTreeSet::from_iter(listed));

        let dynamic = tool("readelf", &["-d"]);
        let needed = dynamic.lines().filter(|line| line.contains("(NEEDED)"));
        let needed = needed.map(|line| line.split(['[', ']']).nth(1).unwrap());
        let dependencies = Vec::from_iter(library.dependencies().map(text));
        assert_eq!(dependencies, Vec::from_iter(needed));
        assert!(dependencies.contains(&"libc.so.6"));
    }
}

#[test]
fn libraries_open_at_offsets_in_one_file() {
    let scratch = Scratch::new();
    // The last is no multiple of any page size.
    let offsets = [0, 1 << 20, 2 << 20, (3 << 20) + 3];
    let mut archive = Vec::new();
    for offset in offsets {
        let library = scratch.c("part.so", COUNTER, &[&format!("-DSTART={offset}")]);
        archive.resize(offset, 0xaa);
        archive.extend(fs::read(library).unwrap());
    }
    let path = scratch.write("offsets.bin", &archive);
    let at = |offset: usize| {
        let file = File::open(&path).unwrap();
        open(Source::fd_at(format!("part {offset}"), file, offset as u64))
    };

    let copied = at(offsets[3]).unwrap();
    assert!(!is_mapped("offsets.bin"));
    let mapped = at(offsets[1]).unwrap();
    assert!(is_mapped("offsets.bin"));
    let libraries = offsets.map(|offset| at(offset).unwrap());
    for (library, offset) in libraries.iter().zip(offsets) {
        assert_eq!(next(library)() as usize, offset + 1);
    }
    assert_eq!(libraries[1].base(), mapped.base());
    assert_eq!(libraries[3].base(), copied.base());

    for (offset, kind) in [
        (1, ErrorKind::InvalidFile),
        (archive.len(), ErrorKind::InvalidFile),
        (archive.len() + 1, ErrorKind::InvalidInput),
        (usize::MAX, ErrorKind::InvalidInput),
    ] {
        assert_eq!(at(offset).unwrap_err().kind(), kind, "{offset}");
    }
    // The segments of this one would lie past the end of the file.
    let short = scratch.write("short.bin", &archive[..offsets[1] + 2000]);
    let source = Source::fd_at("short", File::open(short).unwrap(), offsets[1] as u64);
    assert_eq!(open(source).unwrap_err().kind(), ErrorKind::InvalidFile);
}

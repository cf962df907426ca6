//! Each ordinary mistake gets a message of its own, and each damaged field is named.

use std::path::Path;
use std::{fs, os::unix::ffi::OsStrExt, process::Command};

use goblin::elf::dynamic::*;
use goblin::elf::program_header::*;
use sograft::ErrorKind::{self, InvalidFile, WrongMachine};
use sograft::{Library, Options, Source};

use crate::common::{Scratch, in_fresh_process, run};
use crate::crafted::*;

const FUNCTION: &str = "int answer(void) { return 42; }";

#[track_caller]
fn assert_source_refused(source: Source<'_>, name: &Path, kind: ErrorKind, words: &str) {
    // SAFETY: nothing is loaded, so nothing runs.
    let error = unsafe { Library::open(source) }.unwrap_err();
    let message = error.to_string();
    assert_eq!(error.kind(), kind, "{message}");
    assert_eq!(error.object(), Some(name.as_os_str().as_bytes()));
    let cause = message.strip_prefix(&format!("cannot open {}: ", name.display()));
    assert!(
        cause.is_some_and(|cause| cause.contains(words)),
        "{message}"
    );
}

#[track_caller]
fn assert_path_refused(path: &Path, kind: ErrorKind, words: &str) {
    assert_source_refused(path.into(), path, kind, words);
}

/// The contents are refused alike in a file and in memory.
#[track_caller]
fn assert_refused(contents: impl AsRef<[u8]>, kind: ErrorKind, words: &str) {
    let path = Scratch::new().write("libfoo.so", &contents);
    assert_path_refused(&path, kind, words);
    assert_source_refused(Source::bytes(&path, contents.as_ref()), &path, kind, words);
}

fn patched(changes: &[(usize, &[u8])]) -> Vec<u8> {
    let mut file = craft(|_| {});
    for &(offset, bytes) in changes {
        file[offset..][..bytes.len()].copy_from_slice(bytes);
    }
    file
}

#[test]
fn a_truncated_download_is_called_truncated_wherever_it_ends() {
    in_fresh_process(|| {
        let file = fs::read(Scratch::new().c("libwhole.so", FUNCTION, &[])).unwrap();
        let headers = goblin::elf::Elf::parse(&file).unwrap().program_headers;
        let needed = headers
            .iter()
            .map(|header| header.file_range().end)
            .max()
            .unwrap();
        assert_refused("", InvalidFile, "the file is empty");
        for length in [1, 3, 4, 63, 64, 100, 1024, needed / 2, needed - 1] {
            assert_refused(&file[..length], InvalidFile, "the file is truncated");
        }
        for length in 1..needed {
            let error = Options::new()
                .dry_run(Source::bytes("cut", &file[..length]))
                .unwrap_err();
            assert!(error.to_string().contains("truncated"), "{length}: {error}");
        }
        Options::new()
            .dry_run(Source::bytes("cut", &file[..needed]))
            .unwrap();
    });
}

#[test]
fn a_linker_script_is_recognised() {
    for script in [
        "/* GNU ld script */\nGROUP ( libfoo.so.1 )\n",
        "INPUT(libfoo.so.1 -lbar)\n",
    ] {
        assert_refused(script, InvalidFile, "linker script");
    }
}

#[test]
fn a_git_lfs_pointer_is_recognised() {
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 16384\n";
    assert_refused(pointer, InvalidFile, "git lfs pull");
}

#[test]
fn a_file_for_another_machine_names_that_machine() {
    let other = if cfg!(target_arch = "x86_64") {
        "aarch64"
    } else {
        "x86-64"
    };
    let foreign = patched(&[(18, &OTHER_MACHINE.to_le_bytes())]);
    assert_refused(
        foreign,
        WrongMachine,
        &format!("built for {other}, this process is"),
    );
    assert_refused(
        patched(&[(4, &[1]), (18, &[3, 0])]),
        WrongMachine,
        "32-bit i386",
    );
    assert_refused(
        patched(&[(5, &[2]), (18, &[0, 22])]),
        WrongMachine,
        "big-endian s390",
    );
    assert_refused(
        patched(&[(7, &[9])]),
        WrongMachine,
        "another operating system",
    );
}

#[test]
fn libraries_of_other_systems_are_recognised() {
    assert_refused(b"MZ\x90\0\x03\0\0\0", InvalidFile, "Windows PE");
    assert_refused(b"\xcf\xfa\xed\xfe\x0c\0\0\x01", InvalidFile, "Mach-O");
    assert_refused(b"\xca\xfe\xba\xbe\0\0\0\x02", InvalidFile, "Mach-O");
}

#[test]
fn archives_are_recognised() {
    let scratch = Scratch::new();
    let object = scratch.program("foo.o", scratch.write("foo.c", FUNCTION), &["-c"]);
    let archive = scratch.join("libfoo.a");
    run(Command::new("ar").arg("rc").args([&archive, &object])).success();
    assert_path_refused(&archive, InvalidFile, "static archive");
    assert_refused(b"\x1f\x8b\x08\0", InvalidFile, "compressed archive");
    assert_refused(b"PK\x03\x04\x14\0", InvalidFile, "compressed archive");
}

#[test]
fn an_executable_is_recognised_with_and_without_pie() {
    let scratch = Scratch::new();
    let source = scratch.write("main.c", "int main(void) { return 0; }");
    for flags in [["-fPIE", "-pie"], ["-fno-PIE", "-no-pie"]] {
        let program = scratch.program("program", &source, &flags);
        assert_path_refused(&program, InvalidFile, "is an executable");
    }
}

#[test]
fn what_is_not_a_regular_file_is_named_without_waiting_for_it() {
    in_fresh_process(|| {
        let scratch = Scratch::new();
        let fifo = scratch.join("libfoo.so");
        rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, 0o600.into()).unwrap();
        assert_path_refused(&fifo, InvalidFile, "a FIFO");
        assert_path_refused(scratch.path(), InvalidFile, "a directory");
        assert_path_refused(Path::new("/dev/zero"), InvalidFile, "a device");
    });
}

#[test]
fn a_bad_dependency_is_named_with_the_library_that_needs_it() {
    let scratch = Scratch::new();
    let script = scratch.write("libfoo.so", "INPUT(libfoo.so.1)");
    let user = craft(|file| file.name(DT_NEEDED, "libfoo.so"));
    let options = Options::new().search_dir(scratch.path());
    let error = options.dry_run(Source::bytes("user", user)).unwrap_err();
    assert_eq!(error.object(), Some(script.as_os_str().as_bytes()));
    assert!(error.needed_by().eq([b"user"]));
    assert!(error.to_string().contains("linker script"), "{error}");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs unshare and user namespaces; run by scripts/test"]
fn a_noexec_mount_is_named_and_its_bytes_still_load() {
    // The mount is the child's alone, and ends with it.
    let in_mount_namespace = |child: &mut Command| {
        let mut wrapper = Command::new("unshare");
        wrapper.args(["--map-root-user", "--mount"]);
        wrapper.arg(child.get_program()).args(child.get_args());
        wrapper.envs(
            child
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        *child = wrapper;
    };
    crate::common::in_fresh_process_with(in_mount_namespace, || {
        let scratch = Scratch::new();
        let mount = ["-t", "tmpfs", "-o", "noexec", "tmpfs"];
        run(Command::new("mount").args(mount).arg(scratch.path())).success();
        let path = scratch.c("libfoo.so", FUNCTION, &[]);
        assert_path_refused(&path, ErrorKind::System, "mounted noexec");
        Options::new()
            .dry_run(Source::bytes(&path, fs::read(&path).unwrap()))
            .unwrap();
    });
}

#[test]
fn a_damaged_field_is_named() {
    in_fresh_process(|| {
        const OUTSIDE: u64 = 1 << 40;
        let check = |field: &str, change: &dyn Fn(&mut Crafted)| {
            assert_refused(craft(change), InvalidFile, field);
        };
        for (field, tag) in [
            ("DT_GNU_HASH", DT_GNU_HASH),
            ("DT_HASH", DT_HASH),
            ("DT_VERSYM", DT_VERSYM),
            ("DT_VERDEF", DT_VERDEF),
            ("DT_VERNEED", DT_VERNEED),
            ("DT_NEEDED", DT_NEEDED),
            ("DT_SONAME", DT_SONAME),
            ("DT_RUNPATH", DT_RUNPATH),
            ("DT_SYMENT", DT_SYMENT),
            ("DT_JMPREL", DT_PLTRELSZ),
            ("DT_INIT", DT_INIT),
            ("DT_FINI", DT_FINI),
        ] {
            check(field, &|file| file.entry(tag, OUTSIDE));
        }
        for (field, relocation) in [
            ("r_offset", (OUTSIDE, RELATIVE, 0, 0)),
            ("r_offset", (CODE, RELATIVE, 0, 0)),
            ("r_offset", (DATA + PAGE - 7, RELATIVE, 0, 0)),
            ("r_info", (DATA, 0xffff, 0, 0)),
            ("r_info", (DATA, ABSOLUTE, 1 << 30, 0)),
            ("ifunc resolver", (DATA, IRELATIVE, 0, DATA)),
        ] {
            check(field, &|file| file.relocate(1, &[relocation]));
        }
        check("st_name", &|file| {
            let symbol = file.symbol(1 << 30, GLOBAL, None);
            file.relocate(1, &[(DATA, ABSOLUTE, symbol, 0)]);
        });
        for (field, kind, address, file_size, memory_size) in [
            ("p_vaddr", PT_LOAD, DATA, 0, 8),
            ("p_vaddr", PT_LOAD, u64::MAX, 0, 8),
            ("p_filesz", PT_LOAD, 2 * DATA, 9, 8),
            ("PT_DYNAMIC", PT_DYNAMIC, OUTSIDE, 16, 16),
            ("PT_TLS", PT_TLS, OUTSIDE, 8, 8),
            ("PT_TLS", PT_TLS, DATA, 9, 8),
            ("PT_GNU_RELRO", PT_GNU_RELRO, OUTSIDE, PAGE, PAGE),
            ("PT_GNU_RELRO", PT_GNU_RELRO, CODE, PAGE, PAGE),
        ] {
            let header = Header {
                kind,
                address,
                file_size,
                memory_size,
                ..Header::default()
            };
            check(field, &|file| file.headers.push(header));
        }
        for (field, offset) in [
            ("e_ident", 0),
            ("e_type", 16),
            ("e_phoff", 39),
            ("e_phentsize", 54),
        ] {
            assert_refused(patched(&[(offset, &[0x77])]), InvalidFile, field);
        }
    });
}

#[test]
fn a_name_from_a_file_cannot_steer_the_terminal() {
    let file = craft(|file| file.name(DT_NEEDED, b"lib\x1b[2J\n\xe2\x80\xae\xff'e\xcc\x81.so"));
    let error = Options::new()
        .dry_run(Source::bytes("user", file))
        .unwrap_err();
    let message = error.to_string();
    assert!(
        message.contains("lib\\u{1b}[2J\\n\\u{202e}\\xff'e\u{301}.so"),
        "{message}"
    );
    assert!(!message.contains(['\x1b', '\u{202e}']), "{message:?}");
}

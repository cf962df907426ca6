//! `examples/no-libc`: a program without libc, and the `no_std` build in a program with one.

mod common;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use common::{Finished, Scratch, fixture, is_emulated, repository, run, run_for, target_command};
use goblin::elf::{Elf, header};

struct Programs {
    pie: PathBuf,
    fixed: PathBuf,
    with_std: PathBuf,
}

fn programs() -> &'static Programs {
    static PROGRAMS: OnceLock<Programs> = OnceLock::new();
    PROGRAMS.get_or_init(|| Programs {
        with_std: build("with-std", "", "with-std"),
        pie: build("no-libc", "", "pie"),
        fixed: build("no-libc", "fixed-address", "fixed"),
    })
}

fn build(program: &str, features: &str, name: &str) -> PathBuf {
    let target = common::rust_target("gnu");
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("no-libc-build");
    fs::create_dir_all(&directory).unwrap();
    // Both ways to link write the same file, and each test may be a process of its own.
    let lock = fs::File::create(directory.join("lock")).unwrap();
    rustix::fs::flock(&lock, rustix::fs::FlockOperation::LockExclusive).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(repository("examples/no-libc"))
        .args(["build", "--bin", program, "--features", features])
        .args(["--target", &target, "--target-dir"])
        .arg(&directory);
    run_for(&mut cargo, 1200).success();
    let built = directory.join(target).join("debug");
    let kept = built.join(format!("kept-{name}"));
    let staged = kept.with_extension("new");
    let _ = fs::remove_file(&staged);
    fs::hard_link(built.join(program), &staged).unwrap();
    fs::rename(staged, &kept).unwrap();
    kept
}

fn plugin(scratch: &Scratch, name: &str, source: &str, flags: &[&str]) {
    let flags = [&["-nostdlib", "-Wl,-rpath,$ORIGIN"], flags].concat();
    scratch.compile(name, fixture("no-libc").join(source), &flags);
}

fn top_and_base() -> Scratch {
    let scratch = Scratch::new();
    plugin(&scratch, "libbase.so", "base.c", &[]);
    plugin(&scratch, "top.so", "top.c", &["-lbase"]);
    scratch
}

const TOP_AND_BASE: &str =
    "opening\nbase starts\ntop starts\ntop stops\ntop's exit handler runs\nbase stops\nclosed\n";

fn load(program: &Path, scratch: &Scratch, arguments: &[&str]) -> Finished {
    let mut command = target_command(program);
    run(command.args(arguments).current_dir(scratch.path()))
}

#[test]
fn the_program_has_no_interpreter_and_nothing_of_libc() {
    let Programs { pie, fixed, .. } = programs();
    for (program, kind) in [(pie, header::ET_DYN), (fixed, header::ET_EXEC)] {
        let bytes = fs::read(program).unwrap();
        let elf = Elf::parse(&bytes).unwrap();
        assert_eq!(elf.header.e_type, kind);
        assert_eq!((elf.interpreter, &elf.libraries[..]), (None, &[][..]));
        let symbols: Vec<_> = (elf.syms.iter().skip(1))
            .map(|symbol| (&elf.strtab[symbol.st_name], symbol.st_shndx))
            .collect();
        assert!(symbols.iter().any(|&(name, _)| name == "_start"));
        for (name, section) in symbols {
            let is_libc = name.starts_with("__libc_") || ["malloc", "environ"].contains(&name);
            assert!(section != 0 && !is_libc, "{name}");
        }
    }
}

#[test]
fn the_example_plugin_greets() {
    let scratch = Scratch::new();
    let source = repository("examples/no-libc/plugin.c");
    scratch.compile("plugin.so", source, &["-nostdlib"]);
    let finished = load(&programs().pie, &scratch, &["path", "./plugin.so"]).success();
    assert_eq!(finished.stdout, "opening\nhello from a plugin\nclosed\n");
}

#[test]
fn a_plugin_and_its_dependency_start_and_stop_in_order_from_every_source() {
    let (scratch, programs) = (top_and_base(), programs());
    for program in [&programs.pie, &programs.fixed, &programs.with_std] {
        for mode in ["path", "bytes", "memory"] {
            let finished = load(program, &scratch, &[mode, "./top.so", "libbase.so"]);
            assert_eq!(finished.exited_with(42).stdout, TOP_AND_BASE);
        }
    }
}

#[test]
fn tls_works_in_every_pair_of_models() {
    let models = [common::TLS_DIALECTS, &["-ftls-model=initial-exec"]].concat();
    let (scratch, programs) = (Scratch::new(), programs());
    for &owner in &models {
        plugin(&scratch, "libowner.so", "tls_owner.c", &[owner]);
        for &client in &models {
            plugin(&scratch, "client.so", "tls_client.c", &[client, "-lowner"]);
            for (program, mode, threads) in [
                (&programs.pie, "path", 1),
                (&programs.fixed, "bytes", 1),
                (&programs.pie, "memory", 1),
                (&programs.with_std, "path", 2),
            ] {
                let finished = load(program, &scratch, &[mode, "./client.so", "libowner.so"]);
                let expected = format!("opening\n{}closed\n", "relocated\n".repeat(threads));
                assert_eq!(finished.success().stdout, expected, "{owner} {client}");
            }
        }
    }
}

#[test]
fn a_plugin_opens_another_lazily() {
    let scratch = top_and_base();
    plugin(&scratch, "nested.so", "nested.c", &[]);
    let finished = load(&programs().pie, &scratch, &["path", "./nested.so"]);
    assert_eq!(finished.exited_with(42).stdout, TOP_AND_BASE);
}

#[test]
fn a_plugin_that_needs_libc_is_refused_by_name() {
    let scratch = Scratch::new();
    let source = "int puts(const char *); int plugin_main(void) { return puts(\"ran\"); }";
    scratch.c("linked.so", source, &[]);
    scratch.c("unlinked.so", source, &["-nostdlib"]);
    for (plugin, cause) in [("./linked.so", "libc.so.6"), ("./unlinked.so", "puts")] {
        let finished = load(&programs().pie, &scratch, &["path", plugin]).exited_with(1);
        assert!(finished.stdout.contains(cause), "{}", finished.stdout);
    }
}

/// The system calls between the program's first and last line of output, other than `write`.
fn calls_while_loading(scratch: &Scratch, mode: &str) -> Vec<String> {
    let mut command = if is_emulated() {
        let mut command = target_command(&programs().pie);
        command.env("QEMU_STRACE", "1");
        command
    } else {
        let mut command = Command::new("strace");
        command.arg(&programs().pie);
        command
    };
    command.args([mode, "./top.so", "libbase.so"]);
    let finished = run(command.current_dir(scratch.path())).exited_with(42);
    assert_eq!(finished.stdout, TOP_AND_BASE);
    let calls: Vec<_> = finished.stderr.lines().collect();
    let is_write = |call: &&str| call.contains("write(1,");
    let first = calls.iter().position(is_write).unwrap();
    let last = calls.iter().rposition(is_write).unwrap();
    let others = calls[first..last].iter().filter(|call| !is_write(call));
    others.map(|call| call.to_string()).collect()
}

#[test]
#[ignore = "needs strace; run by scripts/test"]
fn loading_into_supplied_memory_makes_no_system_call() {
    let scratch = top_and_base();
    assert_eq!(calls_while_loading(&scratch, "memory"), [""; 0]);
    let control = calls_while_loading(&scratch, "bytes");
    assert!(control.iter().any(|call| call.contains("mmap(")));
}

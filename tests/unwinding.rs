//! Exceptions, the end of a thread and backtraces in loaded code, with the system loader as the
//! oracle.

mod common;

use common::{Host, Scratch, fixture, run, run_for};
use std::fs;
use std::path::{Path, PathBuf};

fn build(scratch: &Scratch, source: &str, flags: &[&str]) -> PathBuf {
    scratch.compile("main.so", fixture("unwinding").join(source), flags)
}

/// A mistake in unwinding often loops, so the time limit is short.
fn passes(host: Host, library: &Path) {
    run_for(&mut host.run_command(library), 30).success();
}

fn shared_and_private_runtimes_unwind_through_each_other(host: Host) {
    let scratch = Scratch::new();
    let hidden = "-Wl,--exclude-libs,ALL";
    let runtimes = [
        ("shared.so", &[][..]),
        ("own_libgcc.so", &["-static-libgcc"]),
        (
            "own_all.so",
            &["-static-libgcc", "-static-libstdc++", hidden],
        ),
    ]
    .map(|(name, flags)| scratch.compile(name, fixture("unwinding/runtime.cc"), flags));
    // libgcc's contexts make a copy of libgcc abort that has yet to unwind by itself. Ours do not.
    let flags: &[&str] = match host {
        Host::StaticMusl => &["-DCOLD"],
        _ => &[],
    };
    let main = build(&scratch, "mixed.c", flags);
    run(host.run_command(&main).args(runtimes)).success();
}

fn build_frames(scratch: &Scratch) -> PathBuf {
    let rules = fixture("unwinding/rules.S");
    let flags = ["-O2", "-fnon-call-exceptions", rules.to_str().unwrap()];
    build(scratch, "frames.cc", &flags)
}

fn exceptions_pass_libc_signal_frames_and_rare_rules(host: Host) {
    passes(host, &build_frames(&Scratch::new()));
}

fn frames_are_found_without_a_search_table(host: Host) {
    const OMITTED: u8 = 0xff;
    let library = build_frames(&Scratch::new());
    let mut bytes = fs::read(&library).unwrap();
    let segments = goblin::elf::Elf::parse(&bytes).unwrap().program_headers;
    let header = (segments.iter())
        .find(|it| it.p_type == goblin::elf::program_header::PT_GNU_EH_FRAME)
        .unwrap();
    // The encodings of the count and of the table. What they described becomes nonsense.
    bytes[header.file_range()][2..4].fill(OMITTED);
    bytes[header.file_range()][8..].fill(0x55);
    fs::write(&library, bytes).unwrap();
    passes(host, &library);
}

fn exceptions_pass_registered_frames(host: Host) {
    passes(host, &build(&Scratch::new(), "registered.cc", &[]));
}

fn the_cache_of_an_old_libgcc_has_one_user_at_a_time(host: Host) {
    passes(host, &build(&Scratch::new(), "cached_walks.c", &[]));
}

fn a_crash_handler_sees_the_code_at_fault(host: Host) {
    passes(host, &build(&Scratch::new(), "crashes.c", &[]));
}

/// Only this CPU has a trap flag.
#[cfg(target_arch = "x86_64")]
fn a_backtrace_is_right_at_every_instruction(host: Host) {
    let flags = ["-fno-builtin", "-Wl,-z,now", "-lm", "-lgcc_s"];
    let mut command = host.run_command(&build(&Scratch::new(), "stepping.c", &flags));
    // libgcc_s holds a lock while it registers frames.
    if matches!(host, Host::StaticGlibc | Host::StaticMusl) {
        command.arg("also-registration");
    }
    print!("{}", run_for(&mut command, 120).success().stdout);
}

on_each_host!(
    shared_and_private_runtimes_unwind_through_each_other,
    exceptions_pass_libc_signal_frames_and_rare_rules,
    frames_are_found_without_a_search_table,
    exceptions_pass_registered_frames,
    the_cache_of_an_old_libgcc_has_one_user_at_a_time,
    a_crash_handler_sees_the_code_at_fault,
    #[cfg(target_arch = "x86_64")]
    a_backtrace_is_right_at_every_instruction,
);

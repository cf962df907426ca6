//! A process with caps on memory and CPU time, and crafted files to open in it. An emulator
//! ignores the first cap and spends the second, and no limit depends on the CPU.

use goblin::elf::program_header::PF_R;
use rustix::process::{Resource, Rlimit, setrlimit};
use sograft::{Error, Library, Options, Source};

use crate::common::in_fresh_process;
use crate::crafted::Header;

/// The caps suit an unoptimised build.
pub fn capped(body: impl FnOnce()) {
    in_fresh_process(|| {
        for (resource, cap) in [(Resource::Data, 512 << 20), (Resource::Cpu, 30)] {
            let (current, maximum) = (Some(cap), Some(cap));
            setrlimit(resource, Rlimit { current, maximum }).unwrap();
        }
        body();
    });
}

pub fn open_with(options: Options, file: &[u8]) -> Result<Library, Error> {
    // SAFETY: the only code in a crafted library is a function that returns.
    unsafe { options.open(Source::bytes("crafted", file)) }
}

pub fn open(file: &[u8]) -> Result<Library, Error> {
    open_with(Options::new(), file)
}

#[track_caller]
pub fn assert_refused(file: &[u8], field: &str) {
    let message = open(file).unwrap_err().to_string();
    assert!(message.starts_with("cannot open crafted: "), "{message}");
    assert!(
        message.contains(field) && message.contains("limit of "),
        "{message}"
    );
}

pub fn letters(count: u64) -> String {
    "a".repeat(count as usize)
}

pub fn directories(prefix: &str, count: u64) -> String {
    let all: Vec<_> = (0..count)
        .map(|number| format!("{prefix}{number}"))
        .collect();
    all.join(":")
}

pub fn header(kind: u32, address: u64, memory_size: u64) -> Header {
    Header {
        kind,
        flags: PF_R,
        address,
        memory_size,
        ..Header::default()
    }
}

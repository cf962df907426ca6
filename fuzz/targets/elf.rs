//! Dry-runs any bytes as a library or an object file. What passes is stripped of code, then
//! opened, searched and closed.
#![no_main]

#[path = "../../tests/bad_files/inert.rs"]
mod inert;

use rustix::fs::{MemfdFlags, memfd_create};
use sograft::{Error, Options, Source};
use std::{fs::File, io::Write};

/// A byte of padding in `e_ident`, which here chooses the options.
const SWITCHES: usize = 15;

fn source(name: &str, file: &[u8], is_mapped: bool) -> Source<'static> {
    if !is_mapped {
        return Source::bytes(name, file.to_vec());
    }
    let mut copy = File::from(memfd_create("input", MemfdFlags::CLOEXEC).unwrap());
    copy.write_all(file).unwrap();
    Source::fd(name, copy)
}

/// No file on disk but libm can be reached. The one other dependency on offer is a second copy of
/// the input.
fn request(file: &[u8]) -> (Options, Source<'static>) {
    let switch = |bit: u8| file.get(SWITCHES).is_some_and(|byte| byte >> bit & 1 != 0);
    let (twin, is_mapped) = (file.to_vec(), switch(0));
    let mut options = Options::new()
        .only_search_dirs(true)
        .allow_libraries(["libc.so.6", "libm.so.6", "libtwin.so"])
        .resolver(move |name| (name == b"libtwin.so").then(|| source("twin", &twin, is_mapped)))
        .lazy(switch(1))
        .deep_bind(switch(2))
        .stub_missing(switch(3))
        .global(switch(4));
    if switch(5) {
        options = options.observer(|_| {});
    }
    (options, source("input", file, is_mapped))
}

fn check(error: Error) {
    let message = error.to_string();
    assert!(message.contains("input"), "{message}");
    assert!(message.chars().all(|c| c == '\n' || !c.is_control()));
}

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let (options, source) = request(file);
    if let Err(error) = options.dry_run(source) {
        return check(error);
    }
    let (options, source) = request(&inert::without_code(file));
    // SAFETY: the library has nothing to run.
    let library = match unsafe { options.open(source) } {
        Ok(library) => library,
        Err(error) => return check(error),
    };
    // Enough lookups make a handle build its index, and `locate` its sorted table.
    let rounds = if file[SWITCHES] >> 6 == 3 { 1000 } else { 1 };
    for _ in 0..rounds {
        for name in ["answer", "table", "counter", "picked", "absent", ""] {
            let found = library.address(name);
            library.address_version(name, "FIRST");
            if let Some(location) = found.and_then(|at| sograft::locate(at.as_ptr())) {
                std::hint::black_box((location.symbol(), location.symbol_address()));
            }
        }
    }
    library.close().unwrap();
});

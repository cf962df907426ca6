//! A program that was started as `ld.so [OPTION...] PROGRAM`, as relocatable bundles do.
#![forbid(unsafe_code)]

use crate::os::path;
use alloc::vec::Vec;

/// What ld.so's command line said. The kernel takes ld.so for the program.
#[derive(Default)]
pub struct Launch {
    pub program: Option<Vec<u8>>,
    /// It takes the place of `LD_LIBRARY_PATH`.
    pub library_path: Option<Vec<u8>>,
}

impl Launch {
    /// `interpreter_base` is `AT_BASE`, which is 0 when the kernel loaded no interpreter.
    pub fn read(interpreter_base: usize) -> Self {
        let mut launch = Self::default();
        if interpreter_base != 0 || super::borrows_libc() {
            return launch;
        }
        // ld.so has taken its own arguments out of `argv`.
        let line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
        let mut words = line.split(|&byte| byte == 0).skip(1);
        while let Some(word) = words.next() {
            match word {
                b"--library-path" => launch.library_path = words.next().map(<[u8]>::to_vec),
                b"--argv0"
                | b"--audit"
                | b"--glibc-hwcaps-mask"
                | b"--glibc-hwcaps-prepend"
                | b"--inhibit-rpath"
                | b"--preload" => _ = words.next(),
                // Only musl takes this form.
                _ if word.starts_with(b"--library-path=") => {
                    launch.library_path = word.splitn(2, |&byte| byte == b'=').nth(1).map(Vec::from)
                }
                _ if word.starts_with(b"--") => {}
                _ => {
                    launch.program = Some(path::absolute(word));
                    break;
                }
            }
        }
        launch
    }
}

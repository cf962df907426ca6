//! Read-only views of files, and goblin on top of them.

use std::error::Error;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::panic::{self, UnwindSafe};
use std::path::Path;

use memmap2::Mmap;

/// What reading a file gives, or the cause of the failure.
pub type Parsed<T> = Result<T, Box<dyn Error>>;

/// Maps the regular file at `path` and hands its bytes to `parse`.
pub fn parse<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Parsed<T> + UnwindSafe) -> Parsed<T> {
    // Without NONBLOCK, opening a FIFO waits for a writer.
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    if !file.metadata()?.is_file() {
        return Err("not a regular file".into());
    }
    // SAFETY: the view is only read, for a moment; like any mapping, it relies on nobody
    // rewriting the file meanwhile.
    let bytes = unsafe { Mmap::map(&file)? };

    // goblin does unchecked arithmetic on some fields of a damaged file.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let parsed = panic::catch_unwind(|| parse(&bytes));
    panic::set_hook(hook);
    parsed.unwrap_or_else(|_| Err("the file is damaged: a size or offset is out of range".into()))
}

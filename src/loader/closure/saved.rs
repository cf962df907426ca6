//! Gives a library that has no file of its own one, which debuggers and profilers can read.

use crate::error::{Error, ErrorKind, Result, Text};
use crate::event::Rule;
use crate::host;
use crate::link::Config;
use crate::os::{Offset, path};
use crate::search::{Contents, Input};
use alloc::{format, vec, vec::Vec};
use core::hash::{Hash, Hasher};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// What to load in place of `input`, if it has no path and the settings name a directory for such.
pub fn for_tools<'a>(input: &'a Input<'_>, config: &Config) -> Result<Option<Input<'a>>> {
    let environment = host::tool_settings().filter(|_| !config.search.ignore_environment);
    let directory = (config.debug_directory.as_ref())
        .or_else(|| environment?.debug_directory.as_ref())
        .filter(|_| input.rule == Rule::Supplied || input.contents.file().is_none());
    let saved = directory.map(|it| save(input, it)).transpose()?;
    Ok(saved.map(|saved| match input.contents.file() {
        // The library goes by its inode, so that is what must stay mapped.
        Some(_) => Input {
            contents: input.contents.lend(),
            ..saved
        },
        None => saved,
    }))
}

/// Writes `input` to `DIRECTORY/HASH/NAME`, and gives that file. Equal contents get the same path.
fn save(input: &Input<'_>, directory: &[u8]) -> Result<Input<'static>> {
    let mut bytes = vec![0; input.size];
    input.contents.read_at(&mut bytes, Offset(0))?;
    let name = match path::split(&input.path).1 {
        b"" | b"." | b".." => b"library.so",
        name => name,
    };
    let absolute = path::absolute(directory);
    let (file, path) =
        write(&bytes, OsStr::from_bytes(&absolute).as_ref(), name).map_err(|why| {
            let cause = format!("cannot save it for debuggers in {}: {why}", Text(directory));
            Error::new(ErrorKind::System, cause)
        })?;
    let path: Vec<u8> = path.into_os_string().into_vec();
    Input::new(Contents::File(file.into(), Offset(0)), &path, input.rule)
}

/// The file that is given is the one that was written, whatever happens to its path meanwhile.
fn write(bytes: &[u8], directory: &Path, name: &[u8]) -> io::Result<(File, PathBuf)> {
    static SERIAL: AtomicUsize = AtomicUsize::new(0);
    let mut hasher = std::hash::DefaultHasher::new();
    bytes.hash(&mut hasher);
    let folder = directory.join(format!("{:016x}", hasher.finish()));
    fs::create_dir_all(&folder)?;
    // Another process may be running the same file, so it is replaced and never rewritten.
    let serial = SERIAL.fetch_add(1, Relaxed);
    let staged = folder.join(format!(".{}-{serial}", std::process::id()));
    let mut options = File::options();
    options.read(true).write(true).create_new(true).mode(0o600);
    let (mut file, path) = (options.open(&staged)?, folder.join(OsStr::from_bytes(name)));
    let written = file
        .write_all(bytes)
        .and_then(|()| fs::rename(&staged, &path));
    written.inspect_err(|_| _ = fs::remove_file(&staged))?;
    Ok((file, path))
}

//! Paths, as bytes.
#![forbid(unsafe_code)]

use alloc::vec::Vec;

/// `path` from the root, or unchanged if the working directory has no name.
pub fn absolute(path: &[u8]) -> Vec<u8> {
    if !path.starts_with(b"/")
        && let Some(directory) = super::process::working_directory()
    {
        let is_relative = |rest: &&[u8]| !rest.starts_with(b"/");
        let rest = path.strip_prefix(b"./").filter(is_relative).unwrap_or(path);
        return join(&directory, rest);
    }
    path.to_vec()
}

pub fn join(directory: &[u8], name: &[u8]) -> Vec<u8> {
    let separator: &[u8] = if directory.ends_with(b"/") { b"" } else { b"/" };
    [directory, separator, name].concat()
}

/// The directory and the last component.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match path.iter().rposition(|&byte| byte == b'/') {
        Some(slash) => (&path[..slash.max(1)], &path[slash + 1..]),
        None => (b".", path),
    }
}

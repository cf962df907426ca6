//! A library's own search paths, and the tokens `$ORIGIN`, `$LIB` and `$PLATFORM`.

use crate::elf::Dynamic;
use crate::error::{Error, Result};
use crate::os::{file, path};
use crate::{arch, host, limits};
use alloc::{collections::BTreeSet, sync::Arc, vec::Vec};
use object::elf::DF_1_NODEFLIB;

/// What `$ORIGIN` means for a module.
#[derive(Clone, Default)]
pub enum Origin {
    Directory(Vec<u8>),
    /// The program's directory, asked of the kernel only when needed.
    Program,
    /// For a library that has no file.
    #[default]
    Unknown,
}

impl Origin {
    pub fn of(path: &[u8]) -> Self {
        Self::Directory(path::split(&path::absolute(path)).0.to_vec())
    }

    pub fn directory(&self) -> Option<Vec<u8>> {
        match self {
            Self::Directory(directory) => Some(directory.clone()),
            // Whoever starts a privileged program could link it into a directory of their own.
            Self::Program if !host::is_secure() => {
                Some(path::split(&host::program_path()?).0.to_vec())
            }
            _ => None,
        }
    }

    /// `text` with its tokens replaced: once for each name of the platform if it has `$PLATFORM`,
    /// and not at all if a token has no value.
    pub fn expand(&self, text: &[u8], libc_directory: Option<&[u8]>) -> Vec<Vec<u8>> {
        let by_platform = text
            .split(|&byte| byte == b'$')
            .skip(1)
            .any(|rest| strip_token(rest, "PLATFORM").is_some());
        let platforms = if by_platform {
            arch::platforms()
        } else {
            &[""]
        };
        platforms
            .iter()
            .filter_map(|platform| self.substitute(text, platform, libc_directory))
            .collect()
    }

    fn substitute(
        &self,
        text: &[u8],
        platform: &str,
        libc_directory: Option<&[u8]>,
    ) -> Option<Vec<u8>> {
        let mut pieces = text.split(|&byte| byte == b'$');
        let mut result = pieces.next()?.to_vec();
        for (index, piece) in pieces.enumerate() {
            let (value, rest) = if let Some(rest) = strip_token(piece, "ORIGIN") {
                // Anywhere else it names a directory that may have another owner than the library's.
                let is_whole_start = index == 0
                    && result.is_empty()
                    && (rest.starts_with(b"/") || piece.len() + 1 == text.len() && rest.is_empty());
                if !is_whole_start && host::is_secure() {
                    return None;
                }
                (self.directory()?, rest)
            } else if let Some(rest) = strip_token(piece, "LIB") {
                (lib(libc_directory), rest)
            } else if let Some(rest) = strip_token(piece, "PLATFORM") {
                (platform.into(), rest)
            } else {
                (b"$".into(), piece)
            };
            result.extend([&value[..], rest].concat());
            if result.len() > limits::PATH_LENGTH {
                return None;
            }
        }
        Some(result)
    }

    /// The directories in a list. An empty entry is the working directory.
    pub fn directories(
        &self,
        list: &[u8],
        separators: &[u8],
        libc_directory: Option<&[u8]>,
    ) -> impl Iterator<Item = Vec<u8>> {
        let entries = list
            .split(|byte| separators.contains(byte))
            .filter(|_| !list.is_empty());
        entries.flat_map(move |entry| {
            self.expand(if entry.is_empty() { b"." } else { entry }, libc_directory)
        })
    }
}

fn within_limits(directories: impl Iterator<Item = Vec<u8>>) -> Result<Vec<Vec<u8>>> {
    let mut bytes = 0;
    let checked = directories.enumerate().map(|(index, directory)| {
        bytes += directory.len();
        let (what, limit) = if index == limits::SEARCH_DIRECTORIES {
            (
                "the number of entries in DT_RPATH or DT_RUNPATH",
                limits::SEARCH_DIRECTORIES,
            )
        } else if bytes > limits::SEARCH_DIRECTORY_BYTES {
            (
                "the expanded size of DT_RPATH or DT_RUNPATH",
                limits::SEARCH_DIRECTORY_BYTES,
            )
        } else {
            return Ok(directory);
        };
        Err(Error::limit(what, limit))
    });
    checked.collect()
}

/// What follows `NAME` or `{NAME}` at the start of `text`.
fn strip_token<'a>(text: &'a [u8], name: &str) -> Option<&'a [u8]> {
    if let Some(braced) = text.strip_prefix(b"{") {
        return braced.strip_prefix(name.as_bytes())?.strip_prefix(b"}");
    }
    let ends_the_name = |rest: &&[u8]| {
        rest.first()
            .is_none_or(|&next| !next.is_ascii_alphanumeric() && next != b'_')
    };
    text.strip_prefix(name.as_bytes()).filter(ends_the_name)
}

/// `$LIB` is fixed when glibc is built: it is where libc is installed, below the prefix.
fn lib(libc_directory: Option<&[u8]>) -> Vec<u8> {
    let directory = libc_directory.map(<[u8]>::to_vec).or_else(|| {
        super::default_directories()
            .find(|directory| file::status_at(&path::join(directory, b"libc.so.6")).is_some())
    });
    let directory = directory.unwrap_or_default();
    let start = directory.windows(4).rposition(|window| window == b"/lib");
    start.map_or(b"lib".into(), |start| directory[start + 1..].to_vec())
}

/// What a module adds to the searches that it causes.
#[derive(Default)]
pub struct Paths {
    pub origin: Origin,
    pub skips_defaults: bool,
    /// Its searches follow the rules of musl's loader.
    pub is_for_musl: bool,
    /// Its own `DT_RPATH`, then those of the modules that brought it in.
    rpath: Option<Arc<[Vec<u8>]>>,
    runpath: Option<Vec<Vec<u8>>>,
}

impl Paths {
    pub fn new(
        dynamic: &Dynamic,
        origin: Origin,
        parent: &Paths,
        libc_directory: Option<&[u8]>,
    ) -> Result<Self> {
        let directories =
            |list: &[u8]| within_limits(origin.directories(list, b":", libc_directory));
        let runpath = dynamic.runpath.as_deref().map(directories).transpose()?;
        let rpath = match dynamic.rpath.as_deref().filter(|_| runpath.is_none()) {
            Some(own) => {
                let (own, mut seen) = (directories(own)?, BTreeSet::new());
                let all = own
                    .iter()
                    .chain(parent.rpath.as_deref().unwrap_or_default());
                let all = all.filter(|&directory| seen.insert(directory));
                Some(within_limits(all.cloned())?.into())
            }
            None => parent.rpath.clone(),
        };
        Ok(Self {
            origin,
            skips_defaults: dynamic.flags_1.contains(DF_1_NODEFLIB),
            is_for_musl: false,
            rpath,
            runpath,
        })
    }

    /// Changes to musl's rules, which make no difference between `DT_RPATH` and `DT_RUNPATH`. Both
    /// come after `LD_LIBRARY_PATH`, and both are inherited.
    pub fn follow_musl(&mut self, parent: &Paths) -> Result<()> {
        let all =
            (self.rpath().chain(self.runpath())).chain(parent.rpath().chain(parent.runpath()));
        let mut seen = BTreeSet::new();
        let all = within_limits(all.filter(|&directory| seen.insert(directory)).cloned())?;
        (self.runpath, self.is_for_musl) = (Some(all), true);
        Ok(())
    }

    /// A `DT_RUNPATH` turns off every `DT_RPATH` for this module, but not for its dependencies.
    pub fn rpath(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.rpath
            .as_deref()
            .filter(|_| self.runpath.is_none())
            .into_iter()
            .flatten()
    }

    pub fn runpath(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.runpath.iter().flatten()
    }
}

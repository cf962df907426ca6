//! From a name to an open file, in ld.so's order.
#![forbid(unsafe_code)]

mod cache;
pub mod machine;
mod paths;
mod settings;
mod source;

pub use cache::Cache;
#[cfg(fuzzing)]
pub use cache::lookup as cache_lookup;
pub use paths::{Origin, Paths};
pub use settings::Settings;
pub use source::{Contents, Input, Source};

use crate::elf::Role;
use crate::error::{Error, ErrorKind, Result, Text};
use crate::event::{Event, Observer, Phase, Rule};
use crate::os::{self, Errno, Offset, file, path};
use crate::{arch, host, limits};
use alloc::{format, string::String, string::ToString, vec::Vec};

/// The searches of one open.
pub struct Searcher<'a> {
    pub settings: &'a Settings,
    pub observer: &'a Observer,
    pub cache: &'a mut Cache,
    /// Where the running libc is.
    pub libc_directory: Option<&'a [u8]>,
    /// The size of the paths tried so far.
    pub tried_bytes: usize,
}

/// The candidates that one search passed over.
struct Trail<'a> {
    name: &'a [u8],
    role: Role,
    observer: &'a Observer,
    count: usize,
    tried_bytes: usize,
    /// Where there was no such file.
    absent: Vec<(Vec<u8>, Rule)>,
    rejected: Vec<String>,
    /// Why `open` failed: the last reason other than that there was no such file, if it gave one.
    errno: Errno,
}

/// A search stops at the first file that is usable or broken, and goes on past `None`.
type Outcome = Option<Result<Input<'static>>>;

/// Both of the usual layouts are listed, because a static program may run on either.
pub fn default_directories() -> impl Iterator<Item = Vec<u8>> {
    let multiarch =
        ["/lib/", "/usr/lib/"].map(|prefix| [prefix, arch::TRIPLET].concat().into_bytes());
    multiarch
        .into_iter()
        .chain(["/lib64", "/usr/lib64", "/lib", "/usr/lib"].map(Vec::from))
}

impl Settings {
    /// The directories searched before `ld.so.cache`.
    pub fn directories(
        &self,
        requester: &Paths,
        libc_directory: Option<&[u8]>,
    ) -> Vec<(Vec<u8>, Rule)> {
        let mut all: Vec<_> = self
            .directories
            .iter()
            .map(|directory| (directory.clone(), Rule::SearchDir))
            .collect();
        if !self.only_directories {
            let environment = host::library_path()
                .filter(|_| !self.ignore_environment)
                .unwrap_or_default();
            let environment = Origin::Program.directories(environment, b":;", libc_directory);
            all.extend(
                requester
                    .rpath()
                    .map(|directory| (directory.clone(), Rule::Rpath)),
            );
            all.extend(environment.map(|directory| (directory, Rule::LibraryPath)));
            all.extend(
                requester
                    .runpath()
                    .map(|directory| (directory.clone(), Rule::Runpath)),
            );
        }
        all
    }

    /// Whether a library may name this file by its path.
    pub fn admits(&self, path: &[u8]) -> bool {
        let id = |directory: &[u8]| file::status_at(directory).map(|status| status.id);
        !self.only_directories
            || id(path::split(path).0)
                .is_some_and(|parent| self.directories.iter().any(|own| id(own) == Some(parent)))
    }
}

impl Searcher<'_> {
    /// Opens the file that `name` means to `requester`. Tokens in `name` are already expanded.
    pub fn find(&mut self, name: &[u8], requester: &Paths, role: Role) -> Result<Input<'static>> {
        let observer = self.observer;
        observer.phase(Phase::Search, name, |count| {
            let mut trail = Trail {
                name,
                role,
                observer,
                count: 0,
                tried_bytes: self.tried_bytes,
                absent: Vec::new(),
                rejected: Vec::new(),
                errno: Errno::NOENT,
            };
            let outcome = self.search(requester, &mut trail);
            (*count, self.tried_bytes) = (trail.count, trail.tried_bytes);
            outcome.unwrap_or_else(|| Err(trail.into_error()))
        })
    }

    /// Whether every further search will fail.
    pub fn is_spent(&self) -> bool {
        self.tried_bytes > limits::TRIED_PATH_BYTES
    }

    fn search(&mut self, requester: &Paths, trail: &mut Trail<'_>) -> Outcome {
        let name = trail.name;
        // With no files there is nowhere to search, and the first try says so.
        if name.contains(&b'/') || !os::HAS_FILES {
            return trail.try_file(name.to_vec(), Rule::Path);
        }
        if let Some(directory) = self.libc_directory.filter(|_| host::is_glibc_part(name))
            && let Some(outcome) = trail.try_file(path::join(directory, name), Rule::Runtime)
        {
            return Some(outcome);
        }
        let directories = self.settings.directories(requester, self.libc_directory);
        let outcome = directories
            .iter()
            .find_map(|(directory, rule)| trail.try_directory(directory, *rule));
        if outcome.is_some() || self.settings.only_directories {
            return outcome;
        }
        // glibc's distributions have a cache, and musl's have none.
        if host::IS_MUSL && (requester.is_for_musl || !cache::exists()) {
            let mut directories = machine::musl_directories().into_iter();
            let outcome = directories.find_map(|it| trail.try_directory(&it, Rule::Default));
            if outcome.is_some() {
                return outcome;
            }
        }
        let is_default = |path: &[u8]| {
            default_directories().any(|directory| path.starts_with(&path::join(&directory, b"")))
        };
        let cached = self
            .cache
            .find(name)
            .filter(|path| !(requester.skips_defaults && is_default(path)));
        match cached {
            Some(path) => trail.try_file(path.to_vec(), Rule::Cache),
            None => trail.pass_over(b"ld.so.cache".to_vec(), Rule::Cache),
        }
        .or_else(|| {
            let mut defaults = default_directories().filter(|_| !requester.skips_defaults);
            defaults.find_map(|directory| trail.try_directory(&directory, Rule::Default))
        })
    }
}

impl Trail<'_> {
    fn try_directory(&mut self, directory: &[u8], rule: Rule) -> Outcome {
        let tuned = path::join(directory, b"glibc-hwcaps");
        let levels = if file::status_at(&tuned).is_some() {
            arch::hwcaps_directories()
        } else {
            &[]
        };
        let name = self.name;
        let candidates = levels
            .iter()
            .map(|level| path::join(&path::join(&tuned, level.as_bytes()), name));
        candidates
            .chain([path::join(directory, name)])
            .find_map(|path| self.try_file(path, rule))
    }

    fn try_file(&mut self, path: Vec<u8>, rule: Rule) -> Outcome {
        self.tried_bytes += path.len().max(limits::SHORTEST_TRIED_PATH);
        if self.tried_bytes > limits::TRIED_PATH_BYTES {
            return Some(Err(Error::limit(
                "the size of the paths tried in one open",
                limits::TRIED_PATH_BYTES,
            )));
        }
        let input = match file::open(&path) {
            Ok(file) => Input::in_role(self.role, Contents::File(file, Offset(0)), &path, rule),
            Err(errno @ (Errno::NOENT | Errno::NOTDIR)) => {
                if rule == Rule::Path {
                    self.errno = errno;
                }
                return self.pass_over(path, rule);
            }
            Err(errno @ (Errno::ACCESS | Errno::LOOP | Errno::NAMETOOLONG | Errno::INVAL))
                if rule != Rule::Path =>
            {
                self.errno = errno;
                return self.reject(&path, rule, &errno.describe());
            }
            // The directory itself cannot be reached, as below a mount whose server is gone.
            Err(errno)
                if rule != Rule::Path
                    && !matches!(errno, Errno::MFILE | Errno::NFILE | Errno::NOMEM)
                    && file::status_at(path::split(&path).0).is_none() =>
            {
                return self.reject(&path, rule, &errno.describe());
            }
            Err(errno) => {
                Err(os::failed("open", errno).in_glibcs_words(errno.as_glibcs_failed_open()))
            }
        };
        match input {
            Err(error) if error.kind() == ErrorKind::WrongMachine && rule != Rule::Path => {
                self.reject(&path, rule, &error.to_string())
            }
            input => {
                self.report(
                    &path,
                    rule,
                    input.as_ref().err().map(Error::to_string).as_deref(),
                );
                Some(input.map_err(|error| error.in_object(&path)))
            }
        }
    }

    fn pass_over(&mut self, path: Vec<u8>, rule: Rule) -> Outcome {
        self.report(&path, rule, Some("no such file"));
        if self.count <= limits::REPORTED_PLACES {
            self.absent.push((path, rule));
        }
        None
    }

    fn reject(&mut self, path: &[u8], rule: Rule, reason: &str) -> Outcome {
        self.report(path, rule, Some(reason));
        if self.rejected.len() < limits::REPORTED_PLACES {
            self.rejected
                .push(format!("tried {} ({rule}): {reason}", Text(path)));
        }
        None
    }

    fn report(&mut self, path: &[u8], rule: Rule, rejected: Option<&str>) {
        self.count += 1;
        self.observer.emit(|| Event::Tried {
            name: self.name,
            path,
            rule,
            rejected,
        });
    }

    fn into_error(self) -> Error {
        let error = Error::new(
            ErrorKind::NotFound,
            format!("{} was not found", Text(self.name)),
        )
        .in_object(self.name)
        .with_errno(self.errno.0)
        .in_glibcs_words(self.errno.as_glibcs_failed_open());
        let unlisted = self.count - self.absent.len() - self.rejected.len();
        let error = self.rejected.into_iter().fold(error, Error::note);
        let places: Vec<_> = (self.absent.iter())
            .map(|(path, rule)| match rule {
                Rule::Path | Rule::Cache => Text(path).to_string(),
                Rule::Default => Text(path::split(path).0).to_string(),
                _ => format!("{} ({rule})", Text(path::split(path).0)),
            })
            .chain((unlisted > 0).then(|| format!("{unlisted} more")))
            .collect();
        if places.is_empty() {
            error
        } else {
            error.note(format!("tried {}: no such file", places.join(", ")))
        }
    }
}

//! An ordered list of places where a library may be.

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::ToString;
use alloc::vec::Vec;
use core::fmt;

use super::{Bindings, Library, Name, Options, Platform};
use crate::error::{Error, ErrorKind, Result, Text};
use crate::search::Source;

/// Alternatives for one library, of which the first that loads wins.
///
/// ```
/// use sograft::Candidates;
///
/// let math = Candidates::new()
///     .prefer_dir("/opt/vendor/lib")
///     .stem("fastmath", &["2", "1"]) // libfastmath.so.2, libfastmath.so.1, libfastmath.so
///     .name("libm.so.6");
/// // SAFETY: each candidate's constructors are sound to run.
/// let math = unsafe { math.open()? };
/// assert!(math.address("cos").is_some());
/// # Ok::<(), sograft::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Candidates {
    list: Vec<Candidate>,
    preferred_dirs: Vec<Vec<u8>>,
}

#[derive(Clone)]
struct Candidate {
    name: Vec<u8>,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Search,
    Memory(Cow<'static, [u8]>),
    /// Under the directory in this environment variable.
    #[cfg(feature = "std")]
    Rooted(alloc::string::String),
}

impl Candidates {
    /// An empty list.
    pub fn new() -> Candidates {
        Candidates::default()
    }

    /// Adds a file name, which is searched for, or a path, which contains a `/`.
    pub fn name(self, name: impl Name) -> Candidates {
        self.add(name, Place::Search)
    }

    /// Adds the [`Platform`]'s name for each of `versions` of `stem`, then its plain name.
    pub fn stem(self, stem: &str, versions: &[&str]) -> Candidates {
        let name = |version: &&str| Platform::HOST.versioned_name(stem, version);
        let names = versions.iter().chain(&[""]).map(name);
        names.fold(self, Candidates::name)
    }

    /// Adds a library in memory, such as one from `include_bytes!`, under the given name.
    pub fn bytes(self, name: impl Name, bytes: impl Into<Cow<'static, [u8]>>) -> Candidates {
        self.add(name, Place::Memory(bytes.into()))
    }

    /// Adds `$variable/path`. The variable is read when the list is opened.
    ///
    /// The candidate is passed over if the variable is unset or empty, and wherever
    /// `LD_LIBRARY_PATH` is ignored: under [`Options::ignore_environment`] and in a set-user-ID
    /// program.
    #[cfg(feature = "std")]
    pub fn env(self, variable: &str, path: impl Name) -> Candidates {
        self.add(path, Place::Rooted(variable.into()))
    }

    /// Looks for each file name in `dir`, after earlier such directories and before the usual
    /// search.
    ///
    /// Unlike [`Options::search_dir`], this leaves the search for dependencies alone, and a file
    /// here that fails to load gives way to the next place.
    pub fn prefer_dir(mut self, dir: impl Name) -> Candidates {
        self.preferred_dirs.push(dir.as_name().to_vec());
        self
    }

    /// Opens the first candidate that loads, eagerly and locally.
    ///
    /// # Errors
    ///
    /// If there is none. The error gives each candidate's reason.
    ///
    /// # Safety
    ///
    /// As for [`Library::open`], for each candidate.
    pub unsafe fn open(&self) -> Result<Library> {
        // SAFETY: the caller's contract.
        unsafe { self.open_with(&Options::new()) }
    }

    /// Opens the first candidate that loads with `options`.
    ///
    /// # Errors
    ///
    /// If there is none. The error gives each candidate's reason.
    ///
    /// # Safety
    ///
    /// As for [`Options::open`], for each candidate.
    pub unsafe fn open_with(&self, options: &Options) -> Result<Library> {
        // SAFETY: the caller's contract.
        self.first(options, |source| unsafe { options.open(source) })
    }

    /// Binds a table to the first candidate that loads and has all that the table requires.
    ///
    /// A candidate that loads but does not bind is closed before the next is tried.
    ///
    /// # Errors
    ///
    /// If there is none. The error gives each candidate's reason.
    ///
    /// # Safety
    ///
    /// As for [`Library::open`] and [`Bindings::bind`], for each candidate.
    pub unsafe fn bind<T: Bindings>(&self) -> Result<T> {
        // SAFETY: the caller's contract.
        unsafe { self.bind_with(&Options::new()) }
    }

    /// As [`Candidates::bind`], with `options`.
    ///
    /// # Errors
    ///
    /// As for [`Candidates::bind`].
    ///
    /// # Safety
    ///
    /// As for [`Options::open`] and [`Bindings::bind`], for each candidate.
    pub unsafe fn bind_with<T: Bindings>(&self, options: &Options) -> Result<T> {
        // SAFETY: the caller's contract.
        self.first(options, |source| unsafe { T::bind(options.open(source)?) })
    }

    fn add(mut self, name: impl Name, place: Place) -> Candidates {
        let name = name.as_name().to_vec();
        self.list.push(Candidate { name, place });
        self
    }

    fn first<T>(&self, options: &Options, load: impl Fn(Source<'_>) -> Result<T>) -> Result<T> {
        let mut failures = Vec::new();
        for candidate in &self.list {
            for source in candidate.sources(&self.preferred_dirs, options) {
                match source.and_then(&load) {
                    Ok(loaded) => return Ok(loaded),
                    Err(error) => failures.push(error),
                }
            }
        }
        Err(self.none_loads(&failures))
    }

    /// One error for the list. A library that is there but broken says more than an absent one, so
    /// the first such gives the kind.
    fn none_loads(&self, failures: &[Error]) -> Error {
        let mut kinds = failures.iter().map(Error::kind);
        let kind = kinds.find(|&kind| kind != ErrorKind::NotFound);
        let names: Vec<_> = self.list.iter().map(Candidate::to_string).collect();
        let cause = format!("none of the candidates [{}] loads", names.join(", "));
        let error = Error::new(kind.unwrap_or(ErrorKind::NotFound), cause);
        failures.iter().fold(error, Error::because)
    }
}

impl Candidate {
    /// What to try for this candidate, in order, or why there is nothing to try.
    #[cfg_attr(not(feature = "std"), expect(unused_variables))]
    fn sources(&self, preferred_dirs: &[Vec<u8>], options: &Options) -> Vec<Result<Source<'_>>> {
        let under = |dir: &[u8]| Source::from([dir, b"/", &self.name].concat());
        match &self.place {
            Place::Search => {
                // An empty directory would stand for the root.
                let applies = |dir: &&Vec<u8>| !dir.is_empty() && !self.name.contains(&b'/');
                let preferred = preferred_dirs.iter().filter(applies).map(|dir| under(dir));
                preferred
                    .chain([Source::from(&self.name)])
                    .map(Ok)
                    .collect()
            }
            Place::Memory(bytes) => [Ok(Source::bytes(&self.name, &**bytes))].into(),
            #[cfg(feature = "std")]
            Place::Rooted(variable) => {
                let is_ignored =
                    options.config.search.ignore_environment || crate::host::is_secure();
                let root = std::env::var_os(variable).filter(|root| !root.is_empty());
                let cause = match root {
                    _ if is_ignored => "the environment is ignored".into(),
                    None => format!("{variable} is not set"),
                    Some(root) => return [Ok(under(root.as_name()))].into(),
                };
                let error = Error::new(ErrorKind::NotFound, cause);
                [Err(error.in_object(self.to_string().as_bytes()))].into()
            }
        }
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = Text(&self.name);
        match &self.place {
            Place::Search => write!(out, "{name}"),
            Place::Memory(_) => write!(out, "{name} in memory"),
            #[cfg(feature = "std")]
            Place::Rooted(variable) => write!(out, "${variable}/{name}"),
        }
    }
}

// Derived, this would print a whole embedded library.
impl fmt::Debug for Candidate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

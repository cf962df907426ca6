//! What the loader tells an observer.
#![forbid(unsafe_code)]

use alloc::sync::Arc;
use core::fmt;

/// One step of an open or a close. Names and paths are bytes from files, not always UTF-8.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The search looked at a candidate file.
    #[non_exhaustive]
    Tried {
        /// The name being searched for.
        name: &'a [u8],
        /// The candidate.
        path: &'a [u8],
        /// What suggested the candidate.
        rule: Rule,
        /// Why it was passed over, or `None` if it was taken.
        rejected: Option<&'a str>,
    },
    /// A request or a `DT_NEEDED` entry was settled.
    #[non_exhaustive]
    Resolved {
        /// The name asked for.
        name: &'a [u8],
        /// The path of the library that asked, or `None` for the caller.
        needed_by: Option<&'a [u8]>,
        /// The library chosen, or `None` if there is no usable one.
        path: Option<&'a [u8]>,
        /// Why that library was chosen.
        rule: Option<Rule>,
    },
    /// A symbol reference was bound: during an open, or lazily by its first call. That call may come
    /// from any thread or signal handler, and a panic in it aborts.
    #[non_exhaustive]
    Bound {
        /// The library that holds the reference.
        library: &'a [u8],
        /// The symbol's name.
        symbol: &'a [u8],
        /// The version required.
        version: Option<&'a [u8]>,
        /// The library that defines it, or `None` if nothing does.
        provider: Option<&'a [u8]>,
        /// What it was bound to. `None` for a thread-local variable, and for an ifunc whose resolver
        /// cannot run yet.
        address: Option<usize>,
        /// Whether a first call bound it.
        is_lazy: bool,
    },
    /// Nothing defines a function, so its import leads to a stub that aborts with its name.
    /// [`Event::Bound`] follows.
    #[non_exhaustive]
    Stubbed {
        /// The library that holds the reference.
        library: &'a [u8],
        /// The function's name.
        symbol: &'a [u8],
        /// The version required.
        version: Option<&'a [u8]>,
    },
    /// In a dry run: another library in scope also defines the symbol just bound.
    #[non_exhaustive]
    Shadowed {
        /// The library that holds the reference.
        library: &'a [u8],
        /// The symbol's name.
        symbol: &'a [u8],
        /// The library whose definition lost.
        provider: &'a [u8],
    },
    /// A phase starts. The matching [`Event::End`] follows even if the phase fails.
    #[non_exhaustive]
    Begin {
        /// Which phase.
        phase: Phase,
        /// The name searched for, or in later phases the library's path.
        library: &'a [u8],
    },
    /// A phase is over.
    #[non_exhaustive]
    End {
        /// Which phase.
        phase: Phase,
        /// As in [`Event::Begin`].
        library: &'a [u8],
        /// Candidates tried, segments mapped, relocations applied or functions called.
        count: usize,
    },
}

/// A stage in the life of a library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Phase {
    /// Finding its file.
    Search,
    /// Mapping its segments and reading its tables.
    Map,
    /// Binding symbols and applying relocations.
    Link,
    /// Running its constructors.
    Initialise,
    /// Running its destructors.
    Finalise,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Search => "search",
            Self::Map => "map",
            Self::Link => "link",
            Self::Initialise => "initialise",
            Self::Finalise => "finalise",
        })
    }
}

/// Why a file was tried or chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rule {
    /// The name holds a slash.
    Path,
    /// The caller or its resolver gave the contents.
    Supplied,
    /// A directory given in the options.
    SearchDir,
    /// `DT_RPATH` of the requester or of one that loaded it.
    Rpath,
    /// `LD_LIBRARY_PATH`.
    LibraryPath,
    /// `DT_RUNPATH` of the requester.
    Runpath,
    /// `/etc/ld.so.cache`.
    Cache,
    /// One of the system's library directories.
    Default,
    /// A part of glibc, from the running libc's directory, or in a static host from the machine's.
    Runtime,
    /// Already loaded by sograft.
    Loaded,
    /// Already in the process, loaded by the system.
    Host,
    /// Served by a static host's own libc.
    Bridge,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Path => "path",
            Self::Supplied => "supplied by the host",
            Self::SearchDir => "search directory",
            Self::Rpath => "RPATH",
            Self::LibraryPath => "LD_LIBRARY_PATH",
            Self::Runpath => "RUNPATH",
            Self::Cache => "ld.so.cache",
            Self::Default => "default directory",
            Self::Runtime => "beside the running libc",
            Self::Loaded => "already loaded",
            Self::Host => "in the host",
            Self::Bridge => "libc bridge",
        })
    }
}

type Callback = dyn Fn(&Event<'_>) + Send + Sync;

/// An optional callback. Events are only built when there is one.
#[derive(Clone, Default)]
pub(crate) struct Observer(pub Option<Arc<Callback>>);

impl Observer {
    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub fn emit<'a>(&self, event: impl FnOnce() -> Event<'a>) {
        if let Some(callback) = &self.0 {
            callback(&event());
        }
    }

    /// Runs `work` between `Begin` and `End`. `work` sets the count to report.
    pub fn phase<T>(&self, phase: Phase, library: &[u8], work: impl FnOnce(&mut usize) -> T) -> T {
        self.emit(|| Event::Begin { phase, library });
        let mut count = 0;
        let result = work(&mut count);
        self.emit(|| Event::End {
            phase,
            library,
            count,
        });
        result
    }
}

//! Why a library stays loaded after a close.

use crate::error::Text;
use alloc::ffi::CString;
use core::fmt;

/// Something that keeps a closed library loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Holder {
    /// This many other handles to it are open.
    Handles(usize),
    /// The library at this path needs it, or has bound symbols to it.
    Library(CString),
    /// This many of its `thread_local` destructors have yet to run. It goes by itself once they have.
    ThreadDestructors(usize),
    /// It was linked with `-z nodelete`, or opened with [`no_delete`](crate::Options::no_delete).
    NoDelete,
    /// It defines `STB_GNU_UNIQUE` symbols that are in use.
    UniqueSymbols,
    /// It is a part of the C library, which is loaded once and for all.
    Runtime,
    /// It belongs to the host program.
    Host,
    /// The process is exiting, or another close is running its destructors.
    Finalising,
    /// This many threads that it started are running. It goes by itself once they have ended.
    Threads(usize),
    /// This many destructors of its thread keys are due in other threads. It goes by itself once
    /// they have run.
    KeyDestructors(usize),
    /// Its destructors have run, and have left its handler for this signal in place.
    SignalHandler(i32),
    /// Its destructors have run, and libc still has a pointer that it gave to this function, such
    /// as `putenv`.
    Libc(&'static str),
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Handles(count) => write!(f, "other open handles ({count})"),
            Self::Library(path) => write!(f, "{}, which uses it", Text(path.to_bytes())),
            Self::ThreadDestructors(count) => {
                write!(f, "thread_local destructors that have yet to run ({count})")
            }
            Self::Threads(count) => write!(f, "threads that it started ({count})"),
            Self::KeyDestructors(count) => write!(
                f,
                "destructors of thread keys that have yet to run ({count})"
            ),
            Self::SignalHandler(signal) => write!(f, "its handler for signal {signal}"),
            Self::Libc(function) => write!(f, "a pointer that it gave to {function}"),
            Self::NoDelete => f.write_str("NODELETE"),
            Self::UniqueSymbols => {
                f.write_str("its unique symbols (build it with -fno-gnu-unique)")
            }
            Self::Runtime => f.write_str("the C library, of which it is a part"),
            Self::Host => f.write_str("the host program"),
            Self::Finalising => f.write_str("destructors that are running"),
        }
    }
}

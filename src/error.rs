//! The one error type: what failed, who wanted it and what was tried.
#![forbid(unsafe_code)]

use alloc::{boxed::Box, format, string::String, string::ToString, vec::Vec};
use core::fmt;

/// The result of every fallible operation in this crate.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// What messages call the program, whose path is empty.
pub(crate) const PROGRAM: &[u8] = b"the program";

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A library is in none of the places searched.
    NotFound,
    /// The library is not loaded, and the caller asked not to load it.
    NotLoaded,
    /// The file is not a well-formed ELF shared object.
    InvalidFile,
    /// The file is built for another CPU, word size or byte order.
    WrongMachine,
    /// A library imports symbols that nothing defines.
    MissingSymbols,
    /// A dependency lacks a symbol version that its user requires.
    MissingVersion,
    /// A lookup found no such symbol.
    SymbolNotFound,
    /// The options of the open forbid this library, import or feature.
    Denied,
    /// The static TLS arena has no room for an initial-exec block.
    StaticTlsExhausted,
    /// The file exceeds one of the documented limits.
    Limit,
    /// This host cannot do what the file needs.
    Unsupported,
    /// An argument is not valid.
    InvalidInput,
    /// An ifunc resolver or a callback tried to open or close a library in the middle of an open.
    Reentered,
    /// A system call failed.
    System,
}

/// Why an operation failed.
///
/// Its `Display` text has one headline, then indented details. The wording is for people and may
/// change; the methods are for programs.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    cause: String,
    /// What glibc would give as the cause, if it has words for it.
    glibcs_words: Option<String>,
    /// The file that glibc would name, where that is not `object`.
    glibcs_file: Option<Vec<u8>>,
    request: Option<Vec<u8>>,
    object: Option<Vec<u8>>,
    needed_by: Vec<Vec<u8>>,
    notes: Vec<String>,
    symbols: Vec<Vec<u8>>,
    /// What the alternatives or parts that it sums up did not find.
    libraries: Vec<Vec<u8>>,
    /// Further faults that the same operation found.
    others: Vec<Error>,
    errno: Option<i32>,
    /// The same, for `source`. It holds only the number, which no panic can leave half changed.
    #[cfg(feature = "std")]
    source: Option<alloc::sync::Arc<core::panic::AssertUnwindSafe<std::io::Error>>>,
}

impl Error {
    /// The broad cause. Where an open found several faults, that of the first.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The name or path of the library at fault.
    pub fn object(&self) -> Option<&[u8]> {
        self.0.object.as_deref()
    }

    /// Who needed [`object`](Self::object), nearest first, ending with the library being opened.
    pub fn needed_by(&self) -> impl Iterator<Item = &[u8]> {
        self.0.needed_by.iter().map(Vec::as_slice)
    }

    /// Every library that was not found.
    pub fn missing_libraries(&self) -> impl Iterator<Item = &[u8]> {
        self.faults().flat_map(|e| {
            let own = e.object().filter(|_| e.kind() == ErrorKind::NotFound);
            let summed_up = e.0.libraries.iter().map(Vec::as_slice);
            own.into_iter().chain(summed_up)
        })
    }

    /// Every symbol that was undefined, denied or not found by a lookup, without its version.
    pub fn missing_symbols(&self) -> impl Iterator<Item = &[u8]> {
        self.faults().flat_map(|e| &e.0.symbols).map(Vec::as_slice)
    }

    /// The `errno` of the system call that failed, if that was the cause. With `std`, `source`
    /// gives it as an `io::Error`.
    ///
    /// For a library that a search did not find it is `ENOENT`, unless a file was there and could
    /// not be opened.
    pub fn raw_os_error(&self) -> Option<i32> {
        self.0.errno
    }

    fn faults(&self) -> impl Iterator<Item = &Error> {
        core::iter::once(self).chain(&self.0.others)
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            cause: cause.into(),
            glibcs_words: None,
            glibcs_file: None,
            request: None,
            object: None,
            needed_by: Vec::new(),
            notes: Vec::new(),
            symbols: Vec::new(),
            libraries: Vec::new(),
            others: Vec::new(),
            errno: None,
            #[cfg(feature = "std")]
            source: None,
        }))
    }

    /// A malformed file. `cause` names the field.
    pub(crate) fn invalid(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidFile, cause)
    }

    pub(crate) fn limit(what: &str, limit: usize) -> Self {
        Self::new(
            ErrorKind::Limit,
            format!("{what} exceeds the limit of {limit}"),
        )
    }

    /// Names the library at fault, unless a deeper layer already has.
    pub(crate) fn in_object(mut self, name: &[u8]) -> Self {
        self.0.object.get_or_insert_with(|| name.to_vec());
        self
    }

    pub(crate) fn opening(mut self, name: &[u8]) -> Self {
        self.0.request = Some(name.to_vec());
        self
    }

    pub(crate) fn with_chain(mut self, needed_by: Vec<Vec<u8>>) -> Self {
        self.0.needed_by = needed_by;
        self
    }

    pub(crate) fn with_symbols(mut self, symbols: Vec<Vec<u8>>) -> Self {
        self.0.symbols = symbols;
        self
    }

    pub(crate) fn with_errno(mut self, errno: i32) -> Self {
        self.0.errno = Some(errno);
        #[cfg(feature = "std")]
        {
            let source = std::io::Error::from_raw_os_error(errno);
            self.0.source = Some(core::panic::AssertUnwindSafe(source).into());
        }
        self
    }

    pub(crate) fn in_glibcs_words(mut self, cause: impl Into<String>) -> Self {
        self.0.glibcs_words = Some(cause.into());
        self
    }

    pub(crate) fn in_glibcs_words_of(mut self, file: &[u8], cause: String) -> Self {
        self.0.glibcs_file = Some(file.to_vec());
        self.in_glibcs_words(cause)
    }

    /// The text for `dlerror`: glibc's `FILE: CAUSE` for what glibc reports too, or else our own.
    pub(crate) fn as_dlerror(&self, program: &core::ffi::CStr) -> Vec<u8> {
        let Some(cause) = &self.0.glibcs_words else {
            return self.to_string().into_bytes();
        };
        let file = match (self.0.glibcs_file.as_deref())
            .or(self.object())
            .or(self.0.request.as_deref())
        {
            None | Some(b"" | PROGRAM) => program.to_bytes(),
            Some(file) => file,
        };
        [file, b": ", cause.as_bytes()].concat()
    }

    pub(crate) fn note(mut self, line: impl Into<String>) -> Self {
        self.0.notes.push(line.into());
        self
    }

    /// Adds the failure of one alternative or part, indented, and takes over what it misses.
    pub(crate) fn because(mut self, reason: &Error) -> Self {
        let symbols = reason.missing_symbols().map(<[u8]>::to_vec);
        self.0.symbols.extend(symbols);
        let libraries = reason.missing_libraries().map(<[u8]>::to_vec);
        self.0.libraries.extend(libraries);
        self.note(reason.to_string().replace('\n', "\n  "))
    }

    /// Fails with all of `faults` as one error, if there are any.
    pub(crate) fn all(faults: Vec<Error>) -> Result<()> {
        let mut flat = Vec::new();
        for mut fault in faults {
            let others = core::mem::take(&mut fault.0.others);
            flat.push(fault);
            flat.extend(others);
        }
        if flat.is_empty() {
            return Ok(());
        }
        let mut first = flat.remove(0);
        first.0.others = flat;
        Err(first)
    }

    fn describe(&self, request: Option<&[u8]>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let details = &self.0;
        if let Some(object) = self.object().filter(|&object| Some(object) != request) {
            let object = Text(object).to_string();
            if !details.cause.starts_with(&format!("{object} ")) {
                write!(f, "{object}: ")?;
            }
        }
        f.write_str(&details.cause)?;
        for (position, user) in self.needed_by().enumerate() {
            let lead = if position == 0 { "\n  " } else { ", " };
            write!(f, "{lead}needed by {}", Text(user))?;
        }
        details
            .notes
            .iter()
            .try_for_each(|note| write!(f, "\n  {note}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let request = self.0.request.as_deref();
        if let Some(request) = request {
            write!(f, "cannot open {}: ", Text(request))?;
        }
        self.describe(request, f)?;
        self.0.others.iter().try_for_each(|other| {
            f.write_str("\nalso: ")?;
            other.describe(None, f)
        })
    }
}

/// Shows the message, so that `unwrap` and `?` in `main` stay readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl core::error::Error for Error {
    #[cfg(feature = "std")]
    fn source(&self) -> Option<&(dyn core::error::Error + 'static)> {
        Some(&self.0.source.as_deref()?.0)
    }
}

/// Shows a name from a file with control characters, and bytes that are not UTF-8, escaped.
pub(crate) struct Text<'a>(pub &'a [u8]);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // `escape_debug` would also escape these, and a path could then not be pasted back.
        const KEPT: [char; 3] = ['\'', '"', '\\'];
        for chunk in self.0.utf8_chunks() {
            for piece in chunk.valid().split_inclusive(KEPT) {
                let (text, kept) = piece.split_at(piece.trim_end_matches(KEPT).len());
                write!(f, "{}{kept}", text.escape_debug())?;
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

//! Names that come from files, and so may hold any bytes.

use std::ffi::OsStr;
use std::fmt::{self, Display, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::thread;

use cpp_demangle::DemangleOptions;
use msvc_demangler::DemangleFlags;
use serde::{Serialize, Serializer};

/// Bytes that stay text: they display with anything that could steer a terminal escaped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Text(Vec<u8>);

impl Text {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    /// The C++, Rust or MSVC source name, if this is a mangled one.
    pub fn demangled(&self) -> Option<Text> {
        self.demangle(&DemangleOptions::new())
    }

    /// Whether a user who writes `query` means this symbol.
    pub fn is_called(&self, query: &Text) -> bool {
        let bare = DemangleOptions::new().no_params().no_return_type();
        let forms = [DemangleOptions::new(), bare];
        self == query
            || forms
                .iter()
                .any(|form| self.demangle(form).as_ref() == Some(query))
    }

    fn demangle(&self, form: &DemangleOptions) -> Option<Text> {
        let name = str::from_utf8(&self.0).ok()?;
        let source = if name.starts_with('?') {
            demangle_msvc(name)?
        } else if let Ok(rust) = rustc_demangle::try_demangle(name) {
            format!("{rust:#}")
        } else if name.starts_with("_Z") || name.starts_with("__Z") {
            // Without the prefix, a plain C name such as `i` would read as a mangled type.
            let symbol = cpp_demangle::Symbol::new(name).ok()?;
            let mut source = Bounded(String::new());
            symbol.structured_demangle(&mut source, form).ok()?;
            source.0
        } else {
            return None;
        };
        Some(Text(source.into_bytes()))
    }
}

/// This demangler may recurse once for each byte, with some 10 KiB a frame if unoptimised.
fn demangle_msvc(name: &str) -> Option<String> {
    const COMPILERS_LIMIT: usize = 4096;
    let name = (name.len() <= COMPILERS_LIMIT).then(|| name.to_owned())?;
    let roomy = thread::Builder::new().stack_size((name.len() + 8) * (32 << 10));
    let work = roomy.spawn(move || msvc_demangler::demangle(&name, DemangleFlags::llvm()).ok());
    work.ok()?.join().ok()?
}

/// Text of up to about 64 KiB. Each back-reference in a mangled name can double its source form.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        match self.0.len() < 64 << 10 {
            true => self.0.write_str(text),
            false => Err(fmt::Error),
        }
    }
}

impl From<&[u8]> for Text {
    fn from(bytes: &[u8]) -> Text {
        Text(bytes.to_vec())
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Text {
        text.as_bytes().into()
    }
}

impl From<&OsStr> for Text {
    fn from(text: &OsStr) -> Text {
        text.as_bytes().into()
    }
}

impl Display for Text {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // As in the library's errors. A whole `str` keeps its accents, which a `char` would not.
        const KEPT: [char; 3] = ['\'', '"', '\\'];
        for chunk in self.0.utf8_chunks() {
            for piece in chunk.valid().split_inclusive(KEPT) {
                let (text, kept) = piece.split_at(piece.trim_end_matches(KEPT).len());
                write!(out, "{}{kept}", text.escape_debug())?;
            }
            write!(out, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&String::from_utf8_lossy(&self.0))
    }
}

/// The items with commas between them, or `none`.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.is_empty() {
        true => "none".into(),
        false => items.join(", "),
    }
}

//! One entry in the list of what a library defines.
#![forbid(unsafe_code)]

/// A symbol that a library defines for others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Export<'lib> {
    /// Its name as it is in the file, so a C++ name is mangled.
    pub name: &'lib [u8],
    /// Its version, if it has one.
    pub version: Option<&'lib [u8]>,
    /// Whether only a lookup that names the version finds it.
    pub is_hidden: bool,
}

//! Why a system call failed.
#![forbid(unsafe_code)]

/// One of Linux's error numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

impl Errno {
    pub const PERM: Self = Self(1);
    pub const NOENT: Self = Self(2);
    pub const NOMEM: Self = Self(12);
    pub const ACCESS: Self = Self(13);
    pub const NOTDIR: Self = Self(20);
    pub const INVAL: Self = Self(22);
    pub const NFILE: Self = Self(23);
    pub const MFILE: Self = Self(24);
    pub const NAMETOOLONG: Self = Self(36);
    pub const LOOP: Self = Self(40);

    /// What glibc says when it cannot open a library for this reason.
    pub fn as_glibcs_failed_open(self) -> alloc::string::String {
        let reason = match self {
            Self::NOENT => "No such file or directory",
            Self::NOTDIR => "Not a directory",
            Self::ACCESS => "Permission denied",
            Self::PERM => "Operation not permitted",
            Self::NOMEM => "Cannot allocate memory",
            Self::MFILE => "Too many open files",
            Self::NFILE => "Too many open files in system",
            Self::NAMETOOLONG => "File name too long",
            Self::LOOP => "Too many levels of symbolic links",
            _ => &self.describe(),
        };
        alloc::format!("cannot open shared object file: {reason}")
    }

    /// What it means. The common ones read the same with and without `std`.
    pub fn describe(self) -> alloc::string::String {
        let text = match self {
            Self::NOENT => "no such file",
            Self::NOTDIR => "a part of the path is not a directory",
            Self::ACCESS => "permission denied",
            Self::PERM => "operation not permitted",
            Self::NOMEM => "out of memory or address space",
            Self::MFILE | Self::NFILE => "too many open files",
            Self::NAMETOOLONG => "the name is too long",
            Self::LOOP => "too many symbolic links",
            _ => return super::system::describe(self),
        };
        text.into()
    }
}

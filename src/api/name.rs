//! The types that can name a library or a symbol, and the ways to make a [`Source`].
#![forbid(unsafe_code)]

use crate::error::Text;
#[cfg(all(feature = "std", unix))]
use crate::os::Offset;
use crate::search::{Contents, Source};
use alloc::borrow::{Cow, ToOwned};
use alloc::{boxed::Box, ffi::CString, string::String, vec::Vec};
use core::ffi::CStr;

/// A name or a path, as bytes.
///
/// It is implemented for strings, C strings, byte strings and, with `std`, paths.
/// Any of them may end with a NUL, as in `"inflate\0"`.
pub trait Name {
    /// The bytes of the name, without a final NUL.
    fn as_name(&self) -> &[u8];
}

macro_rules! names {
    ($($type:ty => |$name:ident| $bytes:expr,)*) => {$(
        impl Name for $type {
            #[inline]
            fn as_name(&self) -> &[u8] {
                let $name = self;
                $bytes
            }
        }
    )*};
}

names! {
    str => |name| name.as_bytes().as_name(),
    String => |name| name.as_bytes().as_name(),
    [u8] => |name| match name {
        [.., 0] => without_last(name),
        _ => name,
    },
    Vec<u8> => |name| name[..].as_name(),
    CStr => |name| name.to_bytes(),
    CString => |name| name.to_bytes(),
}

/// A call, so that a lookup's length does not wait for the name's last byte, as a conditional move
/// would make it.
#[cold]
#[inline(never)]
fn without_last(name: &[u8]) -> &[u8] {
    &name[..name.len() - 1]
}

#[cfg(feature = "std")]
names! {
    std::ffi::OsStr => |name| name.as_encoded_bytes().as_name(),
    std::ffi::OsString => |name| name.as_encoded_bytes().as_name(),
    std::path::Path => |name| name.as_os_str().as_name(),
    std::path::PathBuf => |name| name.as_os_str().as_name(),
}

impl<const N: usize> Name for [u8; N] {
    #[inline]
    fn as_name(&self) -> &[u8] {
        self[..].as_name()
    }
}

impl<T: Name + ?Sized> Name for &T {
    #[inline]
    fn as_name(&self) -> &[u8] {
        T::as_name(self)
    }
}

impl<T: Name + ?Sized> Name for Box<T> {
    #[inline]
    fn as_name(&self) -> &[u8] {
        T::as_name(self)
    }
}

impl<T: Name + ToOwned + ?Sized> Name for Cow<'_, T> {
    #[inline]
    fn as_name(&self) -> &[u8] {
        T::as_name(self)
    }
}

/// A name with a slash is a path. Any other is searched for.
impl<N: Name> From<N> for Source<'_> {
    fn from(name: N) -> Self {
        Self {
            name: name.as_name().to_vec(),
            contents: None,
        }
    }
}

impl<'a> Source<'a> {
    /// A library whose file is in memory. The bytes are copied, and no file system is involved.
    ///
    /// Each open of bytes loads a new copy. `name` appears in errors, and other libraries can
    /// need it by that name or by its SONAME.
    pub fn bytes(name: impl Name, bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self {
            contents: Some(Contents::Bytes(bytes.into())),
            ..name.into()
        }
    }

    /// A library in an open regular file, such as a `memfd`. Its position is not used or changed.
    #[cfg(all(feature = "std", unix))]
    pub fn fd(name: impl Name, file: impl Into<std::os::fd::OwnedFd>) -> Self {
        Self::fd_at(name, file, 0)
    }

    /// A library that starts `offset` bytes into an open regular file, such as an archive that
    /// stores it uncompressed. At a multiple of the page size it is mapped, and elsewhere copied.
    #[cfg(all(feature = "std", unix))]
    pub fn fd_at(name: impl Name, file: impl Into<std::os::fd::OwnedFd>, offset: u64) -> Self {
        Self {
            contents: Some(Contents::File(file.into(), Offset(offset as usize))),
            ..name.into()
        }
    }
}

impl core::fmt::Debug for Source<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "Source({})", Text(&self.name))
    }
}

//! Where a library's bytes come from.

use crate::elf::{self, ProgramHeader, Role};
use crate::error::{Error, ErrorKind, Result};
use crate::event::Rule;
use crate::os::{Edition, FileId, FileKind, Offset, Status, file, pages};
use crate::{limits, relocatable};
use alloc::{borrow::Cow, format, vec, vec::Vec};

/// A library to open: a name or path to search for, bytes in memory, or an open file.
///
/// Every [`Name`](crate::Name) converts into one.
pub struct Source<'a> {
    pub(crate) name: Vec<u8>,
    pub(crate) contents: Option<Contents<'a>>,
}

pub enum Contents<'a> {
    /// A file, and where in it the library starts.
    File(file::Owned, Offset),
    Lent(file::Borrowed<'a>, Offset),
    Bytes(Cow<'a, [u8]>),
}

impl Contents<'_> {
    pub fn lend(&self) -> Contents<'_> {
        match self {
            Self::File(file, start) => Contents::Lent(file::borrow(file), *start),
            Self::Lent(file, start) => Contents::Lent(*file, *start),
            Self::Bytes(bytes) => Contents::Bytes(Cow::Borrowed(bytes)),
        }
    }

    pub fn file(&self) -> Option<(file::Borrowed<'_>, Offset)> {
        match self.lend() {
            Contents::Lent(file, start) => Some((file, start)),
            _ => None,
        }
    }

    /// Fills `buffer` from `offset`. The range has been checked against the size.
    pub fn read_at(&self, buffer: &mut [u8], offset: Offset) -> Result<()> {
        match self {
            Self::File(..) => self.lend().read_at(buffer, offset),
            Self::Lent(file, start) => file::read_at(*file, buffer, Offset(start.0 + offset.0)),
            Self::Bytes(bytes) => {
                buffer.copy_from_slice(&bytes[offset.0..][..buffer.len()]);
                Ok(())
            }
        }
    }
}

/// A shared object for this machine, open and with its program headers read.
pub struct Input<'a> {
    pub contents: Contents<'a>,
    pub path: Vec<u8>,
    pub rule: Rule,
    pub id: Option<FileId>,
    pub edition: Edition,
    pub size: usize,
    pub headers: Vec<ProgramHeader>,
    pub headers_offset: Offset,
}

impl<'a> Input<'a> {
    pub fn new(contents: Contents<'a>, path: &[u8], rule: Rule) -> Result<Self> {
        Self::in_role(Role::Library, contents, path, rule)
    }

    pub fn in_role(role: Role, contents: Contents<'a>, path: &[u8], rule: Rule) -> Result<Self> {
        let status = contents.file().map(|(file, start)| part_from(file, start));
        let status = status.transpose()?;
        let size = match &contents {
            Contents::Bytes(bytes) => bytes.len(),
            _ => status.map_or(0, |status| status.size),
        };
        // One read nearly always covers the program headers as well.
        let mut head = [0; 1024];
        let head = &mut head[..size.min(1024)];
        contents.read_at(head, Offset(0))?;
        if role == Role::LibraryOrObject && elf::is_object_file(head) {
            let linked = Contents::Bytes(link(&contents, size)?.into());
            return Ok(Self {
                id: status.map(|status| status.id),
                edition: status.map(|status| status.edition()).unwrap_or_default(),
                ..Self::new(linked, path, rule)?
            });
        }
        let range = elf::program_headers(head, size, role)?;
        let headers_offset = Offset(range.start);
        let mut far = Vec::new();
        if range.end > head.len() {
            far = vec![0; range.len()];
            contents.read_at(&mut far, headers_offset)?;
        }
        let headers = object::pod::slice_from_all_bytes(head.get(range).unwrap_or(&far))
            .unwrap_or_default()
            .to_vec();
        Ok(Self {
            contents,
            path: path.to_vec(),
            rule,
            id: status.map(|status| status.id),
            edition: status.map(|status| status.edition()).unwrap_or_default(),
            size,
            headers,
            headers_offset,
        })
    }
}

/// The shared object that an object file of `size` bytes links to.
fn link(contents: &Contents<'_>, size: usize) -> Result<Vec<u8>> {
    if size > limits::OBJECT_SIZE {
        let what = "the size of an object file in bytes";
        return Err(Error::limit(what, limits::OBJECT_SIZE));
    }
    if let Contents::Bytes(bytes) = contents {
        return relocatable::link(bytes, pages::size());
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size).map_err(|_| {
        let cause = format!("out of memory for a copy of the file ({size} bytes)");
        Error::new(ErrorKind::System, cause)
    })?;
    bytes.resize(size, 0);
    contents.read_at(&mut bytes, Offset(0))?;
    relocatable::link(&bytes, pages::size())
}

/// The status of a file's rest, as if that were a file of its own.
fn part_from(file: file::Borrowed<'_>, start: Offset) -> Result<Status> {
    let mut status = regular_file(file)?;
    status.size = status.size.checked_sub(start.0).ok_or_else(|| {
        let cause = format!("offset {} is past the end of the file", start.0);
        Error::new(ErrorKind::InvalidInput, cause)
    })?;
    status.id = status.id.at(start);
    Ok(status)
}

fn regular_file(file: file::Borrowed<'_>) -> Result<Status> {
    let status = file::status(file)?;
    let what = match status.kind {
        FileKind::Regular => return Ok(status),
        FileKind::Directory => "a directory",
        FileKind::Fifo => "a FIFO",
        FileKind::Socket => "a socket",
        _ => "a device",
    };
    let error = Error::invalid(format!("it is {what}, not a regular file"));
    Err(match status.kind {
        FileKind::Directory => error.in_glibcs_words("cannot read file data: Is a directory"),
        _ => error,
    })
}

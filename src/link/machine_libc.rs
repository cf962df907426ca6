//! What the machine's own glibc exports, for a static host whose bridge lacks a name.
//!
//! Its files are only read. A second libc cannot run in the process.

use super::{Config, Object};
use crate::elf::{Dynamic, Layout, Purpose, Query, Symbols, Tables, Vaddr};
use crate::error::Result;
use crate::host;
use crate::memory::Bytes;
use crate::search::machine;
use alloc::vec::Vec;
use core::cell::OnceCell;
use object::elf::{STT_FUNC, STT_GNU_IFUNC};

/// One of glibc's libraries.
pub struct Exports {
    symbols: Symbols,
    file: File,
}

/// One view of a whole file, which costs less than a mapping for each segment.
struct File {
    bytes: Bytes,
    layout: Layout,
}

impl Tables for File {
    fn rest_of_segment(&self, address: Vaddr) -> Result<Option<Bytes>> {
        Ok(self.layout.segment(address, 0).and_then(|segment| {
            let contents = self.bytes.skip(segment.offset.0)?.take(segment.file_size)?;
            contents.skip(address.0.wrapping_sub(segment.memory.start.0))
        }))
    }
}

impl Exports {
    /// `directory` is that of the machine's glibc.
    pub fn read(directory: &[u8], soname: &[u8]) -> Option<Self> {
        let input = machine::open(directory, soname)?;
        let file = File {
            // The whole machine relies on this file staying whole.
            bytes: Bytes::of_file(input.contents.file()?.0, input.size)?,
            layout: Layout::read(&input.headers),
        };
        let section = file.rest_of_segment(file.layout.dynamic?.start).ok()??;
        let (mut dynamic, places) = Dynamic::parse(&section, Vaddr).ok()?;
        let strings = file.table(places.strings, "DT_STRTAB").ok()?;
        dynamic.read_names(&section, &strings).ok()?;
        let symbols = Symbols::parse(&places, strings, &file).ok()?;
        // A musl distribution may have something else under glibc's file names.
        (dynamic.soname.as_deref() == Some(soname)).then_some(Self { symbols, file })
    }

    /// A symbol's link-time address, and what the file has there.
    pub fn contents(&self, name: &[u8]) -> Option<(usize, Vec<u8>)> {
        let query = Query::new(name, None, Purpose::Lookup);
        let symbol = self.symbols.find(&query)?;
        let rest = self.file.rest_of_segment(symbol.value()).ok()?;
        let bytes = rest.and_then(|rest| rest.take(symbol.size()));
        Some((symbol.value().0, bytes.unwrap_or_default().to_vec()))
    }
}

/// The parts of glibc that the system's loader would search for one library's imports.
#[derive(Default)]
pub struct MachineLibc(OnceCell<Vec<Exports>>);

impl Config {
    /// Whether a static host may map the machine's glibc unasked. Supplied memory means no `mmap`,
    /// and a search with no directories is how a confined program keeps off the file system.
    pub fn may_read_machine(&self) -> bool {
        let searches_nowhere = self.search.only_directories && self.search.directories.is_empty();
        self.memory.is_none() && !searches_nowhere
    }
}

fn is_consulted_for(importer: &Object) -> bool {
    host::HAS_BRIDGE && !importer.is_for_musl && importer.config.may_read_machine()
}

impl MachineLibc {
    fn parts(&self, importer: &Object) -> &[Exports] {
        self.0.get_or_init(|| {
            let needed = importer.dynamic.dependencies.iter().map(|it| &*it.name);
            let mut names: Vec<&[u8]> = needed.chain([&b"libc.so.6"[..]]).collect();
            names.retain(|name| host::bridge::stand_in(name).is_some());
            names.sort_unstable();
            names.dedup();
            let directory = machine::glibc_directory();
            let read = |name| Exports::read(directory.as_ref()?, name);
            names.into_iter().filter_map(read).collect()
        })
    }

    /// Whether the system's loader would have bound this import to a public function. A user of
    /// glibc's private ones is a part of glibc, and certain to call them.
    pub fn has_function(&self, importer: &Object, query: &Query<'_>) -> bool {
        let is_public = query.version.is_none_or(|it| it.starts_with(b"GLIBC_2"));
        is_consulted_for(importer)
            && is_public
            && (self.parts(importer).iter())
                .find_map(|part| part.symbols.find(query))
                .is_some_and(|symbol| matches!(symbol.kind(), STT_FUNC | STT_GNU_IFUNC))
    }

    /// Why an import was not bound, if it is one of glibc's.
    pub fn explain(&self, importer: &Object, query: &Query<'_>) -> Option<&'static str> {
        if !is_consulted_for(importer) {
            return None;
        }
        let parts = self.parts(importer);
        if importer.config.refuse_libc_stubs && self.has_function(importer, query) {
            return Some(
                "this program's libc bridge lacks some functions, and the host refuses stubs",
            );
        }
        if parts.iter().any(|part| part.symbols.find(query).is_some()) {
            return Some(
                "this machine's glibc has some of them, but this program's libc bridge does not",
            );
        }
        let version = query.version.filter(|it| it.starts_with(b"GLIBC_"))?;
        Some(if parts.is_empty() {
            "this program's libc bridge lacks the GLIBC_ ones, and finds no glibc on this machine"
        } else if parts.iter().any(|part| part.symbols.offers(version)) {
            "neither this program's libc bridge nor this machine's glibc has the GLIBC_ ones"
        } else {
            "the library is built for a newer glibc than this machine has"
        })
    }
}

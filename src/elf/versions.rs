//! Symbol versions that a file defines and needs.

use super::{LE, Places, Tables, bad_string, read, string};
use crate::error::{Error, Result};
use crate::limits;
use alloc::{format, vec::Vec};
use object::{LittleEndian, elf, pod::Pod};

/// A part of the string table.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(2))]
pub struct Name {
    start: u32,
    length: u16,
}

impl Name {
    /// `None` for the empty name.
    #[inline]
    pub fn get(self, strings: &[u8]) -> Option<&[u8]> {
        strings
            .get(self.start as usize..)?
            .get(..self.length.into())
            .filter(|name| !name.is_empty())
    }
}

#[derive(Clone, Default)]
pub struct Version {
    /// Empty for the base version and for unused indices.
    pub name: Name,
    /// The dependency that must define it, or empty if this file does.
    pub file: Name,
    pub is_weak: bool,
}

/// Definitions and needs share one numbering, which `DT_VERSYM` uses.
pub fn parse(places: &Places, strings: &[u8], tables: &impl Tables) -> Result<Vec<Version>> {
    let name = |offset: u32, field| {
        let name = string(strings, offset as usize, limits::PATH_LENGTH);
        name.map(|name| Name {
            start: offset,
            length: name.len() as u16,
        })
        .ok_or_else(|| bad_string(field, limits::PATH_LENGTH))
    };
    let mut versions = Vec::with_capacity(places.version_count.min(limits::VERSIONS) + 8);
    let mut count = 0;
    let mut set = |index: elf::VersionIndex, version| {
        count += 1;
        if count > limits::VERSIONS {
            return Err(Error::limit(
                "the number of DT_VERDEF and DT_VERNEED entries",
                limits::VERSIONS,
            ));
        }
        let index = usize::from(index.0 & 0x7fff);
        if index >= versions.len() {
            versions.resize(index + 1, Version::default());
        }
        versions[index] = version;
        Ok(())
    };

    if let Some(address) = places.version_definitions {
        let bytes = tables.open_ended(address, "DT_VERDEF")?;
        walk(
            &bytes,
            0,
            "DT_VERDEF",
            |at, entry: &elf::Verdef<LittleEndian>| {
                let mut version = Version::default();
                if !entry.vd_flags.get(LE).contains(elf::VER_FLG_BASE) {
                    let first: &elf::Verdaux<LittleEndian> =
                        read(&bytes, at + entry.vd_aux.get(LE) as usize)
                            .ok_or_else(|| overrun("vd_aux"))?;
                    version.name = name(first.vda_name.get(LE), "vda_name")?;
                }
                set(entry.vd_ndx.get(LE), version)?;
                Ok(entry.vd_next.get(LE))
            },
        )?;
    }
    if let Some(address) = places.version_needs {
        let bytes = tables.open_ended(address, "DT_VERNEED")?;
        walk(
            &bytes,
            0,
            "DT_VERNEED",
            |at, entry: &elf::Verneed<LittleEndian>| {
                let file = name(entry.vn_file.get(LE), "vn_file")?;
                let first = at + entry.vn_aux.get(LE) as usize;
                walk(
                    &bytes,
                    first,
                    "vn_aux",
                    |_, need: &elf::Vernaux<LittleEndian>| {
                        let version = Version {
                            name: name(need.vna_name.get(LE), "vna_name")?,
                            file,
                            is_weak: need.vna_flags.get(LE).contains(elf::VER_FLG_WEAK),
                        };
                        set(need.vna_other.get(LE), version)?;
                        Ok(need.vna_next.get(LE))
                    },
                )?;
                Ok(entry.vn_next.get(LE))
            },
        )?;
    }
    Ok(versions)
}

/// Follows a list in which `visit` gives the distance to the next entry, or 0 at the last.
fn walk<T: Pod>(
    bytes: &[u8],
    mut at: usize,
    field: &str,
    mut visit: impl FnMut(usize, &T) -> Result<u32>,
) -> Result<()> {
    loop {
        match visit(at, read(bytes, at).ok_or_else(|| overrun(field))?)? {
            0 => return Ok(()),
            distance => at += distance as usize,
        }
    }
}

fn overrun(field: &str) -> Error {
    Error::invalid(format!("{field} leads past the end of its segment"))
}

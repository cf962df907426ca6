//! `/etc/ld.so.cache`. A damaged cache is treated as one without the name.

use crate::sys::Bytes;
use crate::sys::file::{self, Status};
use crate::{arch, limits};
use alloc::vec::Vec;
use core::cmp::Ordering;
use core::ffi::CStr;
use rustix::fd::AsFd;

const PATH: &[u8] = b"/etc/ld.so.cache";
const REMEMBERED: usize = 256;
const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
/// Before glibc 2.32 a table in an older format came first.
const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";
const HEADER_SIZE: usize = 48;
const ENTRY_SIZE: usize = 24;
const EXTENSION_MAGIC: usize = 0xeaa4_2174;
const HWCAPS_SECTION: usize = 1;
/// In the high half of an entry's `hwcap`: the low half indexes the `glibc-hwcaps` names.
const NAMED_HWCAP: usize = 1 << 30;

/// The answers that the file has given, which hold until `ldconfig` replaces it.
/// The file itself is mapped only during an open.
pub struct Cache {
    status: Option<Status>,
    answers: Vec<(Vec<u8>, Vec<u8>)>,
    is_current: bool,
    view: Option<Bytes>,
}

impl Cache {
    pub const fn new() -> Self {
        Self {
            status: None,
            answers: Vec::new(),
            is_current: false,
            view: None,
        }
    }

    /// Ends an open: unmaps the file, and makes the next search check it.
    pub fn release(&mut self) {
        (self.view, self.is_current) = (None, false);
    }

    pub fn find(&mut self, name: &[u8]) -> Option<&[u8]> {
        if !(self.is_current || self.answers.is_empty()) {
            self.note(file::status_at(PATH));
        }
        let position = self
            .answers
            .iter()
            .position(|(known, _)| known == name)
            .or_else(|| self.ask(name))?;
        Some(&self.answers[position].1)
    }

    fn note(&mut self, status: Option<Status>) {
        if status != self.status || self.answers.len() >= REMEMBERED {
            self.answers.clear();
        }
        (self.status, self.is_current) = (status, true);
    }

    /// Gives the position of the new answer.
    fn ask(&mut self, name: &[u8]) -> Option<usize> {
        if self.view.is_none() {
            let file = file::open(PATH).ok()?;
            let status = file::status(file.as_fd()).ok()?;
            self.note(Some(status));
            self.view = Some(Bytes::of_file(file.as_fd(), status.size)?);
        }
        let path = lookup(self.view.as_ref()?, name)?;
        self.answers.push((name.to_vec(), path.to_vec()));
        Some(self.answers.len() - 1)
    }
}

fn number(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}

fn string(bytes: &[u8], offset: usize) -> Option<&[u8]> {
    let rest = bytes.get(offset..)?;
    Some(
        CStr::from_bytes_until_nul(&rest[..rest.len().min(limits::PATH_LENGTH)])
            .ok()?
            .to_bytes(),
    )
}

/// The path of the best library called `name` for this CPU.
pub fn lookup<'a>(file: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    let start = if file.starts_with(OLD_MAGIC) {
        (16 + 12 * number(file, 12)?).next_multiple_of(8)
    } else {
        0
    };
    let cache = file.get(start..).filter(|cache| cache.starts_with(MAGIC))?;
    let entries = cache
        .get(HEADER_SIZE..)?
        .as_chunks::<ENTRY_SIZE>()
        .0
        .get(..number(cache, 20)?)?;
    let order = |entry: &[u8; ENTRY_SIZE]| {
        number(entry, 4)
            .and_then(|key| string(cache, key))
            .map(|key| compare(key, name))
    };
    // Entries are sorted in descending order.
    let first = entries.partition_point(|entry| order(entry) == Some(Ordering::Greater));
    let same_name = entries[first..]
        .iter()
        .take(limits::HASH_CHAIN)
        .take_while(|entry| order(entry) == Some(Ordering::Equal));
    let usable = same_name
        .filter(|entry| number(*entry, 0) == Some(arch::CACHE_FLAGS as usize))
        .filter_map(|entry| {
            let rank = match (number(entry, 20)?, number(entry, 16)?) {
                (0, 0) => usize::MAX,
                (high, index) if high & NAMED_HWCAP != 0 => {
                    let level = hwcaps_name(file, cache, index)?;
                    arch::hwcaps_directories()
                        .iter()
                        .position(|usable| usable.as_bytes() == level)?
                }
                _ => return None,
            };
            Some((rank, string(cache, number(entry, 8)?)?))
        });
    usable.min_by_key(|&(rank, _)| rank).map(|(_, path)| path)
}

/// Extensions count their offsets from the start of the file, strings from the newer header.
fn hwcaps_name<'a>(file: &[u8], cache: &'a [u8], index: usize) -> Option<&'a [u8]> {
    let extension = file
        .get(number(cache, 32)?..)
        .filter(|bytes| number(bytes, 0) == Some(EXTENSION_MAGIC))?;
    let mut sections = extension
        .get(8..)?
        .as_chunks::<16>()
        .0
        .iter()
        .take(number(extension, 4)?.min(64));
    let section = sections.find(|section| number(*section, 0) == Some(HWCAPS_SECTION))?;
    let names = file
        .get(number(section, 8)?..)?
        .get(..number(section, 12)?)?;
    string(cache, number(names, index * 4)?)
}

/// `ldconfig`'s order: runs of digits compare as numbers, and above every other character.
fn compare(mut left: &[u8], mut right: &[u8]) -> Ordering {
    fn token(text: &mut &[u8]) -> (bool, i64) {
        let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (head, rest) = text.split_at(digits.max(1).min(text.len()));
        *text = rest;
        match digits {
            0 => (
                false,
                head.first()
                    .map_or(0, |&byte| (byte as core::ffi::c_char).into()),
            ),
            _ => (
                true,
                head.iter()
                    .fold(0_i32, |sum, digit| {
                        sum.wrapping_mul(10).wrapping_add((digit - b'0').into())
                    })
                    .into(),
            ),
        }
    }
    while !(left.is_empty() && right.is_empty()) {
        match token(&mut left).cmp(&token(&mut right)) {
            Ordering::Equal => {}
            order => return order,
        }
    }
    Ordering::Equal
}

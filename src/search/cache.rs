//! `/etc/ld.so.cache`. A damaged cache is treated as one without the name.

use crate::memory::Bytes;
use crate::os::{Status, file};
use crate::{arch, limits};
use alloc::vec::Vec;
use core::cmp::Ordering;
use core::ffi::CStr;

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
            let status = file::status(file::borrow(&file)).ok()?;
            self.note(Some(status));
            self.view = Some(Bytes::of_file(file::borrow(&file), status.size)?);
        }
        let path = lookup(self.view.as_ref()?, name)?;
        self.answers.push((name.to_vec(), path.to_vec()));
        Some(self.answers.len() - 1)
    }
}

pub fn exists() -> bool {
    file::status_at(PATH).is_some()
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

// ldconfig lists only libraries of the machine that it runs on.
#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;
    use std::{format, fs, process::Command, string::String, vec};

    /// Numbers within them sort by value, so byte order would misplace several.
    const NAMES: [&str; 9] = [
        "liba.so.1",
        "liba.so.2",
        "liba.so.10",
        "liba-1.9.so",
        "liba-1.10.so",
        "liba2.so",
        "libab.so",
        "libtuned.so.1",
        "libz\u{e9}.so",
    ];
    const LEVELS: [&str; 4] = ["x86-64-v2", "x86-64-v3", "x86-64-v4", "unheard-of"];

    fn run(command: &mut Command) {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{command:?}: {output:?}");
    }

    /// The caches, in both formats, that `ldconfig` writes for a root with these libraries.
    fn caches(test: &str, libraries: &[(&str, &str)]) -> [Vec<u8>; 2] {
        let root = std::env::temp_dir().join(format!("sograft-{test}-{}", std::process::id()));
        fs::create_dir_all(root.join("etc")).unwrap();
        for (directory, name) in libraries {
            fs::create_dir_all(root.join(directory)).unwrap();
            run(Command::new("cc")
                .args(["-shared", "-nostdlib", "-xc", "/dev/null"])
                .args(directory.ends_with("32").then_some("-m32"))
                .args([&format!("-Wl,-soname,{name}"), "-o"])
                .arg(root.join(directory).join(name)));
        }
        let caches = ["new", "compat"].map(|format| {
            let arguments = ["-X", "-c", format, "/opt32", "/opt", "-r"];
            run(Command::new("/sbin/ldconfig").args(arguments).arg(&root));
            fs::read(root.join("etc/ld.so.cache")).unwrap()
        });
        fs::remove_dir_all(root).unwrap();
        caches
    }

    fn tuned_caches(test: &str) -> [Vec<u8>; 2] {
        let directories = LEVELS.map(|level| format!("opt/glibc-hwcaps/{level}"));
        let mut libraries = NAMES.map(|name| ("opt", name)).to_vec();
        libraries.extend(
            directories
                .iter()
                .map(|directory| (&**directory, "libtuned.so.1")),
        );
        libraries.push((&directories[3], "libexotic.so.1"));
        caches(test, &libraries)
    }

    fn path<'a>(cache: &'a [u8], name: &str) -> Option<&'a str> {
        lookup(cache, name.as_bytes()).map(|path| str::from_utf8(path).unwrap())
    }

    #[test]
    #[ignore = "needs ldconfig; run by scripts/test"]
    fn every_name_is_found_and_no_other() {
        let mut libraries = vec![("opt32", "liba.so.1"), ("opt32", "libnarrow.so.1")];
        libraries.extend(NAMES.map(|name| ("opt", name)));
        for cache in caches("names", &libraries) {
            assert!(cache.windows(9).any(|window| window == b"libnarrow"));
            for name in NAMES {
                assert_eq!(path(&cache, name), Some(&*format!("/opt/{name}")));
            }
            for name in [
                "",
                "liba.so",
                "liba.so.3",
                "liba.so.100",
                "libnarrow.so.1",
                "zzz",
            ] {
                assert_eq!(path(&cache, name), None, "{name}");
            }
        }
    }

    #[test]
    #[ignore = "needs ldconfig; run by scripts/test"]
    fn the_best_level_that_this_cpu_has_is_chosen() {
        let best = arch::hwcaps_directories().first();
        let best = best.map_or(String::new(), |level| format!("/glibc-hwcaps/{level}"));
        for cache in tuned_caches("levels") {
            assert_eq!(
                path(&cache, "libtuned.so.1"),
                Some(&*format!("/opt{best}/libtuned.so.1"))
            );
            assert_eq!(path(&cache, "libexotic.so.1"), None);
        }
    }

    #[test]
    #[ignore = "needs ldconfig; run by scripts/test"]
    fn a_damaged_cache_gives_a_part_of_itself_or_nothing() {
        let mut state = 0x5eed_u64;
        let mut random = |bound: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            (state >> 33) as usize % bound
        };
        let (mut found, mut lost) = (0, 0);
        for whole in tuned_caches("damage") {
            let cuts = (0..whole.len()).map(|length| whole[..length].to_vec());
            let changes = (0..3000).map(|_| {
                let mut copy = whole.clone();
                for _ in 0..=random(4) {
                    let word = [0, usize::MAX, 1 << 30, random(whole.len())][random(4)] as u32;
                    copy[random(whole.len() / 4) * 4..][..4].copy_from_slice(&word.to_le_bytes());
                }
                copy
            });
            for cache in cuts.chain(changes) {
                for path in NAMES.map(|name| lookup(&cache, name.as_bytes())) {
                    let is_inside = |path: &[u8]| cache.as_ptr_range().contains(&path.as_ptr());
                    assert!(path.is_none_or(|path| is_inside(path) && !path.contains(&0)));
                    *(if path.is_some() {
                        &mut found
                    } else {
                        &mut lost
                    }) += 1;
                }
            }
        }
        assert!(found > 1000 && lost > 1000, "{found} found, {lost} lost");
    }
}

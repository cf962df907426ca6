//! The kernel's list of mappings, read with no heap and no lock so that a signal handler may ask.

use rustix::fs::{Mode, OFlags};

/// A line of `/proc/self/maps`.
#[derive(Clone, Copy)]
pub(super) struct Mapping {
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) writable: bool,
    pub(super) offset: usize,
    /// Where the mapping below this one ends.
    pub(super) previous_end: usize,
}

pub(super) fn mapping_of(address: usize) -> Option<Mapping> {
    find_mapping(address, |mapping, _| mapping)
}

/// Shows `visit` the mapping that holds `address`, and its path.
pub(super) fn find_mapping<T>(
    address: usize,
    visit: impl FnOnce(Mapping, &[u8]) -> T,
) -> Option<T> {
    let maps = rustix::fs::open(c"/proc/self/maps", OFlags::CLOEXEC, Mode::empty()).ok()?;
    let (mut chunk, mut line, mut len, mut previous_end) = ([0; 1024], [0; 448], 0, 0);
    loop {
        let got = rustix::io::retry_on_intr(|| rustix::io::read(&maps, &mut chunk)).ok();
        for &byte in &chunk[..got.filter(|&got| got > 0)?] {
            if byte == b'\n' {
                let (mapping, path) = parse(&line[..len], previous_end)?;
                if (mapping.start..mapping.end).contains(&address) {
                    return Some(visit(mapping, path));
                }
                (len, previous_end) = (0, mapping.end);
            } else if len < line.len() {
                // A longer line loses the end of its path.
                line[len] = byte;
                len += 1;
            }
        }
    }
}

fn parse(line: &[u8], previous_end: usize) -> Option<(Mapping, &[u8])> {
    let hex = |field: &[u8]| usize::from_str_radix(str::from_utf8(field).ok()?, 16).ok();
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut range = fields.next()?.split(|&byte| byte == b'-');
    let (start, end) = (hex(range.next()?)?, hex(range.next()?)?);
    let writable = fields.next()?.contains(&b'w');
    let offset = hex(fields.next()?)?;
    let path = fields.nth(2).unwrap_or_default().trim_ascii_start();
    Some((
        Mapping {
            start,
            end,
            writable,
            offset,
            previous_end,
        },
        path,
    ))
}

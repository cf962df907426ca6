//! The kernel's list of mappings, read with no heap and no lock so that a signal handler may ask.

#![forbid(unsafe_code)]

use rustix::fs::{Mode, OFlags};

/// A line of `/proc/self/maps`.
#[derive(Clone, Copy)]
pub(super) struct Mapping {
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) writable: bool,
    /// Where the mapping below this one ends.
    pub(super) previous_end: usize,
}

pub(super) fn mapping_of(address: usize) -> Option<Mapping> {
    let maps = rustix::fs::open(c"/proc/self/maps", OFlags::CLOEXEC, Mode::empty()).ok()?;
    let (mut chunk, mut line, mut len, mut previous_end) = ([0; 1024], [0; 64], 0, 0);
    loop {
        let got = rustix::io::retry_on_intr(|| rustix::io::read(&maps, &mut chunk)).ok();
        for &byte in &chunk[..got.filter(|&got| got > 0)?] {
            if byte == b'\n' {
                let mapping = parse(&line[..len], previous_end)?;
                if (mapping.start..mapping.end).contains(&address) {
                    return Some(mapping);
                }
                (len, previous_end) = (0, mapping.end);
            } else if len < line.len() {
                // Only the start of a line matters.
                line[len] = byte;
                len += 1;
            }
        }
    }
}

fn parse(line: &[u8], previous_end: usize) -> Option<Mapping> {
    let hex = |field: &[u8]| usize::from_str_radix(str::from_utf8(field).ok()?, 16).ok();
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut range = fields.next()?.split(|&byte| byte == b'-');
    let (start, end) = (hex(range.next()?)?, hex(range.next()?)?);
    let writable = fields.next()?.contains(&b'w');
    Some(Mapping {
        start,
        end,
        writable,
        previous_end,
    })
}

//! Mail aliases, from `/etc/aliases`.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::database::{Answer, Buffer, Entry, Shared};
use crate::c_text::bytes;
use crate::errno::fail;

exports! { setaliasent endaliasent getaliasent getaliasent_r getaliasbyname getaliasbyname_r }

/// `struct aliasent`.
#[repr(C)]
struct Alias {
    name: *mut c_char,
    count: usize,
    members: *mut *mut c_char,
    is_local: c_int,
}

/// The lines of a file without their comments, each joined with those that continue it.
fn entries(path: &[u8]) -> Vec<Vec<u8>> {
    let mut entries = Vec::<Vec<u8>>::new();
    for line in std::fs::read(OsStr::from_bytes(path))
        .unwrap_or_default()
        .split(|&it| it == b'\n')
    {
        let line = line.split(|&byte| byte == b'#').next().unwrap_or_default();
        match entries.last_mut() {
            Some(entry) if line.starts_with(b" ") || line.starts_with(b"\t") => {
                entry.extend([b",", line].concat())
            }
            _ => entries.push(line.to_vec()),
        }
    }
    entries
}

fn members(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b',')
        .map(<[u8]>::trim_ascii_start)
        .filter(|it| !it.is_empty())
}

fn split(entry: &[u8]) -> Option<(&[u8], &[u8])> {
    let colon = entry
        .iter()
        .position(|&byte| byte == b':')
        .filter(|&at| at > 0)?;
    Some((&entry[..colon], &entry[colon + 1..]))
}

impl Entry for Alias {
    const PATH: &core::ffi::CStr = c"/etc/aliases";

    fn parse(line: &[u8], buffer: &mut Buffer) -> Option<Alias> {
        let (name, list) = split(line)?;
        let expand = |member: &[u8]| match member.strip_prefix(b":include:") {
            Some(path) => entries(path)
                .iter()
                .flat_map(|it| members(it))
                .map(<[u8]>::to_vec)
                .collect(),
            None => alloc::vec![member.to_vec()],
        };
        let members: Vec<Vec<u8>> = members(list).flat_map(expand).collect();
        Some(Alias {
            name: buffer.text(name),
            count: members.len(),
            members: buffer.texts(members.iter().map(Vec::as_slice)),
            is_local: 1,
        })
    }
}

/// Answers with the first alias from `start` on whose name is wanted. Returns its index.
unsafe fn find(
    answer: Answer<Alias>,
    start: usize,
    is_wanted: impl Fn(&[u8]) -> bool,
) -> Result<usize, c_int> {
    *answer.result = null_mut();
    let mut entries = entries(Alias::PATH.to_bytes())
        .into_iter()
        .enumerate()
        .skip(start);
    let found = entries.find(|(_, entry)| split(entry).is_some_and(|it| is_wanted(it.0)));
    let (index, entry) = found.ok_or(libc::ENOENT)?;
    match answer.take(&entry) {
        0 => *answer.result = answer.entry,
        error => return Err(fail(error, error)),
    }
    Ok(index)
}

/// The index of the entry after the one that `getaliasent` gave last.
static NEXT: AtomicUsize = AtomicUsize::new(0);

extern "C" fn setaliasent() {
    NEXT.store(0, Relaxed);
}

use setaliasent as endaliasent;

unsafe extern "C" fn getaliasent_r(
    entry: *mut Alias,
    buffer: *mut c_char,
    size: usize,
    result: *mut *mut Alias,
) -> c_int {
    let found = find(
        Answer::new(entry, buffer, size, result),
        NEXT.load(Relaxed),
        |_| true,
    );
    found
        .map(|index| NEXT.store(index + 1, Relaxed))
        .err()
        .unwrap_or(0)
}

unsafe extern "C" fn getaliasbyname_r(
    name: *const c_char,
    entry: *mut Alias,
    buffer: *mut c_char,
    size: usize,
    result: *mut *mut Alias,
) -> c_int {
    let is_named = |it: &[u8]| it.eq_ignore_ascii_case(bytes(name));
    let found = find(Answer::new(entry, buffer, size, result), 0, is_named);
    found
        .err()
        .filter(|&error| error != libc::ENOENT)
        .unwrap_or(0)
}

unsafe extern "C" fn getaliasent() -> *mut Alias {
    static SHARED: Shared = Shared::new();
    SHARED.answer(|it| getaliasent_r(it.entry, it.buffer, it.size, it.result))
}

unsafe extern "C" fn getaliasbyname(name: *const c_char) -> *mut Alias {
    static SHARED: Shared = Shared::new();
    SHARED.answer(|it| getaliasbyname_r(name, it.entry, it.buffer, it.size, it.result))
}

//! Groups of hosts and users, from `/etc/netgroup`.

use alloc::collections::VecDeque;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::{c_char, c_int};
use core::ptr::null_mut;
use std::sync::Mutex;

use super::database::Buffer;
use super::lock;
use crate::c_text::bytes;
use crate::errno::fail;

exports! { innetgr setnetgrent endnetgrent getnetgrent getnetgrent_r }

/// A host, a user and a domain. An empty one stands for any.
type Triple = [Vec<u8>; 3];

/// The triples of `group` and of the groups that it names. `None` if there is no such group.
fn triples(group: &[u8]) -> Option<Vec<Triple>> {
    let text = std::fs::read("/etc/netgroup").ok()?;
    let text = String::from_utf8_lossy(&text).replace("\\\n", " ");
    let members_of = |group: &[u8]| {
        let mut lines = text.lines().filter_map(|line| line.split_once([' ', '\t']));
        lines
            .find(|(name, _)| name.as_bytes() == group)
            .map(|it| it.1.trim())
    };
    members_of(group)?;
    // Groups may name each other, even in a circle.
    let (mut seen, mut pending, mut triples) = (alloc::vec![group], alloc::vec![group], Vec::new());
    while let Some(group) = pending.pop() {
        let mut rest = members_of(group).unwrap_or_default();
        while !rest.is_empty() {
            let member;
            if let Some(triple) = rest.strip_prefix('(') {
                (member, rest) = triple.split_once(')').unwrap_or_default();
                let fields: Vec<Vec<u8>> = member.split(',').map(|it| it.trim().into()).collect();
                triples.extend(Triple::try_from(fields));
            } else {
                (member, rest) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
                if !seen.contains(&member.as_bytes()) {
                    seen.push(member.as_bytes());
                    pending.push(member.as_bytes());
                }
            }
            rest = rest.trim_start();
        }
    }
    Some(triples)
}

/// Whether `group` holds a triple that matches host, user and domain. `None` matches anything.
pub(super) fn in_netgroup(group: &[u8], wanted: [Option<&[u8]>; 3]) -> bool {
    triples(group).into_iter().flatten().any(|triple| {
        let agrees = |index: usize, same: fn(&[u8], &[u8]) -> bool| {
            wanted[index].is_none_or(|it| triple[index].is_empty() || same(&triple[index], it))
        };
        let (blind_to_case, exact) = (<[u8]>::eq_ignore_ascii_case, <[u8]>::eq);
        agrees(0, blind_to_case) && agrees(1, exact) && agrees(2, blind_to_case)
    })
}

unsafe extern "C" fn innetgr(
    group: *const c_char,
    host: *const c_char,
    user: *const c_char,
    domain: *const c_char,
) -> c_int {
    let wanted = [host, user, domain].map(|it| (!it.is_null()).then(|| bytes(it)));
    in_netgroup(bytes(group), wanted).into()
}

/// What is left of the group that `setnetgrent` chose.
static LEFT: Mutex<VecDeque<Triple>> = Mutex::new(VecDeque::new());

unsafe extern "C" fn setnetgrent(group: *const c_char) -> c_int {
    let triples = triples(bytes(group));
    let is_known = triples.is_some();
    *lock(&LEFT) = triples.unwrap_or_default().into();
    is_known.into()
}

extern "C" fn endnetgrent() {
    lock(&LEFT).clear();
}

type Field<'a> = &'a mut *mut c_char;

unsafe extern "C" fn getnetgrent_r(
    host: Field<'_>,
    user: Field<'_>,
    domain: Field<'_>,
    buffer: *mut c_char,
    size: usize,
) -> c_int {
    let mut left = lock(&LEFT);
    let Some(triple) = left.front() else {
        return 0;
    };
    if triple.iter().map(|field| field.len() + 1).sum::<usize>() > size {
        return fail(libc::ERANGE, 0);
    }
    let mut buffer = Buffer::new(buffer, size);
    [*host, *user, *domain] = triple.each_ref().map(|it| {
        if it.is_empty() {
            null_mut()
        } else {
            buffer.text(it)
        }
    });
    left.pop_front();
    1
}

unsafe extern "C" fn getnetgrent(host: Field<'_>, user: Field<'_>, domain: Field<'_>) -> c_int {
    static SHARED: Mutex<[c_char; 1024]> = Mutex::new([0; 1024]);
    let mut buffer = lock(&SHARED);
    getnetgrent_r(host, user, domain, buffer.as_mut_ptr(), buffer.len())
}

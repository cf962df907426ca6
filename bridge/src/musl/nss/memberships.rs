//! The groups that a user belongs to.

use core::ffi::{c_char, c_int, c_long};
use core::slice;

use libc::{ERANGE, gid_t, group};

use super::super::database::{Shared, Uncancellable};
use super::entries::{Account, Pass};
use super::switch::{self, Action, Service, Status};
use crate::c_text::{bytes, strings};
use crate::errno::errno;

exports! { getgrouplist initgroups }

/// Appends to a `malloc`ed list, which it may enlarge, up to a limit unless that is negative.
type AddGroups = unsafe extern "C" fn(
    user: *const c_char,
    primary: gid_t,
    count: *mut c_long,
    capacity: *mut c_long,
    list: *mut *mut gid_t,
    limit: c_long,
    error: *mut c_int,
) -> c_int;

unsafe fn ask(service: &Service, user: *const c_char, primary: gid_t) -> (Status, Vec<gid_t>) {
    let Some(add) = service.function::<AddGroups>("initgroups_dyn") else {
        return read_all(service, bytes(user));
    };
    // Modules expect the list to begin with the primary group.
    let mut list = libc::malloc(size_of::<gid_t>()).cast::<gid_t>();
    if list.is_null() {
        return (Status::TryAgain, Vec::new());
    }
    list.write(primary);
    let (mut count, mut capacity, error) = (1, 1, libc::__errno_location());
    let status = add(
        user,
        primary,
        &mut count,
        &mut capacity,
        &mut list,
        -1,
        error,
    );
    let groups = slice::from_raw_parts(list, count as usize).to_vec();
    libc::free(list.cast());
    (Status::of(status), groups)
}

/// Goes through all of a service's groups.
unsafe fn read_all(service: &Service, user: &[u8]) -> (Status, Vec<gid_t>) {
    let (pass, storage, mut groups) = (Pass::begin::<group>(service), Shared::new(), Vec::new());
    let status = core::cell::Cell::new(Status::Success);
    let next = || {
        storage.answer::<group>(|answer| {
            status.set(pass.next(&answer));
            let is_found = status.get() == Status::Success;
            *answer.result = if is_found {
                answer.entry
            } else {
                core::ptr::null_mut()
            };
            if status.get() == Status::TryAgain && errno() == ERANGE {
                ERANGE
            } else {
                0
            }
        })
    };
    while let Some(group) = next().as_ref() {
        if strings(group.gr_mem).any(|member| member == user) {
            groups.push(group.gr_gid);
        }
    }
    (
        if groups.is_empty() {
            status.get()
        } else {
            Status::Success
        },
        groups,
    )
}

unsafe fn from_musl(user: *const c_char, primary: gid_t) -> Vec<gid_t> {
    let mut groups = Vec::new();
    loop {
        let mut count = groups.len() as c_int;
        let is_whole = libc::getgrouplist(user, primary, groups.as_mut_ptr(), &mut count) >= 0;
        if !is_whole && count as usize <= groups.len() {
            return Vec::new();
        }
        groups.resize(count as usize, 0);
        if is_whole {
            return groups;
        }
    }
}

/// Each group once, beginning with `primary`.
unsafe fn groups_of(user: *const c_char, primary: gid_t) -> Vec<gid_t> {
    let _uncancellable = Uncancellable::new();
    let own = switch::configured(&["initgroups"]);
    let has_own_line = own.is_some();
    let mut groups = vec![primary];
    for service in own.unwrap_or_else(|| switch::services(group::DATABASE)) {
        let (status, more) = ask(&service, user, primary);
        groups.extend(more);
        // In the line for `group`, finding one group is no reason to stop.
        if (has_own_line || status != Status::Success) && service.action(status) == Action::Return {
            break;
        }
    }
    if super::musl_may_know(group::DATABASE) {
        groups.extend(from_musl(user, primary));
    }
    let mut seen = std::collections::BTreeSet::new();
    groups.retain(|&group| seen.insert(group));
    groups
}

unsafe extern "C" fn getgrouplist(
    user: *const c_char,
    primary: gid_t,
    list: *mut gid_t,
    count: &mut c_int,
) -> c_int {
    let (groups, room) = (groups_of(user, primary), (*count).max(0) as usize);
    for (index, &group) in groups.iter().take(room).enumerate() {
        list.add(index).write(group);
    }
    *count = groups.len() as c_int;
    if groups.len() > room { -1 } else { *count }
}

unsafe extern "C" fn initgroups(user: *const c_char, primary: gid_t) -> c_int {
    /// The kernel's `NGROUPS_MAX`. musl's own function stops at 32.
    const MOST: usize = 65536;
    let groups = groups_of(user, primary);
    libc::setgroups(groups.len().min(MOST), groups.as_ptr())
}

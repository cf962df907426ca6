//! Who is trusted: the `hosts.equiv` and `.rhosts` files of the r-commands.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int};
use core::net::IpAddr;
use std::ffi::OsStr;
use std::io::Read;
use std::net::ToSocketAddrs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use super::database::{Shared, words};
use super::netgroups::in_netgroup;
use crate::c_text::bytes;

exports! { ruserok ruserok_af iruserok iruserok_af }

fn addresses(host: &[u8]) -> Vec<IpAddr> {
    let found = str::from_utf8(host)
        .ok()
        .and_then(|host| (host, 0).to_socket_addrs().ok());
    found
        .into_iter()
        .flatten()
        .map(|address| address.ip())
        .collect()
}

/// A trust file counts only if nobody but root and `owner` could have written it.
fn read_trusted(path: &[u8], owner: libc::uid_t) -> Option<Vec<u8>> {
    let mut options = std::fs::OpenOptions::new();
    options
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let mut file = options.open(OsStr::from_bytes(path)).ok()?;
    let status = file.metadata().ok()?;
    let sound = status.is_file() && status.nlink() == 1 && status.mode() & 0o022 == 0;
    let mut text = Vec::new();
    (sound && [0, owner].contains(&status.uid()) && file.read_to_end(&mut text).is_ok())
        .then_some(text)
}

/// What a field says of a host or user: admitted, refused, or nothing. `+` is anyone, `@` marks a
/// netgroup, and a leading `-` refuses.
fn verdict(
    field: &[u8],
    in_group: impl Fn(&[u8]) -> bool,
    is: impl Fn(&[u8]) -> bool,
) -> Option<bool> {
    match field {
        b"+" => Some(true),
        [sign @ (b'+' | b'-'), b'@', group @ ..] => in_group(group).then_some(*sign == b'+'),
        [b'-', name @ ..] => is(name).then_some(false),
        name => is(name).then_some(true),
    }
}

/// The remote side of a request.
struct Caller<'a> {
    host: &'a [u8],
    address: IpAddr,
    user: &'a [u8],
}

impl Caller<'_> {
    /// The first line that speaks of this caller decides.
    fn admitted_by(&self, file: &[u8], local_user: &[u8]) -> bool {
        let decide = |line| {
            let mut words = words(line);
            let in_hosts = |group: &[u8]| in_netgroup(group, [Some(self.host), None, None]);
            let in_users = |group: &[u8]| in_netgroup(group, [None, Some(self.user), None]);
            if !verdict(words.next()?, in_hosts, |name| {
                addresses(name).contains(&self.address)
            })? {
                return Some(false);
            }
            verdict(words.next().unwrap_or(local_user), in_users, |name| {
                name == self.user
            })
        };
        file.split(|&byte| byte == b'\n')
            .find_map(decide)
            .unwrap_or(false)
    }
}

unsafe extern "C" fn ruserok_af(
    host: *const c_char,
    superuser: c_int,
    user: *const c_char,
    local_user: *const c_char,
    family: u16,
) -> c_int {
    let mut files = Vec::new();
    if superuser == 0 {
        files.extend(read_trusted(b"/etc/hosts.equiv", 0));
    }
    let storage = Shared::new();
    let account = storage.answer(|it| {
        super::accounts::getpwnam_r(local_user, it.entry, it.buffer, it.size, it.result)
    });
    // SAFETY: the entry and its strings lie in `storage`, which is still alive.
    if let Some(account) = account.as_ref() {
        files.extend(read_trusted(
            &[bytes(account.pw_dir), b"/.rhosts"].concat(),
            account.pw_uid,
        ));
    }
    let mut addresses = addresses(bytes(host))
        .into_iter()
        .filter(|address| match family.into() {
            libc::AF_INET => address.is_ipv4(),
            libc::AF_INET6 => address.is_ipv6(),
            other => other == libc::AF_UNSPEC,
        });
    let admitted = addresses.any(|address| {
        let caller = Caller {
            host: bytes(host),
            address,
            user: bytes(user),
        };
        files
            .iter()
            .any(|file| caller.admitted_by(file, bytes(local_user)))
    });
    if admitted { 0 } else { -1 }
}

unsafe extern "C" fn ruserok(
    host: *const c_char,
    superuser: c_int,
    user: *const c_char,
    local_user: *const c_char,
) -> c_int {
    ruserok_af(host, superuser, user, local_user, libc::AF_INET as u16)
}

unsafe extern "C" fn iruserok_af(
    address: *const u8,
    superuser: c_int,
    user: *const c_char,
    local_user: *const c_char,
    family: u16,
) -> c_int {
    let address = match family.into() {
        libc::AF_INET => IpAddr::from(*address.cast::<[u8; 4]>()),
        libc::AF_INET6 => IpAddr::from(*address.cast::<[u8; 16]>()),
        _ => return -1,
    };
    let host = alloc::format!("{address}\0");
    ruserok_af(host.as_ptr().cast(), superuser, user, local_user, family)
}

unsafe extern "C" fn iruserok(
    address: u32,
    superuser: c_int,
    user: *const c_char,
    local_user: *const c_char,
) -> c_int {
    iruserok_af(
        (&raw const address).cast(),
        superuser,
        user,
        local_user,
        libc::AF_INET as u16,
    )
}

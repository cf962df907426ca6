//! Users, groups and their shadow files: the functions that musl lacks or leaves empty.

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_long};

use libc::{FILE, group, passwd, spwd};

use super::database::{Answer, Buffer, Cursor, Entry, Shared, number};
use crate::c_text::{bytes, strings};
use crate::errno::fail;

exports! {
    setpwent endpwent getpwent getpwent_r fgetpwent_r setgrent endgrent getgrent getgrent_r
    fgetgrent_r setspent endspent getspent getspent_r fgetspent_r setsgent endsgent getsgent
    getsgent_r fgetsgent_r fgetsgent getsgnam_r getsgnam putsgent
}

/// `struct sgrp`.
#[repr(C)]
struct ShadowGroup {
    name: *mut c_char,
    password: *mut c_char,
    administrators: *mut *mut c_char,
    members: *mut *mut c_char,
}

/// The first `N` fields of a line, those that are missing being empty. `None` for an empty line.
fn fields<const N: usize>(line: &[u8]) -> Option<[&[u8]; N]> {
    let mut fields = line.splitn(N, |&byte| byte == b':');
    (!line.is_empty()).then(|| core::array::from_fn(|_| fields.next().unwrap_or_default()))
}

fn list(field: &[u8]) -> impl Iterator<Item = &[u8]> {
    field
        .split(|&byte| byte == b',')
        .map(<[u8]>::trim_ascii_start)
        .filter(|name| !name.is_empty())
}

impl Entry for passwd {
    const PATH: &CStr = c"/etc/passwd";

    fn parse(line: &[u8], buffer: &mut Buffer) -> Option<passwd> {
        let [name, password, user, group, comment, home, shell] = fields(line)?;
        Some(passwd {
            pw_uid: number(user)?,
            pw_gid: number(group)?,
            pw_name: buffer.text(name),
            pw_passwd: buffer.text(password),
            pw_gecos: buffer.text(comment),
            pw_dir: buffer.text(home),
            pw_shell: buffer.text(shell),
        })
    }
}

impl Entry for group {
    const PATH: &CStr = c"/etc/group";

    fn parse(line: &[u8], buffer: &mut Buffer) -> Option<group> {
        let [name, password, id, members] = fields(line)?;
        Some(group {
            gr_gid: number(id)?,
            gr_name: buffer.text(name),
            gr_passwd: buffer.text(password),
            gr_mem: buffer.texts(list(members)),
        })
    }
}

impl Entry for spwd {
    const PATH: &CStr = c"/etc/shadow";

    fn parse(line: &[u8], buffer: &mut Buffer) -> Option<spwd> {
        let [
            name,
            password,
            changed,
            least,
            most,
            warn,
            inactive,
            expire,
            flag,
        ] = fields(line)?;
        let days = |field: &[u8]| -> Option<c_long> {
            if field.is_empty() {
                Some(-1)
            } else {
                number(field)
            }
        };
        Some(spwd {
            sp_lstchg: days(changed)?,
            sp_min: days(least)?,
            sp_max: days(most)?,
            sp_warn: days(warn)?,
            sp_inact: days(inactive)?,
            sp_expire: days(expire)?,
            sp_flag: days(flag)? as _,
            sp_namp: buffer.text(name),
            sp_pwdp: buffer.text(password),
        })
    }
}

impl Entry for ShadowGroup {
    const PATH: &CStr = c"/etc/gshadow";

    fn parse(line: &[u8], buffer: &mut Buffer) -> Option<ShadowGroup> {
        let [name, password, administrators, members] = fields(line)?;
        Some(ShadowGroup {
            name: buffer.text(name),
            password: buffer.text(password),
            administrators: buffer.texts(list(administrators)),
            members: buffer.texts(list(members)),
        })
    }
}

enumeration!(passwd: setpwent endpwent getpwent getpwent_r);
enumeration!(group: setgrent endgrent getgrent getgrent_r);
enumeration!(spwd: setspent endspent getspent getspent_r);
enumeration!(ShadowGroup: setsgent endsgent getsgent getsgent_r);

macro_rules! from_stream {
    ($($name:ident $entry:ty;)*) => {$(
        unsafe extern "C" fn $name(
            stream: *mut FILE,
            entry: *mut $entry,
            buffer: *mut c_char,
            size: usize,
            result: *mut *mut $entry,
        ) -> c_int {
            Answer::new(entry, buffer, size, result).read(stream, |_| true)
        }
    )*};
}

from_stream! {
    fgetpwent_r passwd;
    fgetgrent_r group;
    fgetspent_r spwd;
    fgetsgent_r ShadowGroup;
}

static SHADOW_GROUP: Shared = Shared::new();

unsafe extern "C" fn fgetsgent(stream: *mut FILE) -> *mut ShadowGroup {
    SHADOW_GROUP.answer(|answer| answer.read(stream, |_| true))
}

unsafe extern "C" fn getsgnam_r(
    name: *const c_char,
    entry: *mut ShadowGroup,
    buffer: *mut c_char,
    size: usize,
    result: *mut *mut ShadowGroup,
) -> c_int {
    Answer::new(entry, buffer, size, result).find(|group| bytes(group.name) == bytes(name))
}

unsafe extern "C" fn getsgnam(name: *const c_char) -> *mut ShadowGroup {
    SHADOW_GROUP.answer(|it| getsgnam_r(name, it.entry, it.buffer, it.size, it.result))
}

/// Refuses a name that would break the file's syntax.
unsafe extern "C" fn putsgent(group: &ShadowGroup, stream: *mut FILE) -> c_int {
    let text = |text: *mut c_char| if text.is_null() { &[][..] } else { bytes(text) };
    let [administrators, members] =
        [group.administrators, group.members].map(|list| strings(list).collect::<Vec<_>>());
    let holds = |text: &&[u8], banned: &[u8]| text.iter().any(|byte| banned.contains(byte));
    let (name, password) = (text(group.name), text(group.password));
    if group.name.is_null()
        || [name, password].iter().any(|field| holds(field, b":\n"))
        || administrators
            .iter()
            .chain(&members)
            .any(|name| holds(name, b":\n,"))
    {
        return fail(libc::EINVAL, -1);
    }
    let mut line = [
        name,
        password,
        &administrators.join(&b','),
        &members.join(&b','),
    ]
    .join(&b':');
    line.push(b'\n');
    if libc::fwrite(line.as_ptr().cast(), line.len(), 1, stream) == 1 {
        0
    } else {
        -1
    }
}

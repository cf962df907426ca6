//! Users, groups and their shadow entries, from the files and from the machine's other services.

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_long};

use libc::{FILE, gid_t, group, passwd, spwd, uid_t};

use super::database::{Answer, Buffer, Entry, Shared, number};
use super::nss::entries::{Account, Listing, Question};
use super::nss::switch::Database;
use crate::c_text::{bytes, strings};
use crate::errno::fail;

exports! {
    setpwent endpwent getpwent getpwent_r fgetpwent_r setgrent endgrent getgrent getgrent_r
    fgetgrent_r setspent endspent getspent getspent_r fgetspent_r setsgent endsgent getsgent
    getsgent_r fgetsgent_r fgetsgent getsgnam_r getsgnam getpwnam getpwnam_r getpwuid
    getpwuid_r getgrnam getgrnam_r getgrgid getgrgid_r getspnam getspnam_r sgetspent sgetspent_r
    sgetsgent sgetsgent_r
}

/// `struct sgrp`.
#[repr(C)]
pub(super) struct ShadowGroup {
    pub(super) name: *mut c_char,
    pub(super) password: *mut c_char,
    pub(super) administrators: *mut *mut c_char,
    pub(super) members: *mut *mut c_char,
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

impl Account for passwd {
    const DATABASE: Database = &["passwd"];
    const STEM: &str = "pw";
}

impl Account for group {
    const DATABASE: Database = &["group"];
    const STEM: &str = "gr";

    unsafe fn merged_line(&self, later: Option<&group>) -> Option<Vec<u8>> {
        let (name, id) = (bytes(self.gr_name), self.gr_gid);
        let later = later.filter(|it| (bytes(it.gr_name), it.gr_gid) == (name, id));
        let groups = [self].into_iter().chain(later);
        let members: Vec<_> = groups.flat_map(|it| strings(it.gr_mem)).collect();
        let (id, members) = (id.to_string(), members.join(&b','));
        Some([name, text(self.gr_passwd), id.as_bytes(), &members].join(&b':'))
    }
}

impl Account for spwd {
    const DATABASE: Database = &["shadow", "passwd"];
    const STEM: &str = "sp";
}

impl Account for ShadowGroup {
    const DATABASE: Database = &["gshadow", "group"];
    const STEM: &str = "sg";
}

/// A field that may be null.
pub(super) unsafe fn text<'a>(field: *const c_char) -> &'a [u8] {
    if field.is_null() { &[] } else { bytes(field) }
}

/// Defines the functions that go through a database entry by entry.
macro_rules! listings {
    ($($entry:ty: $set:ident $end:ident $next:ident $next_r:ident;)*) => {$(
        mod $next {
            pub(super) static LISTING: super::Listing = super::Listing::new();
        }

        extern "C" fn $set() {
            $next::LISTING.close();
        }

        use $set as $end;

        unsafe extern "C" fn $next_r(
            entry: *mut $entry,
            buffer: *mut c_char,
            size: usize,
            result: *mut *mut $entry,
        ) -> c_int {
            $next::LISTING.next(&Answer::new(entry, buffer, size, result))
        }

        unsafe extern "C" fn $next() -> *mut $entry {
            static RESULT: Shared = Shared::new();
            RESULT.answer(|answer| $next::LISTING.next(&answer))
        }
    )*};
}

listings! {
    passwd: setpwent endpwent getpwent getpwent_r;
    group: setgrent endgrent getgrent getgrent_r;
    spwd: setspent endspent getspent getspent_r;
    ShadowGroup: setsgent endsgent getsgent getsgent_r;
}

/// Defines the functions that find one entry. Each has a result of its own, which no other
/// overwrites. After `or` is musl's function, where it has one.
macro_rules! lookups {
    ($($name:ident $name_r:ident($key:ident: $type:ty) -> $entry:ty, $matches:expr $(, or $musl:path)?;)*) => {$(
        pub(super) unsafe extern "C" fn $name_r(
            $key: $type,
            entry: *mut $entry,
            buffer: *mut c_char,
            size: usize,
            result: *mut *mut $entry,
        ) -> c_int {
            Answer::new(entry, buffer, size, result).look_up(&Question {
                function: stringify!($name_r),
                key: $key as usize,
                matches: &$matches,
                musl: &[$(&|| $musl($key, entry, buffer, size, result))?],
            })
        }

        unsafe extern "C" fn $name($key: $type) -> *mut $entry {
            static RESULT: Shared = Shared::new();
            RESULT.answer(|it| $name_r($key, it.entry, it.buffer, it.size, it.result))
        }
    )*};
}

lookups! {
    getpwnam getpwnam_r(name: *const c_char) -> passwd,
        |it| bytes(it.pw_name) == bytes(name), or libc::getpwnam_r;
    getpwuid getpwuid_r(id: uid_t) -> passwd, |it| it.pw_uid == id, or libc::getpwuid_r;
    getgrnam getgrnam_r(name: *const c_char) -> group,
        |it| bytes(it.gr_name) == bytes(name), or libc::getgrnam_r;
    getgrgid getgrgid_r(id: gid_t) -> group, |it| it.gr_gid == id, or libc::getgrgid_r;
    getspnam getspnam_r(name: *const c_char) -> spwd, |it| bytes(it.sp_namp) == bytes(name);
    getsgnam getsgnam_r(name: *const c_char) -> ShadowGroup, |it| bytes(it.name) == bytes(name);
}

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

unsafe extern "C" fn fgetsgent(stream: *mut FILE) -> *mut ShadowGroup {
    static RESULT: Shared = Shared::new();
    RESULT.answer(|answer| answer.read(stream, |_| true))
}

/// Defines the functions that read an entry from a string.
macro_rules! from_text {
    ($($name:ident $reentrant:ident $entry:ty;)*) => {$(
        unsafe extern "C" fn $reentrant(
            line: *const c_char,
            entry: *mut $entry,
            buffer: *mut c_char,
            size: usize,
            result: *mut *mut $entry,
        ) -> c_int {
            // A copy, since the line may lie in the buffer.
            let line = bytes(line).split(|&byte| byte == b'\n').next().unwrap_or_default().to_vec();
            let status = Answer::new(entry, buffer, size, result).take(&line);
            *result = if status == 0 { entry } else { fail(status, core::ptr::null_mut()) };
            status
        }

        unsafe extern "C" fn $name(line: *const c_char) -> *mut $entry {
            static SHARED: Shared = Shared::new();
            SHARED.answer(|it| $reentrant(line, it.entry, it.buffer, it.size, it.result))
        }
    )*};
}

from_text! {
    sgetspent sgetspent_r spwd;
    sgetsgent sgetsgent_r ShadowGroup;
}

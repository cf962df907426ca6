//! Writing an entry as a line of `/etc/passwd` and its kin. musl lets a field break the file's syntax.

use alloc::string::ToString;
use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_long};

use libc::{FILE, group, passwd, spwd};

use super::accounts::{ShadowGroup, text};
use crate::c_text::strings;
use crate::errno::fail;

exports! { putpwent putgrent putspent putsgent }

/// `None` if it cannot be written.
type Field = Option<Vec<u8>>;

fn without(banned: &[u8], text: &[u8]) -> Field {
    (!text.iter().any(|byte| banned.contains(byte))).then(|| text.to_vec())
}

unsafe fn plain(field: *const c_char) -> Field {
    without(b":\n", text(field))
}

unsafe fn name(field: *const c_char) -> Field {
    plain(field).filter(|_| !field.is_null())
}

unsafe fn list(names: *mut *mut c_char) -> Field {
    let names: Option<Vec<_>> = strings(names).map(|it| without(b":\n,", it)).collect();
    Some(names?.join(&b','))
}

/// The lines that take in or leave out NIS's entries have no ids.
unsafe fn id(name: *const c_char, id: u32) -> Field {
    match text(name) {
        [b'+' | b'-', ..] => Some(Vec::new()),
        _ => Some(id.to_string().into()),
    }
}

fn optional(number: c_long) -> Field {
    Some(if number == -1 {
        Vec::new()
    } else {
        number.to_string().into()
    })
}

unsafe fn put<const N: usize>(fields: Option<[Field; N]>, stream: *mut FILE) -> c_int {
    let fields: Option<Vec<_>> = fields.and_then(|fields| fields.into_iter().collect());
    let Some(fields) = fields.filter(|_| !stream.is_null()) else {
        return fail(libc::EINVAL, -1);
    };
    let mut line = fields.join(&b':');
    line.push(b'\n');
    libc::fwrite(line.as_ptr().cast(), line.len(), 1, stream) as c_int - 1
}

unsafe extern "C" fn putpwent(user: Option<&passwd>, stream: *mut FILE) -> c_int {
    // The full name is free text, so it is mended and not refused.
    let mend = |&byte: &u8| if b":\n".contains(&byte) { b' ' } else { byte };
    let fields = |it: &passwd| {
        [
            name(it.pw_name),
            plain(it.pw_passwd),
            id(it.pw_name, it.pw_uid),
            id(it.pw_name, it.pw_gid),
            Some(text(it.pw_gecos).iter().map(mend).collect()),
            plain(it.pw_dir),
            plain(it.pw_shell),
        ]
    };
    put(user.map(fields), stream)
}

unsafe extern "C" fn putgrent(group: Option<&group>, stream: *mut FILE) -> c_int {
    let fields = |it: &group| {
        [
            name(it.gr_name),
            plain(it.gr_passwd),
            id(it.gr_name, it.gr_gid),
            list(it.gr_mem),
        ]
    };
    put(group.map(fields), stream)
}

unsafe extern "C" fn putspent(shadow: Option<&spwd>, stream: *mut FILE) -> c_int {
    let fields = |it: &spwd| {
        [
            name(it.sp_namp),
            plain(it.sp_pwdp),
            optional(it.sp_lstchg),
            optional(it.sp_min),
            optional(it.sp_max),
            optional(it.sp_warn),
            optional(it.sp_inact),
            optional(it.sp_expire),
            optional(it.sp_flag as c_long),
        ]
    };
    put(shadow.map(fields), stream)
}

unsafe extern "C" fn putsgent(group: Option<&ShadowGroup>, stream: *mut FILE) -> c_int {
    let fields = |it: &ShadowGroup| {
        [
            name(it.name),
            plain(it.password),
            list(it.administrators),
            list(it.members),
        ]
    };
    put(group.map(fields), stream)
}

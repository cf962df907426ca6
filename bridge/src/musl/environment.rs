//! Changes to the environment. glibc lets threads make them at once, and never frees a value, so
//! what `getenv` has given stays valid.

use core::ffi::{c_char, c_int};
use core::ptr::null_mut;
use std::sync::Mutex;

use super::intern::intern;
use super::lock;
use crate::c_text::{bytes, strings};
use crate::errno::fail;

exports! { setenv putenv unsetenv clearenv }

unsafe extern "C" {
    // SAFETY: it is only copied here, and changed under `CHANGING`.
    static mut environ: *mut *mut c_char;
}

static CHANGING: Mutex<()> = Mutex::new(());

fn defines(entry: &[u8], name: &[u8]) -> bool {
    entry
        .strip_prefix(name)
        .is_some_and(|rest| rest.starts_with(b"="))
}

unsafe fn checked<'a>(name: *const c_char) -> Option<&'a [u8]> {
    let name = (!name.is_null()).then(|| bytes(name));
    name.filter(|name| !name.is_empty() && !name.contains(&b'='))
}

/// musl only appends, since it would free an entry that it replaces.
unsafe fn set(name: &[u8], replaces: bool, entry: impl FnOnce() -> *mut c_char) -> c_int {
    let _changing = lock(&CHANGING);
    match strings(environ).position(|entry| defines(entry, name)) {
        Some(index) if replaces => *environ.add(index) = entry(),
        Some(_) => {}
        None => return libc::putenv(entry()),
    }
    0
}

unsafe extern "C" fn setenv(name: *const c_char, value: *const c_char, replaces: c_int) -> c_int {
    let Some(name) = checked(name) else {
        return fail(libc::EINVAL, -1);
    };
    set(name, replaces != 0, || {
        intern(&[name, b"=", bytes(value)].concat())
            .as_ptr()
            .cast_mut()
    })
}

unsafe extern "C" fn putenv(entry: *mut c_char) -> c_int {
    match bytes(entry).iter().position(|&byte| byte == b'=') {
        Some(len) => set(&bytes(entry)[..len], true, || entry),
        None => {
            unsetenv(entry);
            0
        }
    }
}

unsafe extern "C" fn unsetenv(name: *const c_char) -> c_int {
    let Some(name) = checked(name) else {
        return fail(libc::EINVAL, -1);
    };
    let _changing = lock(&CHANGING);
    while let Some(index) = strings(environ).position(|entry| defines(entry, name)) {
        let count = strings(environ).count() - index;
        environ.add(index).copy_from(environ.add(index + 1), count);
    }
    0
}

unsafe extern "C" fn clearenv() -> c_int {
    let _changing = lock(&CHANGING);
    environ = null_mut();
    0
}

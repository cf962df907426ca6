//! What the kernel checks and sets when it starts a program.
#![forbid(unsafe_code)]

use alloc::ffi::CString;
use rustix::fs::{Access, AtFlags, CWD};
use rustix::process::{getegid, geteuid};

/// It is false on a file system that is mounted `noexec`, too.
pub fn may_execute(path: &[u8]) -> bool {
    rustix::fs::accessat(CWD, path, Access::EXEC_OK, AtFlags::EACCESS).is_ok()
}

/// The user and the group.
pub fn effective_ids() -> (u32, u32) {
    (geteuid().as_raw(), getegid().as_raw())
}

/// Sets the name that `ps` shows. The kernel keeps 15 bytes.
pub fn set_name(name: &[u8]) {
    let _ = CString::new(name).map(|name| rustix::thread::set_name(&name));
}

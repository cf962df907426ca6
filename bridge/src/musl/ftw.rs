//! `ftw` and `nftw`. musl numbers the kinds of file differently, ignores `FTW_CHDIR` and lacks
//! `FTW_ACTIONRETVAL`, so the walk is written anew.

use alloc::collections::BTreeSet;
use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use core::ops::ControlFlow::{self, Break, Continue};

use rustix::fd::{AsRawFd, BorrowedFd, OwnedFd};
use rustix::fs::{CWD, Dir, Mode, OFlags};
use rustix::io::Errno;

use crate::c_text::bytes;
use crate::errno::{errno, fail};

exports! { ftw nftw }

// Kinds of file.
const FILE: c_int = 0;
const DIRECTORY: c_int = 1;
const UNREADABLE: c_int = 2;
const NO_STATUS: c_int = 3;
const LINK: c_int = 4;
const DIRECTORY_AFTER: c_int = 5;
const DANGLING: c_int = 6;

// Flags.
const PHYSICAL: c_int = 1;
const ONE_MOUNT: c_int = 2;
const CHANGE_DIRECTORY: c_int = 4;
const DEPTH_FIRST: c_int = 8;
const ACTIONS: c_int = 16;

// What the callback may return under `ACTIONS`.
const SKIP_SUBTREE: c_int = 2;
const SKIP_SIBLINGS: c_int = 3;

/// The names in a directory, `.` and `..` among them. Reading all at once keeps no descriptor open
/// during the descent, however deep.
pub(super) fn list(at: BorrowedFd<'_>, path: &CStr) -> Result<Vec<CString>, Errno> {
    let directory =
        rustix::fs::openat(at, path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    Dir::new(directory)?
        .map(|entry| Ok(entry?.file_name().into()))
        .collect()
}

type Callback =
    unsafe extern "C-unwind" fn(*const c_char, &libc::stat, c_int, &[c_int; 2]) -> c_int;

struct Walk {
    callback: Callback,
    flags: c_int,
    /// `ftw` knows no kind for a dangling link.
    dangling: c_int,
    /// The working directory at the start, kept if the walk changes it. Paths are relative to it.
    home: Option<OwnedFd>,
    device: u64,
    seen: BTreeSet<(u64, u64)>,
}

impl Walk {
    fn at(&self) -> BorrowedFd<'_> {
        self.home.as_ref().map_or(CWD, rustix::fd::AsFd::as_fd)
    }

    /// Calls back from within the directory `inside`. A break carries the callback's answer.
    unsafe fn report(
        &self,
        path: &CStr,
        inside: &[u8],
        status: &libc::stat,
        kind: c_int,
        place: [c_int; 2],
    ) -> ControlFlow<c_int> {
        if self.home.is_some() {
            let inside = if inside.is_empty() { b"." } else { inside };
            let directory = rustix::fs::openat(
                self.at(),
                inside,
                OFlags::DIRECTORY | OFlags::CLOEXEC,
                Mode::empty(),
            );
            if let Err(error) = directory.and_then(rustix::process::fchdir) {
                return Break(fail(error.raw_os_error(), -1));
            }
        }
        match (self.callback)(path.as_ptr(), status, kind, &place) {
            0 => Continue(()),
            answer => Break(answer),
        }
    }

    /// Lets the walk go on if `flow` stopped for the action `action`.
    fn absorb(&self, flow: ControlFlow<c_int>, action: c_int) -> ControlFlow<c_int> {
        if self.flags & ACTIONS != 0 && flow == Break(action) {
            Continue(())
        } else {
            flow
        }
    }

    unsafe fn visit(&mut self, path: &CStr, level: c_int) -> ControlFlow<c_int> {
        let text = path.to_bytes();
        let base = text
            .iter()
            .rposition(|&byte| byte == b'/')
            .map_or(0, |slash| slash + 1);
        let place = [base as c_int, level];
        let mut status: libc::stat = core::mem::zeroed();
        let mut examine =
            |flags| libc::fstatat(self.at().as_raw_fd(), path.as_ptr(), &mut status, flags) == 0;
        let physical = self.flags & PHYSICAL != 0;
        let kind = if examine(if physical {
            libc::AT_SYMLINK_NOFOLLOW
        } else {
            0
        }) {
            match status.st_mode & libc::S_IFMT {
                libc::S_IFDIR => DIRECTORY,
                libc::S_IFLNK => LINK,
                _ => FILE,
            }
        } else if errno() != libc::ENOENT && errno() != libc::EACCES {
            return Break(-1);
        } else if !physical && examine(libc::AT_SYMLINK_NOFOLLOW) {
            self.dangling
        } else if level == 0 {
            return Break(-1);
        } else {
            NO_STATUS
        };
        if level == 0 {
            self.device = status.st_dev;
        } else if kind != NO_STATUS && self.flags & ONE_MOUNT != 0 && status.st_dev != self.device {
            return Continue(());
        }
        if kind != DIRECTORY {
            return self.report(path, &text[..base], &status, kind, place);
        }
        if !physical && !self.seen.insert((status.st_dev, status.st_ino)) {
            return Continue(());
        }
        // Only tried here: the callback may still change what the directory holds.
        match rustix::fs::openat(
            self.at(),
            path,
            OFlags::DIRECTORY | OFlags::CLOEXEC,
            Mode::empty(),
        ) {
            Err(Errno::ACCESS) => {
                return self.report(path, &text[..base], &status, UNREADABLE, place);
            }
            Err(error) => return Break(fail(error.raw_os_error(), -1)),
            Ok(_) => {}
        }
        if self.flags & DEPTH_FIRST == 0 {
            self.report(path, &text[..base], &status, DIRECTORY, place)?;
        }
        let children = self.visit_children(path, level + 1);
        self.absorb(children, SKIP_SIBLINGS)?;
        if self.flags & DEPTH_FIRST != 0 {
            self.report(path, text, &status, DIRECTORY_AFTER, place)?;
        }
        Continue(())
    }

    unsafe fn visit_children(&mut self, path: &CStr, level: c_int) -> ControlFlow<c_int> {
        let parent = path
            .to_bytes()
            .strip_suffix(b"/")
            .unwrap_or(path.to_bytes());
        for name in list(self.at(), path).unwrap_or_default() {
            if !matches!(name.to_bytes(), b"." | b"..") {
                // SAFETY: the parts come from C strings, so none holds a zero.
                let child = CString::from_vec_unchecked([parent, b"/", name.to_bytes()].concat());
                let flow = self.visit(&child, level);
                self.absorb(flow, SKIP_SUBTREE)?;
            }
        }
        Continue(())
    }
}

impl Drop for Walk {
    fn drop(&mut self) {
        if let Some(home) = &self.home {
            let _ = rustix::process::fchdir(home);
        }
    }
}

unsafe fn walk(root: *const c_char, callback: Callback, flags: c_int, dangling: c_int) -> c_int {
    if flags & !(2 * ACTIONS - 1) != 0 {
        return fail(libc::EINVAL, -1);
    }
    let home = (flags & CHANGE_DIRECTORY != 0)
        .then(|| rustix::fs::open(c".", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()));
    let home = match home.transpose() {
        Ok(home) => home,
        Err(error) => return fail(error.raw_os_error(), -1),
    };
    let mut root = bytes(root);
    while let [rest @ .., b'/'] = root
        && !rest.is_empty()
    {
        root = rest;
    }
    let mut walk = Walk {
        callback,
        flags,
        dangling,
        home,
        device: 0,
        seen: BTreeSet::new(),
    };
    // SAFETY: `root` is part of a C string, so it holds no zero.
    let flow = walk.visit(&CString::from_vec_unchecked(root.into()), 0);
    walk.absorb(walk.absorb(flow, SKIP_SUBTREE), SKIP_SIBLINGS)
        .break_value()
        .unwrap_or(0)
}

unsafe extern "C-unwind" fn nftw(
    root: *const c_char,
    callback: Callback,
    _descriptors: c_int,
    flags: c_int,
) -> c_int {
    walk(root, callback, flags, DANGLING)
}

/// Its callback ignores the fourth argument.
unsafe extern "C-unwind" fn ftw(
    root: *const c_char,
    callback: Callback,
    _descriptors: c_int,
) -> c_int {
    walk(root, callback, 0, NO_STATUS)
}

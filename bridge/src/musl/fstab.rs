//! BSD's interface to `/etc/fstab`.

use core::ffi::{CStr, c_char, c_int};
use core::ptr::null_mut;
use std::sync::Mutex;

use libc::{FILE, mntent};

use super::lock;
use crate::c_text::bytes;

exports! { setfsent endfsent getfsent getfsspec getfsfile }

/// `struct fstab`.
#[repr(C)]
struct FileSystem {
    device: *mut c_char,
    directory: *mut c_char,
    kind: *mut c_char,
    options: *mut c_char,
    access: *const c_char,
    dump_days: c_int,
    check_pass: c_int,
}

/// The open file, and the latest answer with its text.
struct Reader {
    stream: *mut FILE,
    answer: Option<FileSystem>,
    text: alloc::vec::Vec<c_char>,
}

// SAFETY: its pointers are to what it owns, or to constants.
unsafe impl Send for Reader {}

static READER: Mutex<Reader> = Mutex::new(Reader {
    stream: null_mut(),
    answer: None,
    text: alloc::vec::Vec::new(),
});

served_functions! {
    fn getmntent_r(stream: *mut FILE, entry: *mut mntent, text: *mut c_char, size: c_int) -> *mut mntent;
}

impl Reader {
    unsafe fn open(&mut self) -> bool {
        if self.stream.is_null() {
            self.stream = libc::fopen(c"/etc/fstab".as_ptr(), c"re".as_ptr());
            self.text.resize(8192, 0);
        }
        !self.stream.is_null()
    }

    unsafe fn next(&mut self, is_wanted: impl Fn(&mntent) -> bool) -> *mut FileSystem {
        // SAFETY: zero is valid for every field.
        let mut entry: mntent = core::mem::zeroed();
        while self.open() {
            let (text, size) = (self.text.as_mut_ptr(), self.text.len() as c_int);
            if getmntent_r(self.stream, &mut entry, text, size).is_null() {
                break;
            }
            if is_wanted(&entry) {
                let options = bytes(entry.mnt_opts).split(|&byte| byte == b',');
                let is_given = |name: &&CStr| options.clone().any(|it| it == name.to_bytes());
                let access = [c"rw", c"rq", c"ro", c"sw", c"xx"]
                    .into_iter()
                    .find(is_given);
                return self.answer.insert(FileSystem {
                    device: entry.mnt_fsname,
                    directory: entry.mnt_dir,
                    kind: entry.mnt_type,
                    options: entry.mnt_opts,
                    access: access.unwrap_or(c"??").as_ptr(),
                    dump_days: entry.mnt_freq,
                    check_pass: entry.mnt_passno,
                });
            }
        }
        null_mut()
    }
}

unsafe extern "C" fn setfsent() -> c_int {
    endfsent();
    lock(&READER).open().into()
}

unsafe extern "C" fn endfsent() {
    let stream = core::mem::take(&mut lock(&READER).stream);
    if !stream.is_null() {
        libc::fclose(stream);
    }
}

unsafe extern "C" fn getfsent() -> *mut FileSystem {
    lock(&READER).next(|_| true)
}

unsafe extern "C" fn getfsspec(device: *const c_char) -> *mut FileSystem {
    endfsent();
    lock(&READER).next(|it| bytes(it.mnt_fsname) == bytes(device))
}

unsafe extern "C" fn getfsfile(directory: *const c_char) -> *mut FileSystem {
    endfsent();
    lock(&READER).next(|it| bytes(it.mnt_dir) == bytes(directory))
}

//! GNU's additions for files, directories and devices, and errors that musl does not report.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_long, c_uint};
use core::ptr::null_mut;

use libc::{dev_t, dirent};
use rustix::fs::{Mode, OFlags, RawDir};

use crate::abort::fatal;
use crate::errno::{errno, fail, set_errno};

exports! {
    closefrom scandirat canonicalize_file_name getpt isfdtype pathconf fpathconf
    gnu_dev_major gnu_dev_minor gnu_dev_makedev closedir tmpnam_r getcwd
}

/// Safe between `fork` and `exec`: no heap.
unsafe extern "C" fn closefrom(lowest: c_int) {
    let lowest = lowest.max(0);
    if libc::syscall(libc::SYS_close_range, lowest, c_uint::MAX, 0) == 0 {
        return;
    }
    // Before Linux 5.9. Closing the lowest first leaves a descriptor free for the listing.
    libc::close(lowest);
    let Ok(listing) = rustix::fs::open(
        c"/proc/self/fd",
        OFlags::DIRECTORY | OFlags::CLOEXEC,
        Mode::empty(),
    ) else {
        fatal("*** closefrom failed to close a file descriptor ***: terminated\n")
    };
    let mut buffer = [core::mem::MaybeUninit::uninit(); 1024];
    let mut entries = RawDir::new(&listing, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        let fd = entry
            .file_name()
            .to_str()
            .ok()
            .and_then(|name| name.parse().ok());
        if let Some(fd) =
            fd.filter(|&fd| fd >= lowest && fd != std::os::fd::AsRawFd::as_raw_fd(&listing))
        {
            libc::close(fd);
        }
    }
}

unsafe extern "C" fn scandirat(
    at: c_int,
    path: *const c_char,
    result: &mut *mut *mut dirent,
    select: Option<unsafe extern "C" fn(*const dirent) -> c_int>,
    compare: Option<super::sort::Compare>,
) -> c_int {
    let error_before = errno();
    let fd = libc::openat(at, path, libc::O_DIRECTORY | libc::O_CLOEXEC);
    if fd < 0 {
        return -1;
    }
    let directory = libc::fdopendir(fd);
    if directory.is_null() {
        libc::close(fd);
        return -1;
    }
    let mut entries: Vec<*mut dirent> = Vec::new();
    let error = loop {
        set_errno(0);
        let entry = libc::readdir(directory);
        if entry.is_null() {
            break errno();
        }
        if select.is_none_or(|select| select(entry) != 0) {
            let size = usize::from((*entry).d_reclen);
            let copy = libc::malloc(size);
            if copy.is_null() {
                break libc::ENOMEM;
            }
            // SAFETY: `d_reclen` is the size of the entry, which may be less than that of a
            // `dirent`.
            entries.push(libc::memcpy(copy, entry.cast(), size).cast());
        }
    };
    libc::closedir(directory);
    let list = if error == 0 {
        libc::malloc(size_of_val(&*entries))
    } else {
        null_mut()
    };
    if list.is_null() {
        entries.iter().for_each(|entry| libc::free(entry.cast()));
        return fail(if error == 0 { libc::ENOMEM } else { error }, -1);
    }
    *result = list.cast();
    result.copy_from(entries.as_ptr(), entries.len());
    if let Some(compare) = compare {
        super::sort::qsort_r(
            list.cast(),
            entries.len(),
            size_of::<*mut dirent>(),
            compare,
            null_mut(),
        );
    }
    set_errno(error_before);
    entries.len() as c_int
}

/// With no buffer, gives one of the size that was asked for, which the caller may go on to fill.
pub(super) unsafe extern "C" fn getcwd(to: *mut c_char, size: usize) -> *mut c_char {
    if !to.is_null() || size == 0 {
        return libc::getcwd(to, size);
    }
    let block = libc::malloc(size);
    if block.is_null() || libc::getcwd(block.cast(), size).is_null() {
        libc::free(block);
        return null_mut();
    }
    block.cast()
}

/// Clean-up code passes the result of a failed `opendir`, on which musl crashes.
unsafe extern "C" fn closedir(directory: *mut libc::DIR) -> c_int {
    if directory.is_null() {
        fail(libc::EINVAL, -1)
    } else {
        libc::closedir(directory)
    }
}

unsafe extern "C" fn tmpnam_r(name: *mut c_char) -> *mut c_char {
    unsafe extern "C" {
        fn tmpnam(name: *mut c_char) -> *mut c_char;
    }
    if name.is_null() { name } else { tmpnam(name) }
}

unsafe extern "C" fn canonicalize_file_name(path: *const c_char) -> *mut c_char {
    libc::realpath(path, null_mut())
}

unsafe extern "C" fn getpt() -> c_int {
    libc::posix_openpt(libc::O_RDWR)
}

unsafe extern "C" fn isfdtype(fd: c_int, kind: libc::mode_t) -> c_int {
    let mut status: libc::stat = core::mem::zeroed();
    if libc::fstat(fd, &mut status) != 0 {
        -1
    } else {
        (status.st_mode & libc::S_IFMT == kind).into()
    }
}

/// musl answers without looking at the file, even if there is none.
unsafe extern "C" fn pathconf(path: *const c_char, name: c_int) -> c_long {
    let mut status: libc::statfs = core::mem::zeroed();
    if libc::statfs(path, &mut status) != 0 {
        -1
    } else {
        limit_of(&status, name)
    }
}

unsafe extern "C" fn fpathconf(fd: c_int, name: c_int) -> c_long {
    let mut status: libc::statfs = core::mem::zeroed();
    if libc::fstatfs(fd, &mut status) != 0 {
        -1
    } else {
        limit_of(&status, name)
    }
}

unsafe fn limit_of(file_system: &libc::statfs, name: c_int) -> c_long {
    match name {
        libc::_PC_NAME_MAX => file_system.f_namelen as c_long,
        _ => libc::fpathconf(-1, name),
    }
}

extern "C" fn gnu_dev_major(device: dev_t) -> c_uint {
    rustix::fs::major(device)
}

extern "C" fn gnu_dev_minor(device: dev_t) -> c_uint {
    rustix::fs::minor(device)
}

extern "C" fn gnu_dev_makedev(major: c_uint, minor: c_uint) -> dev_t {
    rustix::fs::makedev(major, minor)
}

//! GNU's additions for files, directories and devices.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_long, c_uint};
use core::ptr::null_mut;

use libc::{dev_t, dirent};
use rustix::fs::{Mode, OFlags, RawDir};

use crate::bridge::util::{errno, fail, fatal, set_errno};

exports! {
    closefrom scandirat preadv2 pwritev2 canonicalize_file_name getpt isfdtype pathconf fpathconf
    gnu_dev_major gnu_dev_minor gnu_dev_makedev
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
    compare: Option<super::strings::Compare>,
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
        super::strings::qsort_r(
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

// The kernel takes the offset in two words, of which a 64-bit CPU needs one.

unsafe extern "C" fn preadv2(
    fd: c_int,
    parts: usize,
    count: c_int,
    offset: i64,
    flags: c_int,
) -> c_long {
    libc::syscall(
        libc::SYS_preadv2,
        fd,
        parts,
        count as c_long,
        offset,
        0usize,
        flags,
    )
}

unsafe extern "C" fn pwritev2(
    fd: c_int,
    parts: usize,
    count: c_int,
    offset: i64,
    flags: c_int,
) -> c_long {
    libc::syscall(
        libc::SYS_pwritev2,
        fd,
        parts,
        count as c_long,
        offset,
        0usize,
        flags,
    )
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

//! `_FORTIFY_SOURCE` for input and for opening files.

use core::ffi::{c_char, c_int};

use super::stdio::{Stream, narrow, wide};
use super::unit::Unit;
use crate::abort::{fatal, fits, overflow};

exports! {
    __read_chk __pread_chk __recv_chk __recvfrom_chk __poll_chk __ppoll_chk __fread_chk
    __fread_unlocked_chk __fgets_chk __fgets_unlocked_chk __fgetws_chk __fgetws_unlocked_chk
    __getgroups_chk __realpath_chk __open_2 __openat_2 __mq_open_2
}

unsafe extern "C-unwind" fn __read_chk(fd: c_int, to: usize, count: usize, room: usize) -> isize {
    fits(count, room);
    point!(read(fd, to, count))
}

unsafe extern "C-unwind" fn __pread_chk(
    fd: c_int,
    to: usize,
    count: usize,
    offset: i64,
    room: usize,
) -> isize {
    fits(count, room);
    point!(pread(fd, to, count, offset))
}

unsafe extern "C-unwind" fn __recv_chk(
    fd: c_int,
    to: usize,
    count: usize,
    room: usize,
    flags: c_int,
) -> isize {
    fits(count, room);
    point!(recv(fd, to, count, flags))
}

unsafe extern "C-unwind" fn __recvfrom_chk(
    fd: c_int,
    to: usize,
    count: usize,
    room: usize,
    flags: c_int,
    sender: usize,
    sender_size: usize,
) -> isize {
    fits(count, room);
    point!(recvfrom(fd, to, count, flags, sender, sender_size))
}

unsafe extern "C-unwind" fn __poll_chk(
    fds: usize,
    count: usize,
    timeout: c_int,
    room: usize,
) -> c_int {
    fits(count, room / size_of::<libc::pollfd>());
    point!(poll(fds, count, timeout)) as c_int
}

unsafe extern "C-unwind" fn __ppoll_chk(
    fds: usize,
    count: usize,
    timeout: usize,
    mask: usize,
    room: usize,
) -> c_int {
    fits(count, room / size_of::<libc::pollfd>());
    point!(ppoll(fds, count, timeout, mask)) as c_int
}

/// `count` may exceed the room, as long as the line that arrives does not. `read` is `fgets` or
/// `fgetws`.
unsafe fn read_line<U: Unit>(
    to: *mut U,
    room: usize,
    count: c_int,
    read: impl Fn(*mut U, c_int) -> *mut U,
) -> *mut U {
    if count <= 0 || count as usize <= room {
        return read(to, count);
    }
    if room == 0 {
        overflow()
    }
    // A line may hold zeros, so only a mark can show whether it reached the last unit.
    // SAFETY: `room` is the size of the buffer, and is not zero.
    let last = to.add(room - 1);
    let kept = last.replace(1.into());
    let result = read(to, room as c_int);
    if *last != 0.into() {
        *last = kept;
    } else if (room < 2 || *last.sub(1) != 10.into())
        && !read([0.into(); 2].as_mut_ptr(), 2).is_null()
    {
        overflow()
    }
    result
}

macro_rules! checked_readers {
    ($($block:ident $line:ident $wide_line:ident = $fread:ident $fgets:ident $fgetws:ident;)*) => {$(
        unsafe extern "C-unwind" fn $block(to: *mut u8, room: usize, size: usize, count: usize, stream: &Stream) -> usize {
            fits(size.checked_mul(count).unwrap_or_else(|| overflow()), room);
            narrow::$fread(to, size, count, stream)
        }

        unsafe extern "C-unwind" fn $line(to: *mut u8, room: usize, count: c_int, stream: &Stream) -> *mut u8 {
            read_line(to, room, count, |to, count| narrow::$fgets(to.cast(), count, stream).cast())
        }

        unsafe extern "C-unwind" fn $wide_line(to: *mut u32, room: usize, count: c_int, stream: &Stream) -> *mut u32 {
            read_line(to, room, count, |to, count| wide::$fgetws(to, count, stream))
        }
    )*};
}

checked_readers! {
    __fread_chk __fgets_chk __fgetws_chk = fread fgets fgetws;
    __fread_unlocked_chk __fgets_unlocked_chk __fgetws_unlocked_chk =
        fread_unlocked fgets_unlocked fgetws_unlocked;
}

unsafe extern "C" fn __getgroups_chk(count: c_int, to: *mut libc::gid_t, room: usize) -> c_int {
    fits(count.max(0) as usize, room / size_of::<libc::gid_t>());
    libc::getgroups(count, to)
}

unsafe extern "C" fn __realpath_chk(
    path: *const c_char,
    to: *mut c_char,
    room: usize,
) -> *mut c_char {
    fits(libc::PATH_MAX as usize, room);
    libc::realpath(path, to)
}

/// The `_2` functions are calls with no mode, which flags that create a file need.
fn needs_no_mode(flags: c_int) {
    if flags & libc::O_CREAT != 0 || flags & libc::O_TMPFILE == libc::O_TMPFILE {
        fatal("*** invalid open call: O_CREAT or O_TMPFILE without mode ***: terminated\n")
    }
}

unsafe extern "C-unwind" fn __open_2(path: usize, flags: c_int) -> c_int {
    needs_no_mode(flags);
    point!(open(path, flags)) as c_int
}

unsafe extern "C-unwind" fn __openat_2(dir: c_int, path: usize, flags: c_int) -> c_int {
    needs_no_mode(flags);
    point!(openat(dir, path, flags)) as c_int
}

unsafe extern "C" fn __mq_open_2(name: *const c_char, flags: c_int) -> c_int {
    needs_no_mode(flags);
    libc::mq_open(name, flags)
}

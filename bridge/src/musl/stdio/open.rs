//! Opening and closing streams on files.

use core::ffi::{c_char, c_int, c_uint, c_void};
use core::ptr::null;

use libc::{EINVAL, EOF, O_APPEND, O_CREAT, O_RDONLY, O_RDWR, O_WRONLY};

use super::device::{__stdio_close, __stdio_seek, BUFFER_SIZE};
use super::stream::{
    APPENDS, CALLER_LOCKS, GROWS, NO_READS, NO_WRITES, Orientation, PUSHBACK, STANDARD, Stream,
};
use crate::c_text::bytes;
use crate::errno::{errno, fail, set_errno};

exports! { fopen fdopen freopen fclose pclose popen }

/// The second argument of `fopen`.
#[derive(Clone, Copy)]
pub(super) struct Mode {
    /// The flags for `open`.
    pub(super) flags: c_int,
    /// Set by `,ccs=UTF-8`.
    is_utf8: bool,
}

impl Mode {
    /// `None` also for an encoding other than UTF-8.
    pub(super) fn parse(text: &[u8]) -> Option<Mode> {
        let mut parts = text.split(|&byte| byte == b',');
        let (first, letters) = parts.next()?.split_first()?;
        let mut flags = match first {
            b'r' => O_RDONLY,
            b'w' => O_WRONLY | O_CREAT | libc::O_TRUNC,
            b'a' => O_WRONLY | O_CREAT | O_APPEND,
            _ => return None,
        };
        for letter in letters {
            flags = match letter {
                b'+' => flags & !O_WRONLY | O_RDWR,
                b'x' => flags | libc::O_EXCL,
                b'e' => flags | libc::O_CLOEXEC,
                _ => flags,
            };
        }
        let encoding = parts.find_map(|part| part.strip_prefix(b"ccs="));
        let is_utf8 = |name: &[u8]| matches!(&*name.to_ascii_lowercase(), b"utf-8" | b"utf8");
        encoding.is_none_or(is_utf8).then_some(Mode {
            flags,
            is_utf8: encoding.is_some(),
        })
    }

    fn access(self) -> c_int {
        self.flags & (O_WRONLY | O_RDWR)
    }

    pub(super) fn stream_flags(self) -> c_uint {
        let appends = if self.flags & O_APPEND == 0 {
            0
        } else {
            APPENDS
        };
        match self.access() {
            O_RDONLY => NO_WRITES,
            O_WRONLY => NO_READS | appends,
            _ => appends,
        }
    }

    /// Callers ask `ftell` for the size of a file that they have opened for appending.
    unsafe fn position(self, fd: c_int) {
        if self.flags & O_APPEND != 0 && self.access() == O_WRONLY {
            // A pipe has no end to go to, which is no error.
            let error = errno();
            libc::lseek(fd, 0, libc::SEEK_END);
            set_errno(error);
        }
    }

    unsafe fn apply(self, stream: &Stream) {
        unsafe extern "C" {
            static __c_dot_utf8_locale: c_void;
        }
        let kept = stream.flags.get() & (STANDARD | CALLER_LOCKS);
        stream.flags.set(kept | self.stream_flags());
        if self.is_utf8 {
            stream.locale.set(&raw const __c_dot_utf8_locale);
            stream.orient(Orientation::Wide);
        }
    }

    unsafe fn open(self, path: *const c_char) -> Option<c_int> {
        let fd = point!(open(path, self.flags, 0o666)) as c_int;
        (fd >= 0).then(|| self.position(fd)).map(|()| fd)
    }

    unsafe fn stream(self, fd: c_int) -> Option<&'static Stream> {
        let letters = if self.access() == O_RDONLY {
            c"r"
        } else {
            c"w"
        };
        let error = errno();
        let stream = libc::fdopen(fd, letters.as_ptr())
            .cast::<Stream>()
            .as_ref()?;
        self.apply(stream);
        fail(error, Some(stream))
    }
}

unsafe fn mode_of(text: *const c_char) -> Option<Mode> {
    Mode::parse(bytes(text)).or_else(|| fail(EINVAL, None))
}

unsafe extern "C-unwind" fn fopen(
    path: *const c_char,
    mode: *const c_char,
) -> Option<&'static Stream> {
    let mode = mode_of(mode)?;
    let fd = mode.open(path)?;
    let stream = mode.stream(fd);
    if stream.is_none() {
        libc::close(fd);
    }
    stream
}

/// musl makes a stream of any number, so `fdopen(open(..))` would hide a failure to open.
unsafe extern "C" fn fdopen(fd: c_int, mode: *const c_char) -> Option<&'static Stream> {
    let (mode, flags) = (mode_of(mode)?, libc::fcntl(fd, libc::F_GETFL));
    if flags < 0 {
        return None;
    }
    if ![O_RDWR, mode.access()].contains(&(flags & (O_WRONLY | O_RDWR))) {
        return fail(EINVAL, None);
    }
    if mode.flags & !flags & O_APPEND != 0 {
        libc::fcntl(fd, libc::F_SETFL, flags | O_APPEND);
        mode.position(fd);
    }
    mode.stream(fd)
}

/// Leaves a stream on which everything fails. Its descriptor's number may soon be another file's.
fn mark_closed(stream: &Stream) {
    stream.stop_reading();
    stream.stop_writing();
    stream.mark(NO_READS | NO_WRITES, true);
    stream.fd.set(-1);
}

/// Unlike musl's, opens the file afresh when there is no path, forgets the orientation and the
/// buffering, and does not free the stream when it fails.
unsafe extern "C-unwind" fn freopen(
    path: *const c_char,
    mode: *const c_char,
    stream: &Stream,
) -> Option<&Stream> {
    let reopen = || {
        let (mode, old) = (mode_of(mode)?, stream.fd.get());
        let same = alloc::format!("/proc/self/fd/{old}\0");
        let new = mode.open(if path.is_null() {
            same.as_ptr().cast()
        } else {
            path
        })?;
        if old < 0 || old == new {
            stream.fd.set(new);
        } else {
            let moved = libc::dup3(new, old, mode.flags & libc::O_CLOEXEC);
            libc::close(new);
            (moved >= 0).then_some(())?;
        }
        stream.orientation.set(0);
        stream.locale.set(null());
        stream.seek.set(Some(__stdio_seek));
        stream.close.set(Some(__stdio_close));
        mode.apply(stream);
        let error = errno();
        let is_terminal = libc::isatty(stream.fd.get()) != 0;
        stream
            .line_end
            .set(if is_terminal { b'\n'.into() } else { EOF });
        stream.allocate_buffer(BUFFER_SIZE, PUSHBACK);
        super::device::adopt(stream);
        fail(error, Some(stream))
    };
    if stream.has(GROWS) {
        super::memory::show(stream);
        return None;
    }
    stream.locked(|| {
        stream.send_all();
        stream.give_back_unread();
        stream.stop_reading();
        reopen().or_else(|| {
            let error = errno();
            libc::close(stream.fd.get());
            mark_closed(stream);
            fail(error, None)
        })
    })
}

/// Also waits for the child of `popen`, as glibc's does.
pub(crate) unsafe extern "C-unwind" fn fclose(file: *mut libc::FILE) -> c_int {
    let stream = Stream::of(file);
    let is_flushed = stream.locked(|| {
        // glibc leaves the position of a descriptor, which a child may share, where it is.
        stream.stop_reading();
        stream.send_all()
    });
    let (error, child, is_standard) = (errno(), stream.child.get(), stream.has(STANDARD));
    let mut status = libc::fclose(file);
    if is_standard {
        mark_closed(stream);
    }
    while child != 0 && libc::syscall(libc::SYS_wait4, child, &raw mut status, 0, 0usize) < 0 {
        if errno() != libc::EINTR {
            return -1;
        }
    }
    if is_flushed || status != 0 {
        status
    } else {
        fail(error, EOF)
    }
}

use fclose as pclose;

/// musl looks only at the mode's first letter.
unsafe extern "C" fn popen(command: *const c_char, mode: *const c_char) -> Option<&'static Stream> {
    let has = |letter| bytes(mode).contains(&letter);
    if has(b'r') == has(b'w') || !bytes(mode).iter().all(|letter| b"rwe".contains(letter)) {
        return fail(EINVAL, None);
    }
    let direction = if has(b'r') { b'r' } else { b'w' };
    let mode = [direction, if has(b'e') { b'e' } else { 0 }, 0];
    let stream = libc::popen(command, mode.as_ptr().cast())
        .cast::<Stream>()
        .as_ref();
    stream.inspect(|stream| _ = stream.orient(Orientation::Narrow))
}

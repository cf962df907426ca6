//! A stream's buffer and position.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use libc::{_IOFBF, _IOLBF, _IONBF, EOF};

use super::device::{BUFFER_SIZE, adopt};
use super::stream::{
    __ofl_lock, __ofl_unlock, AT_END, BUFFER_CHOSEN, CALLER_LOCKS, FAILED, PUSHBACK, Stream,
};
use crate::errno::fail;
use crate::musl::cancel::finally;
use crate::musl::thread::Thread;

exports! {
    fflush fflush_unlocked _flushlbf setvbuf setbuf setbuffer setlinebuf fseek fseeko fsetpos
    rewind __fsetlocking __fbufsize funlockfile
}

/// Calls `visit` with each open stream.
pub(super) unsafe fn for_each_stream(mut visit: impl FnMut(&Stream)) {
    let mut next = __ofl_lock().get();
    let walk = || {
        while let Some(stream) = next.as_ref() {
            next = stream.next.get();
            visit(stream);
        }
    };
    finally(|| __ofl_unlock(), walk);
    [Stream::errors(), Stream::output(), Stream::input()]
        .into_iter()
        .for_each(visit);
}

/// In the child of a `fork`, whose other threads are gone and whose own has another id.
pub(crate) unsafe fn release_locks() {
    for_each_stream(|stream| {
        if stream.lock.load(Relaxed) > 0 {
            stream.lock.store(0, Relaxed);
            stream.lock_count.set(0);
        }
    });
    Thread::current().locked_streams.set(0);
}

/// A `fork` may have released the lock already.
unsafe extern "C" fn funlockfile(stream: &Stream) {
    if stream.lock_count.get() > 0 {
        crate::musl::c::funlockfile(stream.as_c());
    }
}

/// Flushes the chosen streams that have output, without waiting for one that a thread is reading.
unsafe fn flush_all(is_chosen: fn(&Stream) -> bool) -> c_int {
    let mut status = 0;
    for_each_stream(|stream| {
        let has_output = stream.write_next.get() != stream.write_start.get();
        if has_output && is_chosen(stream) && !stream.locked(|| stream.send_all()) {
            status = EOF;
        }
    });
    status
}

unsafe extern "C-unwind" fn fflush(stream: Option<&Stream>) -> c_int {
    match stream {
        Some(stream) => stream.locked(|| fflush_unlocked(Some(stream))),
        None => fflush_unlocked(None),
    }
}

unsafe extern "C-unwind" fn fflush_unlocked(stream: Option<&Stream>) -> c_int {
    let Some(stream) = stream else {
        return flush_all(|_| true);
    };
    super::memory::show(stream);
    stream.give_back_unread();
    if stream.send_all() { 0 } else { EOF }
}

unsafe extern "C-unwind" fn _flushlbf() {
    flush_all(|stream| stream.line_end.get() != EOF);
}

/// Works at any time, and without a buffer from the caller, as glibc's does.
unsafe extern "C-unwind" fn setvbuf(
    stream: &Stream,
    buffer: *mut u8,
    mode: c_int,
    size: usize,
) -> c_int {
    stream.locked(|| {
        if ![_IOFBF, _IOLBF, _IONBF].contains(&mode) || !stream.send_all() {
            return EOF;
        }
        adopt(stream);
        if mode == _IONBF {
            stream.give_back_unread();
            stream.buffer_size.set(0);
        } else if buffer.is_null() {
            if stream.is_unbuffered() && !stream.allocate_buffer(BUFFER_SIZE, PUSHBACK) {
                return EOF;
            }
        } else if !stream.give_back_unread() {
            return EOF;
        // The caller's buffer has no room for `ungetc` before it, so only its size is used.
        } else if !stream.allocate_buffer(size, PUSHBACK) {
            return EOF;
        }
        let line_end = if mode == _IOLBF { b'\n'.into() } else { EOF };
        stream.line_end.set(line_end);
        stream.mark(BUFFER_CHOSEN, true);
        0
    })
}

unsafe extern "C-unwind" fn setbuffer(stream: &Stream, buffer: *mut u8, size: usize) {
    let mode = if buffer.is_null() { _IONBF } else { _IOFBF };
    setvbuf(stream, buffer, mode, size);
}

unsafe extern "C-unwind" fn setbuf(stream: &Stream, buffer: *mut u8) {
    const BUFSIZ: usize = 8192;
    setbuffer(stream, buffer, BUFSIZ);
}

unsafe extern "C-unwind" fn setlinebuf(stream: &Stream) {
    setvbuf(stream, core::ptr::null_mut(), _IOLBF, 0);
}

extern "C" fn __fbufsize(stream: &Stream) -> usize {
    stream.buffer_size.get().max(1)
}

extern "C" fn __fsetlocking(stream: &Stream, wanted: c_int) -> c_int {
    const QUERY: c_int = 0;
    const INTERNAL: c_int = 1;
    const BY_CALLER: c_int = 2;
    let was_by_caller = stream.has(CALLER_LOCKS);
    if wanted != QUERY {
        stream.mark(CALLER_LOCKS, wanted == BY_CALLER);
    }
    if was_by_caller { BY_CALLER } else { INTERNAL }
}

pub(super) unsafe extern "C-unwind" fn fseek(stream: &Stream, offset: i64, whence: c_int) -> c_int {
    stream.locked(|| {
        let offset = match whence {
            libc::SEEK_SET | libc::SEEK_END => offset,
            libc::SEEK_CUR => offset.saturating_sub(stream.unread().len() as i64),
            _ => return fail(libc::EINVAL, -1),
        };
        let moves = |seek: super::stream::Seek| seek(stream, offset, whence) >= 0;
        if !stream.send_all() || !stream.seek.get().is_some_and(moves) {
            return -1;
        }
        stream.stop_reading();
        stream.mark(AT_END, false);
        0
    })
}

use fseek as fseeko;

unsafe extern "C-unwind" fn fsetpos(stream: &Stream, position: &i64) -> c_int {
    fseek(stream, *position, libc::SEEK_SET)
}

unsafe extern "C-unwind" fn rewind(stream: &Stream) {
    stream.locked(|| {
        fseek(stream, 0, libc::SEEK_SET);
        stream.mark(AT_END | FAILED, false);
    });
}

//! musl's `FILE`: its lock, its buffer, and its turns between reading and writing.
//!
//! Every method but the locking ones expects the caller to have the stream to itself.

use core::cell::Cell;
use core::ffi::{c_int, c_long, c_uint, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};

use libc::EOF;

use crate::errno::{errno, fail, set_errno};
use crate::musl::c;
use crate::musl::cancel::finally;

pub(super) type Read = unsafe extern "C-unwind" fn(&Stream, *mut u8, usize) -> usize;
/// Writes what is in the buffer, then the given bytes, and counts the latter.
pub(super) type Write = unsafe extern "C-unwind" fn(&Stream, *const u8, usize) -> usize;
pub(super) type Seek = unsafe extern "C-unwind" fn(&Stream, i64, c_int) -> i64;
pub(super) type Close = unsafe extern "C-unwind" fn(&Stream) -> c_int;

/// glibc's headers inline `getc_unlocked`, `putc_unlocked`, `feof_unlocked` and `ferror_unlocked`.
/// The fields that those use are at the same places here.
#[repr(C)]
pub(crate) struct Stream {
    pub(super) flags: Cell<c_uint>,
    pub(super) read_next: Cell<*mut u8>,
    pub(super) read_end: Cell<*mut u8>,
    pub(super) close: Cell<Option<Close>>,
    pub(super) write_end: Cell<*mut u8>,
    pub(super) write_next: Cell<*mut u8>,
    /// The end of the room for glibc's `putc`, which so always calls `__overflow`.
    _zero: usize,
    pub(super) write_start: Cell<*mut u8>,
    pub(super) read: Cell<Option<Read>>,
    pub(super) write: Cell<Option<Write>>,
    pub(super) seek: Cell<Option<Seek>>,
    pub(super) buffer: Cell<*mut u8>,
    pub(super) buffer_size: Cell<usize>,
    pub(super) previous: Cell<*const Stream>,
    pub(super) next: Cell<*const Stream>,
    pub(super) fd: Cell<c_int>,
    pub(super) child: Cell<libc::pid_t>,
    /// How often `flockfile` has been called.
    pub(super) lock_count: Cell<c_long>,
    pub(super) orientation: Cell<c_int>,
    /// The owner's thread id; negative until the process has a second thread.
    pub(super) lock: AtomicI32,
    /// The byte that flushes the buffer, or `EOF`.
    pub(super) line_end: Cell<c_int>,
    pub(super) cookie: Cell<*mut c_void>,
    _offset: Cell<i64>,
    /// A block that `fclose` frees. musl has it for `fgetln`, which glibc lacks.
    heap: Cell<*mut u8>,
    _private: Cell<[usize; 6]>,
    /// Decides the encoding of wide characters.
    pub(super) locale: Cell<*const c_void>,
}

const _: () = assert!(size_of::<Stream>() == 232);

// musl's flags.
pub(super) const STANDARD: c_uint = 1;
pub(super) const NO_READS: c_uint = 4;
pub(super) const NO_WRITES: c_uint = 8;
pub(super) const AT_END: c_uint = 0x10;
pub(super) const FAILED: c_uint = 0x20;
pub(super) const BUFFER_CHOSEN: c_uint = 0x40;
pub(super) const APPENDS: c_uint = 0x80;
// The bridge's own.
pub(super) const CALLER_LOCKS: c_uint = 1 << 16;
pub(super) const ADOPTED: c_uint = 1 << 17;
/// It is from `open_memstream`, or from its wide twin, which stores characters as they are.
pub(super) const GROWS: c_uint = 1 << 18;

/// The room that musl keeps before every buffer, for `ungetc`.
pub(super) const PUSHBACK: usize = 8;

/// Whether a stream carries bytes or wide characters. Its first use decides.
#[derive(Clone, Copy)]
pub(crate) enum Orientation {
    Narrow = -1,
    Wide = 1,
}

#[allow(improper_ctypes)]
unsafe extern "C" {
    fn __lockfile(stream: &Stream) -> c_int;
    fn __unlockfile(stream: &Stream);
    pub(super) fn fwide(stream: &Stream, orientation: c_int) -> c_int;
    pub(super) fn __ofl_lock() -> &'static Cell<*const Stream>;
    pub(super) fn __ofl_unlock();
}

impl Stream {
    pub(crate) unsafe fn of<'a>(file: *mut libc::FILE) -> &'a Stream {
        &*file.cast()
    }

    pub(crate) fn as_c(&self) -> *mut libc::FILE {
        core::ptr::from_ref(self).cast_mut().cast()
    }

    pub(crate) fn input() -> &'static Stream {
        // SAFETY: the standard streams are never freed.
        unsafe { Stream::of(c::stdin) }
    }

    pub(crate) fn output() -> &'static Stream {
        // SAFETY: the standard streams are never freed.
        unsafe { Stream::of(c::stdout) }
    }

    pub(crate) fn errors() -> &'static Stream {
        // SAFETY: the standard streams are never freed.
        unsafe { Stream::of(c::stderr) }
    }

    pub(super) fn has(&self, flag: c_uint) -> bool {
        self.flags.get() & flag != 0
    }

    pub(super) fn mark(&self, flag: c_uint, on: bool) {
        let others = self.flags.get() & !flag;
        self.flags.set(if on { others | flag } else { others });
    }

    /// Marks the stream as failed, sets `errno` and returns `result`.
    pub(super) fn fail<T>(&self, code: c_int, result: T) -> T {
        self.mark(FAILED, true);
        fail(code, result)
    }

    /// Runs `work` with the lock, which a thread that is cancelled there gives up.
    pub(crate) unsafe fn locked<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.lock.load(Relaxed) < 0 || self.has(CALLER_LOCKS) || __lockfile(self) == 0 {
            return work();
        }
        finally(|| __unlockfile(self), work)
    }

    /// Gives a new stream the orientation, and says whether the stream has it.
    pub(crate) unsafe fn orient(&self, wanted: Orientation) -> bool {
        if self.orientation.get() == 0 {
            fwide(self, wanted as c_int);
        }
        self.orientation.get().signum() == wanted as c_int
    }

    pub(crate) fn is_unbuffered(&self) -> bool {
        self.buffer_size.get() == 0
    }

    /// The bytes that have been fetched and not yet read. They last until the next operation.
    pub(in crate::musl) unsafe fn unread(&self) -> &[u8] {
        span(self.read_next.get(), self.read_end.get())
    }

    /// The bytes that have been written and not yet sent. They last until the next operation.
    pub(super) unsafe fn unsent(&self) -> &[u8] {
        span(self.write_start.get(), self.write_next.get())
    }

    pub(super) fn room(&self) -> usize {
        self.write_end.get().addr() - self.write_next.get().addr()
    }

    pub(in crate::musl) unsafe fn consume(&self, count: usize) {
        self.read_next.set(self.read_next.get().add(count));
    }

    pub(super) fn stop_reading(&self) {
        self.read_next.set(null_mut());
        self.read_end.set(null_mut());
    }

    pub(super) fn stop_writing(&self) {
        self.write_start.set(null_mut());
        self.write_next.set(null_mut());
        self.write_end.set(null_mut());
    }

    /// Makes the whole buffer free for output.
    pub(super) unsafe fn empty_for_writing(&self) {
        self.write_start.set(self.buffer.get());
        self.write_next.set(self.buffer.get());
        self.write_end
            .set(self.buffer.get().add(self.buffer_size.get()));
    }

    /// Moves to a buffer from the heap, with room for `pushback` bytes before it. What is unread
    /// goes along, and nothing may be unsent.
    pub(super) unsafe fn allocate_buffer(&self, size: usize, pushback: usize) -> bool {
        let unread = self.unread();
        let before = pushback + unread.len();
        let block = libc::malloc(before + size).cast::<u8>();
        if block.is_null() {
            return false;
        }
        self.stop_writing();
        if !self.read_end.get().is_null() {
            block.add(pushback).copy_from(unread.as_ptr(), unread.len());
            self.read_next.set(block.add(pushback));
            self.read_end.set(block.add(before));
        }
        self.buffer.set(block.add(before));
        self.buffer_size.set(size);
        libc::free(self.heap.replace(block).cast());
        true
    }

    /// Sends what is unsent and then `bytes`, and counts the latter.
    unsafe fn send(&self, bytes: &[u8]) -> usize {
        super::device::adopt(self);
        let write = self.write.get();
        write.map_or(0, |write| write(self, bytes.as_ptr(), bytes.len()))
    }

    /// Sends what is unsent, and says whether that worked.
    pub(super) unsafe fn send_all(&self) -> bool {
        if !self.unsent().is_empty() {
            self.send(&[]);
            if self.write_next.get().is_null() {
                return false;
            }
        }
        self.stop_writing();
        true
    }

    /// Moves the file's position back over what is unread, which a pipe cannot do.
    pub(super) unsafe fn give_back_unread(&self) -> bool {
        let (count, error) = (self.unread().len() as i64, errno());
        let back = |seek: Seek| seek(self, -count, libc::SEEK_CUR) >= 0;
        let is_done = count == 0 || self.seek.get().is_some_and(back);
        if is_done {
            self.stop_reading();
        }
        set_errno(error);
        is_done
    }

    /// Fails the stream if it is not.
    pub(crate) fn is_writable(&self) -> bool {
        !self.has(NO_WRITES) || self.fail(libc::EBADF, false)
    }

    /// Fails the stream if it is not.
    pub(crate) fn is_readable(&self) -> bool {
        !self.has(NO_READS) || self.fail(libc::EBADF, false)
    }

    unsafe fn start_writing(&self) -> bool {
        if !self.write_end.get().is_null() {
            return true;
        }
        if !self.is_writable() {
            return false;
        }
        self.give_back_unread();
        self.stop_reading();
        super::device::adopt(self);
        self.empty_for_writing();
        true
    }

    unsafe fn start_reading(&self) -> bool {
        self.send_all();
        if !self.is_readable() {
            return false;
        }
        super::device::adopt(self);
        let end = self.buffer.get().add(self.buffer_size.get());
        self.read_next.set(end);
        self.read_end.set(end);
        true
    }

    /// Writes bytes whatever the orientation, and counts those that were taken.
    pub(crate) unsafe fn put(&self, bytes: &[u8]) -> usize {
        if bytes.is_empty() || !self.start_writing() {
            return 0;
        }
        let lines = match self.line_end.get() {
            EOF => None,
            _ => bytes.iter().rposition(|&byte| byte == b'\n'),
        };
        let (now, later) = match lines {
            _ if bytes.len() > self.room() => return self.send(bytes),
            Some(last) => bytes.split_at(last + 1),
            None => bytes.split_at(0),
        };
        if !now.is_empty() {
            let sent = self.send(now);
            if sent < now.len() {
                return sent;
            }
        }
        self.append(later);
        bytes.len()
    }

    /// Adds bytes for which there is room to the buffer.
    pub(super) unsafe fn append(&self, bytes: &[u8]) {
        let next = self.write_next.get();
        next.copy_from(bytes.as_ptr(), bytes.len());
        self.write_next.set(next.add(bytes.len()));
    }

    pub(super) unsafe fn put_byte(&self, byte: u8) -> c_int {
        if self.room() != 0 && c_int::from(byte) != self.line_end.get() {
            let next = self.write_next.get();
            *next = byte;
            self.write_next.set(next.add(1));
        } else if self.put(&[byte]) == 0 {
            return EOF;
        }
        byte.into()
    }

    /// With nothing unread, fetches up to `len` bytes. Zero is the end or a failure.
    pub(super) unsafe fn fetch(&self, to: *mut u8, len: usize) -> usize {
        if !self.start_reading() || self.has(AT_END) {
            return 0;
        }
        self.read.get().map_or(0, |read| read(self, to, len))
    }

    /// What is unread, after fetching more if there was nothing.
    pub(super) unsafe fn available(&self) -> &[u8] {
        let mut byte = 0;
        if self.unread().is_empty() && self.fetch(&mut byte, 1) == 1 {
            self.unget(byte);
        }
        self.unread()
    }

    pub(crate) unsafe fn get(&self) -> Option<u8> {
        let byte = *self.available().first()?;
        self.consume(1);
        Some(byte)
    }

    /// Pushes a byte back. Like glibc, and unlike musl, takes any number of them.
    pub(crate) unsafe fn unget(&self, byte: u8) -> bool {
        if self.read_next.get().is_null() && !self.start_reading() {
            return false;
        }
        let (heap, buffer) = (self.heap.get(), self.buffer.get());
        let is_on_heap =
            || buffer.addr().wrapping_sub(heap.addr()) <= libc::malloc_usable_size(heap.cast());
        let next = self.read_next.get();
        if next <= buffer.sub(PUSHBACK) && (next == heap || !is_on_heap()) {
            let more = self.unread().len().max(PUSHBACK);
            if !self.allocate_buffer(self.buffer_size.get(), more) {
                return false;
            }
        }
        self.read_next.set(self.read_next.get().sub(1));
        *self.read_next.get() = byte;
        self.mark(AT_END, false);
        true
    }
}

unsafe fn span<'a>(start: *const u8, end: *const u8) -> &'a [u8] {
    match start.is_null() {
        true => &[],
        false => core::slice::from_raw_parts(start, end.addr() - start.addr()),
    }
}

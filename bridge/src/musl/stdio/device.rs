//! What lies behind a stream's buffer, and the one that most streams have: a file descriptor.

use core::ffi::c_int;

use libc::EOF;

use super::stream::{ADOPTED, AT_END, BUFFER_CHOSEN, FAILED, PUSHBACK, Stream};
use crate::errno::{errno, set_errno};

/// The size of glibc's buffer for a file.
pub(super) const BUFFER_SIZE: usize = 4096;

#[allow(improper_ctypes)]
unsafe extern "C-unwind" {
    fn __stdout_write(stream: &Stream, bytes: *const u8, len: usize) -> usize;
    pub(super) fn __stdio_seek(stream: &Stream, offset: i64, whence: c_int) -> i64;
    pub(super) fn __stdio_close(stream: &Stream) -> c_int;
}

/// Serves a stream's request for up to `len` bytes with one call of `source`, which is like `read`.
pub(super) unsafe fn fill(
    stream: &Stream,
    to: *mut u8,
    len: usize,
    source: impl FnOnce(*mut u8, usize) -> isize,
) -> usize {
    // Whoever waits for a terminal should see the prompt.
    if stream.is_unbuffered() || stream.line_end.get() != EOF {
        let output = Stream::output();
        output.locked(|| output.line_end.get() != EOF && output.send_all());
    }
    let (buffer, size) = (stream.buffer.get(), stream.buffer_size.get());
    let is_direct = len >= size;
    let count = match is_direct {
        true => source(to, len),
        false => source(buffer, size),
    };
    let Ok(count @ 1..) = usize::try_from(count) else {
        stream.mark(if count == 0 { AT_END } else { FAILED }, true);
        return 0;
    };
    let given = count.min(len);
    if !is_direct {
        to.copy_from(buffer, given);
        stream.read_next.set(buffer.add(given));
        stream.read_end.set(buffer.add(count));
    }
    given
}

/// Gives `sink` what is unsent and then `bytes`, at once if they fit in the buffer, and counts the
/// latter. `sink` says how many it took; none is a failure.
pub(super) unsafe fn drain(
    stream: &Stream,
    bytes: *const u8,
    len: usize,
    mut sink: impl FnMut(&[u8]) -> usize,
) -> usize {
    let mut rest = match len {
        0 => &[],
        _ => core::slice::from_raw_parts(bytes, len),
    };
    if len != 0 && len <= stream.room() {
        stream.append(core::mem::take(&mut rest));
    }
    let failed = |sent| {
        stream.stop_writing();
        stream.mark(FAILED, true);
        sent
    };
    // The stream records each step, so a thread that is cancelled here leaves nothing twice.
    while !stream.unsent().is_empty() {
        match sink(stream.unsent()) {
            0 => return failed(0),
            count => stream.write_start.update(|start| start.add(count)),
        }
    }
    stream.empty_for_writing();
    while !rest.is_empty() {
        match sink(rest) {
            0 => return failed(len - rest.len()),
            count => rest = &rest[count..],
        }
    }
    len
}

unsafe extern "C-unwind" fn read(stream: &Stream, to: *mut u8, len: usize) -> usize {
    fill(stream, to, len, |to, len| {
        point!(read(stream.fd.get(), to, len))
    })
}

unsafe extern "C-unwind" fn write(stream: &Stream, bytes: *const u8, len: usize) -> usize {
    drain(stream, bytes, len, |bytes| {
        point!(write(stream.fd.get(), bytes.as_ptr(), bytes.len())).max(0) as usize
    })
}

/// Gives a stream on a descriptor, which the host may have opened, glibc's buffering and system
/// calls that can be cancelled.
pub(super) unsafe fn adopt(stream: &Stream) {
    if stream.has(ADOPTED) {
        return;
    }
    stream.mark(ADOPTED, true);
    if stream.seek.get().map(|seek| seek as usize) != Some(__stdio_seek as *const () as usize) {
        return;
    }
    let error = errno();
    stream.read.set(Some(read));
    let before = stream.write.replace(Some(write)).map(|it| it as usize);
    if !stream.has(BUFFER_CHOSEN) && !stream.is_unbuffered() {
        // musl has not yet asked about standard output, and never asks about an input.
        let is_undecided = before == Some(__stdout_write as *const () as usize);
        if is_undecided || stream.has(super::stream::NO_WRITES) {
            let is_terminal = libc::isatty(stream.fd.get()) != 0;
            stream
                .line_end
                .set(if is_terminal { b'\n'.into() } else { EOF });
        }
        if stream.write_end.get().is_null() {
            stream.allocate_buffer(BUFFER_SIZE, PUSHBACK);
        }
    }
    set_errno(error);
}

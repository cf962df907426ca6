//! Streams on something other than a descriptor, and `fopencookie`, which lets the caller say what.

use core::ffi::{c_char, c_int, c_uint, c_void};

use super::device::{drain, fill};
use super::open::Mode;
use super::stream::{ADOPTED, PUSHBACK, Stream};
use crate::c_text::bytes;
use crate::errno::fail;

exports! { fopencookie }

/// The functions are like `read`, `write`, `lseek` and `close`. A short write is a failure.
pub(super) trait Device: Sized {
    unsafe fn read(&mut self, to: *mut u8, len: usize) -> isize;
    unsafe fn write(&mut self, bytes: &[u8]) -> isize;
    unsafe fn seek(&mut self, offset: i64, whence: c_int) -> i64;
    unsafe fn close(&mut self) -> c_int;

    /// Makes a stream on the device. Without the memory for one, closes nothing and returns `None`.
    unsafe fn open(self, flags: c_uint, buffer_size: usize) -> Option<&'static Stream> {
        #[allow(improper_ctypes)]
        unsafe extern "C" {
            fn __ofl_add(stream: &Stream);
        }
        // One block, which `fclose` frees: the stream, the device, the buffer.
        let head = size_of::<Stream>() + size_of::<Self>() + PUSHBACK;
        let block = libc::calloc(1, head + buffer_size);
        // SAFETY: zero is valid for every field, and no device is aligned more than a stream.
        let stream = block.cast::<Stream>().as_ref()?;
        stream.cookie.set(block.byte_add(size_of::<Stream>()));
        stream.cookie.get().cast::<Self>().write(self);
        stream.buffer.set(block.byte_add(head).cast());
        stream.buffer_size.set(buffer_size);
        stream.flags.set(flags | ADOPTED);
        stream.fd.set(-1);
        stream.line_end.set(libc::EOF);
        stream.read.set(Some(read::<Self>));
        stream.write.set(Some(write::<Self>));
        stream.seek.set(Some(seek::<Self>));
        stream.close.set(Some(close::<Self>));
        __ofl_add(stream);
        Some(stream)
    }
}

/// The size of glibc's buffer for such a stream.
pub(super) const BUFFER_SIZE: usize = 8192;

pub(super) unsafe fn device<'a, D>(stream: &Stream) -> &'a mut D {
    // SAFETY: `Device::open` put it there along with the functions that call this.
    &mut *stream.cookie.get().cast()
}

unsafe extern "C-unwind" fn read<D: Device>(stream: &Stream, to: *mut u8, len: usize) -> usize {
    fill(stream, to, len, |to, len| device::<D>(stream).read(to, len))
}

unsafe extern "C-unwind" fn write<D: Device>(
    stream: &Stream,
    bytes: *const u8,
    len: usize,
) -> usize {
    let mut has_failed = false;
    drain(stream, bytes, len, |bytes| {
        if has_failed {
            return 0;
        }
        let count = device::<D>(stream).write(bytes).max(0) as usize;
        has_failed = count < bytes.len();
        count.min(bytes.len())
    })
}

unsafe extern "C-unwind" fn seek<D: Device>(stream: &Stream, offset: i64, whence: c_int) -> i64 {
    device::<D>(stream).seek(offset, whence)
}

unsafe extern "C-unwind" fn close<D: Device>(stream: &Stream) -> c_int {
    device::<D>(stream).close()
}

/// `cookie_io_functions_t`.
#[repr(C)]
struct Functions {
    read: Option<unsafe extern "C-unwind" fn(*mut c_void, *mut u8, usize) -> isize>,
    write: Option<unsafe extern "C-unwind" fn(*mut c_void, *const u8, usize) -> isize>,
    seek: Option<unsafe extern "C-unwind" fn(*mut c_void, &mut i64, c_int) -> c_int>,
    close: Option<unsafe extern "C-unwind" fn(*mut c_void) -> c_int>,
}

struct Cookie(*mut c_void, Functions);

impl Device for Cookie {
    unsafe fn read(&mut self, to: *mut u8, len: usize) -> isize {
        self.1.read.map_or(-1, |read| read(self.0, to, len))
    }

    unsafe fn write(&mut self, bytes: &[u8]) -> isize {
        let write = self.1.write;
        write.map_or(0, |write| write(self.0, bytes.as_ptr(), bytes.len()))
    }

    unsafe fn seek(&mut self, mut offset: i64, whence: c_int) -> i64 {
        match self.1.seek.map(|seek| seek(self.0, &mut offset, whence)) {
            None | Some(-1) => -1,
            Some(_) => offset,
        }
    }

    unsafe fn close(&mut self) -> c_int {
        self.1.close.map_or(0, |close| close(self.0))
    }
}

unsafe extern "C" fn fopencookie(
    cookie: *mut c_void,
    mode: *const c_char,
    functions: Functions,
) -> Option<&'static Stream> {
    let mode = Mode::parse(bytes(mode)).or_else(|| fail(libc::EINVAL, None))?;
    Cookie(cookie, functions).open(mode.stream_flags(), BUFFER_SIZE)
}

//! Streams on memory: `fmemopen` has a fixed amount, and `open_memstream` grows.

use core::ffi::{c_char, c_int};

use libc::{EINVAL, O_APPEND, O_CREAT, O_RDWR};

use super::cookie::{BUFFER_SIZE, Device, device};
use super::open::Mode;
use super::stream::{GROWS, NO_READS, Orientation, Stream};
use crate::c_text::bytes;
use crate::errno::fail;

exports! { fmemopen open_memstream open_wmemstream }

/// Where a seek leads, if that is not before the start.
fn target(offset: i64, whence: c_int, position: usize, len: usize) -> Option<usize> {
    let base = match whence {
        libc::SEEK_SET => 0,
        libc::SEEK_CUR => position,
        _ => len,
    };
    (base as i64).checked_add(offset)?.try_into().ok()
}

struct Fixed {
    memory: *mut u8,
    size: usize,
    len: usize,
    position: usize,
    appends: bool,
    is_owned: bool,
}

impl Device for Fixed {
    unsafe fn read(&mut self, to: *mut u8, len: usize) -> isize {
        let count = len.min(self.len.saturating_sub(self.position));
        to.copy_from(self.memory.add(self.position), count);
        self.position += count;
        count as isize
    }

    unsafe fn write(&mut self, bytes: &[u8]) -> isize {
        let start = if self.appends {
            self.len
        } else {
            self.position
        };
        let needs_terminator = bytes.last() != Some(&0);
        let count = bytes.len().min(self.size - start);
        if count < bytes.len() && self.position + usize::from(needs_terminator) >= self.size {
            return fail(libc::ENOSPC, 0);
        }
        self.memory.add(start).copy_from(bytes.as_ptr(), count);
        self.position = start + count;
        if self.position > self.len {
            self.len = self.position;
            // In a full buffer the terminator replaces the last byte, unless the stream appends.
            if needs_terminator && (self.len < self.size || !self.appends) {
                *self.memory.add(self.len.min(self.size - 1)) = 0;
            }
        }
        count as isize
    }

    unsafe fn seek(&mut self, offset: i64, whence: c_int) -> i64 {
        match target(offset, whence, self.position, self.len) {
            Some(position) if position <= self.size => self.position = position,
            _ => return fail(EINVAL, -1),
        }
        self.position as i64
    }

    unsafe fn close(&mut self) -> c_int {
        if self.is_owned {
            libc::free(self.memory.cast());
        }
        0
    }
}

unsafe extern "C" fn fmemopen(
    given: *mut u8,
    size: usize,
    mode: *const c_char,
) -> Option<&'static Stream> {
    let mode = Mode::parse(bytes(mode)).filter(|_| given.addr().checked_add(size).is_some());
    let mode = mode.or_else(|| fail(EINVAL, None))?;
    let (appends, is_owned) = (mode.flags & O_APPEND != 0, given.is_null());
    let memory = if is_owned {
        libc::calloc(size, 1).cast()
    } else {
        given
    };
    (!memory.is_null()).then_some(())?;
    let len = match mode.flags & O_CREAT {
        0 => size,
        _ if appends => libc::strnlen(memory.cast(), size),
        _ => 0,
    };
    if !is_owned && mode.flags & (O_RDWR | libc::O_TRUNC) == O_RDWR | libc::O_TRUNC {
        *memory = 0;
    }
    let position = if appends { len } else { 0 };
    let device = Fixed {
        memory,
        size,
        len,
        position,
        appends,
        is_owned,
    };
    let stream = device.open(mode.stream_flags(), BUFFER_SIZE);
    if stream.is_none() && is_owned {
        libc::free(memory.cast());
    }
    stream
}

/// Positions and sizes count units of `UNIT` bytes. The memory is zero from `len` on.
struct Growing<const UNIT: usize> {
    memory: *mut u8,
    capacity: usize,
    len: usize,
    position: usize,
    shown_memory: *mut *mut u8,
    shown_size: *mut usize,
    is_shown: bool,
}

impl<const UNIT: usize> Growing<UNIT> {
    /// Moves to `position`, with room for a terminator there.
    unsafe fn advance(&mut self, position: usize) -> Option<()> {
        if position >= self.capacity {
            let capacity = (position + 1).max(self.capacity * 2).max(64);
            let memory = libc::realloc(self.memory.cast(), capacity.saturating_mul(UNIT));
            self.memory = core::ptr::NonNull::new(memory)?.as_ptr().cast();
            let added = self.memory.add(self.capacity * UNIT);
            added.write_bytes(0, (capacity - self.capacity) * UNIT);
            self.capacity = capacity;
        }
        self.position = position;
        self.len = self.len.max(position);
        // What the caller has been shown must not be left dangling.
        if self.is_shown {
            self.show();
        }
        Some(())
    }

    unsafe fn show(&mut self) {
        (*self.shown_memory, *self.shown_size) = (self.memory, self.position);
        self.is_shown = true;
    }

    /// The stream has no buffer, so its position needs no correction and counts units.
    unsafe fn stream(memory: *mut *mut u8, size: *mut usize) -> Option<&'static Stream> {
        let mut device = Growing::<UNIT> {
            memory: core::ptr::null_mut(),
            capacity: 0,
            len: 0,
            position: 0,
            shown_memory: memory,
            shown_size: size,
            is_shown: false,
        };
        device.advance(0)?;
        let block = device.memory;
        let stream = device.open(NO_READS | GROWS, 0);
        if stream.is_none() {
            libc::free(block.cast());
        }
        stream
    }
}

impl<const UNIT: usize> Device for Growing<UNIT> {
    unsafe fn read(&mut self, _: *mut u8, _: usize) -> isize {
        0
    }

    unsafe fn write(&mut self, bytes: &[u8]) -> isize {
        let start = self.position;
        if self.advance(start + bytes.len() / UNIT).is_none() {
            return -1;
        }
        self.memory
            .add(start * UNIT)
            .copy_from(bytes.as_ptr(), bytes.len());
        bytes.len() as isize
    }

    unsafe fn seek(&mut self, offset: i64, whence: c_int) -> i64 {
        let Some(position) = target(offset, whence, self.position, self.len) else {
            return fail(EINVAL, -1);
        };
        self.advance(position).map_or(-1, |()| position as i64)
    }

    unsafe fn close(&mut self) -> c_int {
        self.memory.add(self.position * UNIT).write_bytes(0, UNIT);
        self.show();
        0
    }
}

/// Tells the owner of a growing stream where its text is, as a flush does.
pub(super) unsafe fn show(stream: &Stream) {
    match stream.orientation.get() {
        _ if !stream.has(GROWS) => {}
        ..=0 => device::<Growing<1>>(stream).show(),
        _ => device::<Growing<4>>(stream).show(),
    }
}

pub(crate) unsafe extern "C" fn open_memstream(
    memory: *mut *mut u8,
    size: *mut usize,
) -> Option<&'static Stream> {
    Growing::<1>::stream(memory, size).inspect(|stream| _ = stream.orient(Orientation::Narrow))
}

unsafe extern "C" fn open_wmemstream(
    memory: *mut *mut u8,
    size: *mut usize,
) -> Option<&'static Stream> {
    Growing::<4>::stream(memory, size).inspect(|stream| _ = stream.orient(Orientation::Wide))
}

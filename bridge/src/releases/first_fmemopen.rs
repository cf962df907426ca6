//! `fmemopen` as it was until glibc 2.22. It has a binary mode that writes no terminator, reads
//! the whole buffer whatever was written, and counts an offset from the end backwards.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::{c_char, c_int};
use core::ptr::null_mut;

use libc::FILE;

use crate::c_text::bytes;
use crate::errno::fail;
use crate::export::{Adapter, until};

pub(super) const EXPORTS: &[Adapter] = &[until("2.17", "fmemopen", fmemopen as _)];

struct Memory {
    start: *mut u8,
    size: usize,
    position: usize,
    /// The furthest position so far.
    end: usize,
    is_binary: bool,
    /// The buffer, if the caller gave none.
    _own: Vec<u8>,
}

/// `cookie_io_functions_t`.
#[repr(C)]
struct Functions(
    unsafe extern "C" fn(&mut Memory, *mut u8, usize) -> usize,
    unsafe extern "C" fn(&mut Memory, *const u8, usize) -> usize,
    extern "C" fn(&mut Memory, &mut i64, c_int) -> c_int,
    extern "C" fn(Box<Memory>) -> c_int,
);

#[allow(improper_ctypes)]
unsafe extern "C" {
    fn fopencookie(cookie: *mut Memory, mode: *const c_char, functions: Functions) -> *mut FILE;
}

unsafe extern "C" fn fmemopen(mut start: *mut u8, size: usize, mode: *const c_char) -> *mut FILE {
    if size == 0 || start.addr().checked_add(size - 1).is_none() {
        return fail(libc::EINVAL, null_mut());
    }
    let (letters, mut own) = (bytes(mode), Vec::new());
    if start.is_null() {
        if own.try_reserve_exact(size).is_err() {
            return fail(libc::ENOMEM, null_mut());
        }
        own.resize(size, 0);
        start = own.as_mut_ptr();
    } else if letters.starts_with(b"w") {
        *start = 0;
    }
    let end = libc::strnlen(start.cast(), size);
    let memory = Box::into_raw(Box::new(Memory {
        start,
        size,
        position: if letters.starts_with(b"a") { end } else { 0 },
        end,
        is_binary: letters.get(1) == Some(&b'b'),
        _own: own,
    }));
    let stream = fopencookie(memory, mode, Functions(read, write, seek, close));
    if stream.is_null() {
        // SAFETY: no stream has taken the box.
        close(Box::from_raw(memory));
    }
    stream
}

unsafe extern "C" fn read(memory: &mut Memory, to: *mut u8, wanted: usize) -> usize {
    let len = wanted.min(memory.size - memory.position);
    to.copy_from(memory.start.add(memory.position), len);
    memory.position += len;
    memory.end = memory.end.max(memory.position);
    len
}

unsafe extern "C" fn write(memory: &mut Memory, from: *const u8, wanted: usize) -> usize {
    // musl flushes with an empty write.
    let Some(last) = wanted.checked_sub(1) else {
        return 0;
    };
    let terminates = !memory.is_binary && *from.add(last) != 0;
    let len = wanted.min((memory.size - memory.position).saturating_sub(terminates.into()));
    if len == 0 {
        return fail(libc::ENOSPC, 0);
    }
    memory.start.add(memory.position).copy_from(from, len);
    memory.position += len;
    if terminates && memory.position > memory.end {
        *memory.start.add(memory.position) = 0;
    }
    memory.end = memory.end.max(memory.position);
    len
}

extern "C" fn seek(memory: &mut Memory, offset: &mut i64, origin: c_int) -> c_int {
    let target = match origin {
        libc::SEEK_SET => Some(*offset),
        libc::SEEK_CUR => (memory.position as i64).checked_add(*offset),
        libc::SEEK_END if memory.is_binary => (memory.size as i64).checked_sub(*offset),
        libc::SEEK_END => (memory.end as i64).checked_sub(*offset),
        _ => None,
    };
    match target.filter(|&it| usize::try_from(it).is_ok_and(|it| it <= memory.size)) {
        Some(target) => (*offset, memory.position) = (target, target as usize),
        None => return -1,
    }
    0
}

extern "C" fn close(_: Box<Memory>) -> c_int {
    0
}

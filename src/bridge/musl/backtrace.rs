//! `<execinfo.h>`, and libgcc's frame registration, on LLVM's unwinder.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_void};
use std::io::Write;

use super::maps::{Mapping, find_mapping};
use crate::bridge::export::Adapter;
use crate::bridge::version::Audience;

exports! { backtrace backtrace_symbols backtrace_symbols_fd }

pub(super) const UNWINDER: &[Adapter] = &[
    Adapter::new("__register_frame", Audience::Unwinder, register as _),
    Adapter::new("__deregister_frame", Audience::Unwinder, deregister as _),
];

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        state: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn __register_frame(record: *const u32);
    fn __deregister_frame(record: *const u32);
}

/// libgcc takes a whole `.eh_frame` section, which ends in a zero length; LLVM takes one FDE.
unsafe fn for_each_fde(mut record: *const u32, action: unsafe extern "C" fn(*const u32)) {
    while let length @ 1.. = record.read_unaligned() {
        let (header, length) = match length {
            u32::MAX => (12, record.add(1).cast::<usize>().read_unaligned()),
            _ => (4, length as usize),
        };
        let is_cie = record.byte_add(header).read_unaligned() == 0;
        if !is_cie {
            action(record);
        }
        record = record.byte_add(header + length);
    }
}

unsafe extern "C" fn register(section: *const u32) {
    for_each_fde(section, __register_frame);
}

unsafe extern "C" fn deregister(section: *const u32) {
    for_each_fde(section, __deregister_frame);
}

unsafe extern "C" fn backtrace(addresses: *mut usize, room: c_int) -> c_int {
    struct Trace {
        addresses: *mut usize,
        room: c_int,
        /// Starts at -1, for the frame of `backtrace` itself.
        count: c_int,
    }
    unsafe extern "C" fn visit(context: *mut c_void, trace: *mut c_void) -> c_int {
        const END_OF_STACK: c_int = 5;
        let trace = &mut *trace.cast::<Trace>();
        if trace.count >= trace.room {
            return END_OF_STACK;
        }
        if let Ok(index) = usize::try_from(trace.count) {
            *trace.addresses.add(index) = _Unwind_GetIP(context);
        }
        trace.count += 1;
        0
    }
    let mut trace = Trace {
        addresses,
        room,
        count: -1,
    };
    _Unwind_Backtrace(visit, (&raw mut trace).cast());
    trace.count.max(0)
}

/// Writes `path(+0xOFFSET) [0xADDRESS]`, from the kernel's list of mappings and with no heap.
fn describe(address: usize, to: &mut impl Write) {
    find_mapping(address, |Mapping { start, offset, .. }, path| {
        if path.starts_with(b"/") {
            let _ = to.write_all(path);
            let _ = write!(to, "(+{:#x}) ", address - start + offset);
        }
    });
    let _ = write!(to, "[{address:#x}]");
}

/// The pointers and their texts are one allocation, which the caller frees.
unsafe extern "C" fn backtrace_symbols(addresses: *const usize, count: c_int) -> *mut *mut c_char {
    let count = count.max(0) as usize;
    let mut text = Vec::new();
    let starts: Vec<usize> = (0..count)
        .map(|index| {
            let start = text.len();
            describe(*addresses.add(index), &mut text);
            text.push(0);
            start
        })
        .collect();
    let table = libc::malloc(count * size_of::<usize>() + text.len()).cast::<*mut c_char>();
    if !table.is_null() {
        let texts = table.add(count).cast::<c_char>();
        texts.copy_from(text.as_ptr().cast(), text.len());
        starts
            .iter()
            .enumerate()
            .for_each(|(index, &start)| *table.add(index) = texts.add(start));
    }
    table
}

unsafe extern "C" fn backtrace_symbols_fd(addresses: *const usize, count: c_int, fd: c_int) {
    for index in 0..count.max(0) as usize {
        let mut line = std::io::Cursor::new([0; 512]);
        describe(*addresses.add(index), &mut line);
        let _ = line.write_all(b"\n");
        libc::write(fd, line.get_ref().as_ptr().cast(), line.position() as usize);
    }
}

//! `backtrace`, and libgcc's frame registration, on LLVM's unwinder.

use core::ffi::{c_int, c_void};

use crate::export::Adapter;
use crate::version::Audience;

exports! { backtrace }

pub(super) const FRAME_REGISTRATION: &[Adapter] = &[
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
        // SAFETY: the unwinder passes back the pointer that it is given below.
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

//! `backtrace`, on the program's unwinder.

use core::ffi::{c_int, c_void};

exports! { backtrace }

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        state: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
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
        // Null stands for the caller of a thread's first function.
        let address = _Unwind_GetIP(context);
        if trace.count >= trace.room || address == 0 {
            return END_OF_STACK;
        }
        if let Ok(index) = usize::try_from(trace.count) {
            *trace.addresses.add(index) = address;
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

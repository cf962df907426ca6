//! A program linked with glibc's `libc.a`, where hidden names can be linked directly.

use super::Destructor;
use super::glibc::{Link, ThreadLists, has_extended_debug_record};
use crate::error::Result;
use crate::os::RawLock;
use core::ffi::{c_int, c_void};

unsafe extern "C" {
    static _dl_stack_used: Link;
    static _dl_stack_user: Link;
    static _dl_stack_cache_lock: RawLock;
    /// libthread_db's descriptor of the field: bits, count and offset.
    safe static _thread_db_pthread_list: [u32; 3];
    fn __cxa_thread_atexit_impl(
        destructor: Destructor,
        argument: *mut c_void,
        owner: *const c_void,
    ) -> c_int;
    fn _dl_debug_initialize(loader_base: usize, namespace: isize) -> usize;
}

/// Gives `visit` each thread's thread pointer.
pub fn for_each_thread(visit: &mut dyn FnMut(usize)) -> Result<()> {
    let lists = ThreadLists {
        heads: [&raw const _dl_stack_used, &raw const _dl_stack_user],
        lock: &raw const _dl_stack_cache_lock,
        link_offset: _thread_db_pthread_list[2] as usize,
    };
    // SAFETY: the linker has given us glibc's own variables.
    unsafe { lists.walk(visit) }
}

/// The `r_debug_extended` that debuggers read. A program that is not position-independent has no
/// `DT_DEBUG`, and glibc leaves its record empty until asked.
pub fn debugger_record(_dt_debug: usize) -> Option<usize> {
    has_extended_debug_record().then(debug_record_symbol)
}

/// Runs `destructor` when the calling thread ends, or calls `exit`.
///
/// # Safety
/// It must be sound to call it then with `argument`.
pub unsafe fn at_thread_exit(destructor: Destructor, argument: *mut c_void) {
    // SAFETY: the caller's promise; the owner is any address in our own module.
    unsafe { __cxa_thread_atexit_impl(destructor, argument, destructor as *const c_void) };
}

/// `_r_debug`, which ld.so would export.
pub fn debug_record_symbol() -> usize {
    // SAFETY: it fills the record only where that is empty.
    unsafe { _dl_debug_initialize(0, 0) }
}

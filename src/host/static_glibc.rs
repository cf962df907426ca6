//! A program linked with glibc's `libc.a`, where hidden names can be linked directly.

use super::glibc::{Link, ThreadLists, has_extended_debug_record};
use crate::error::Result;
use crate::os::RawLock;

unsafe extern "C" {
    static _dl_stack_used: Link;
    static _dl_stack_user: Link;
    static _dl_stack_cache_lock: RawLock;
    /// libthread_db's descriptor of the field: bits, count and offset.
    safe static _thread_db_pthread_list: [u32; 3];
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
    // SAFETY: it fills the record only where that is empty.
    has_extended_debug_record().then(|| unsafe { _dl_debug_initialize(0, 0) })
}

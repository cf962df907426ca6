//! What dynamic and static musl have in common: the ring of threads, and `DT_DEBUG`.

use crate::arch;
use crate::error::{Error, ErrorKind, Result};

/// The head of musl's `struct pthread`.
#[repr(C)]
struct Thread {
    own: *const Thread,
    /// Where TLS lies above the thread pointer, this field comes last instead.
    vector: [usize; arch::TLS_GAP.is_none() as usize],
    previous: *const Thread,
    next: *const Thread,
}

unsafe extern "C" {
    safe fn pthread_self() -> usize;
}

pub fn unknown_layout() -> Error {
    Error::new(
        ErrorKind::Unsupported,
        "this musl's thread list has a layout that sograft does not know",
    )
}

/// Gives `visit` each thread's thread pointer.
///
/// # Safety
/// musl's lock on the list must be held.
pub unsafe fn walk_threads(visit: &mut dyn FnMut(usize)) -> Result<()> {
    let first = pthread_self() as *const Thread;
    let to_thread_pointer = arch::thread_pointer().wrapping_sub(first as usize);
    let mut thread = first;
    loop {
        // SAFETY: the ring is whole. Each link is checked against its neighbour before it is used.
        unsafe {
            let next = (*thread).next;
            if next.is_null() || (*next).own != next || (*next).previous != thread {
                return Err(unknown_layout());
            }
            thread = next;
        }
        visit((thread as usize).wrapping_add(to_thread_pointer));
        if thread == first {
            return Ok(());
        }
    }
}

/// # Safety
/// `entry` must be null or a dynamic section that is writable if it has a `DT_DEBUG`.
pub unsafe fn set_dt_debug(mut entry: *mut [usize; 2], record: usize) {
    const DT_DEBUG: usize = 21;
    // SAFETY: the caller's promise; the section ends with a zero tag.
    while let Some([tag @ (1..), value]) = unsafe { entry.as_mut() } {
        if *tag == DT_DEBUG {
            *value = record;
        }
        entry = entry.wrapping_add(1);
    }
}

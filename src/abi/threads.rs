//! Loaded code's `pthread_create`, which adjusts the stack and then calls libc's.

use crate::runtime::stacks::{self, Attributes, Create, Start};
use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// libc's function as glibc-built and as musl-built code gets it. A bridge has one for each.
static ORIGINALS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

pub fn wrap_create(original: usize, is_for_musl: bool) -> usize {
    let _ = ORIGINALS[usize::from(is_for_musl)].compare_exchange(0, original, SeqCst, SeqCst);
    (if is_for_musl {
        create::<1> as Create
    } else {
        create::<0>
    }) as usize
}

unsafe extern "C" fn create<const WHICH: usize>(
    thread: *mut usize,
    attributes: *const Attributes,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: `wrap_create` stored libc's function before handing this one out, and the rest is
    // `pthread_create`'s contract.
    unsafe {
        let original = core::mem::transmute::<usize, Create>(ORIGINALS[WHICH].load(SeqCst));
        crate::tls::while_creating_thread(|| {
            stacks::create_thread(original, thread, attributes, start, argument)
        })
    }
}

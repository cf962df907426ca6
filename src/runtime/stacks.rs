//! Thread stacks, as loaded code would find them under the system loader: executable if a library
//! asks for that, and with no room lost to the static TLS arena.

use crate::error::Result;
use crate::os::{self, Errno, pages};
use crate::{arch, host};
use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Room for a `pthread_attr_t` of any supported libc.
pub type Attributes = [usize; 8];

unsafe extern "C" {
    safe fn pthread_self() -> usize;
    fn pthread_getattr_np(thread: usize, attributes: *mut Attributes) -> c_int;
    fn pthread_attr_getstack(
        attributes: *const Attributes,
        low: &mut usize,
        size: &mut usize,
    ) -> c_int;
    fn pthread_attr_setstacksize(attributes: *mut Attributes, size: usize) -> c_int;
    fn pthread_attr_destroy(attributes: *mut Attributes) -> c_int;
}

static ARE_EXECUTABLE: AtomicBool = AtomicBool::new(false);

/// Makes the stack of every thread executable, and those of the threads that loaded code starts.
pub fn make_executable() -> Result<()> {
    ARE_EXECUTABLE.store(true, SeqCst);
    let to_thread = pthread_self().wrapping_sub(arch::thread_pointer());
    let _ = host::for_each_thread(&mut |pointer| {
        // SAFETY: the walk keeps each thread's descriptor alive.
        _ = unsafe { allow_execution(pointer.wrapping_add(to_thread)) }
    });
    // Another thread may be half gone, but this one is about to run the library's code.
    // SAFETY: the calling thread is alive.
    unsafe { allow_execution(pthread_self()) }.map_err(|errno| {
        os::failed("making the stack executable", errno)
            .note("if the library does not need that, link it with -z noexecstack")
    })
}

pub fn are_executable() -> bool {
    ARE_EXECUTABLE.load(SeqCst)
}

/// Call it first thing in a thread that loaded code has started.
pub fn prepare_new_thread() {
    if are_executable() {
        // SAFETY: the calling thread is alive.
        let _ = unsafe { allow_execution(pthread_self()) };
    }
}

/// # Safety
/// `thread` must be a live `pthread_t`.
unsafe fn allow_execution(thread: usize) -> Result<(), Errno> {
    let (mut attributes, mut low, mut size, page) = ([0; 8], 0, 0, pages::size());
    // SAFETY: the attributes are set up before use, and the pages only gain access.
    unsafe {
        if let code @ 1.. = pthread_getattr_np(thread, &mut attributes) {
            return Err(Errno(code));
        }
        pthread_attr_getstack(&attributes, &mut low, &mut size);
        pthread_attr_destroy(&mut attributes);
        pages::make_stack_executable(low / page * page, (low + size).next_multiple_of(page))
    }
}

/// glibc takes static TLS out of the size asked for, which matters to a small stack.
///
/// # Safety
/// `attributes` must be null or initialised.
pub unsafe fn with_room_for_arena(attributes: *const Attributes) -> Option<Attributes> {
    const SMALL: usize = 64 << 10;
    /// glibc's fields end here on every 64-bit CPU.
    const WORDS: usize = 7;
    let (mut copy, mut low, mut size) = ([0; 8], 0, 0);
    // SAFETY: the caller's promise. The copy is never destroyed, so it may share what it points to.
    unsafe {
        if attributes.is_null() || !cfg!(target_env = "gnu") {
            return None;
        }
        pthread_attr_getstack(attributes, &mut low, &mut size);
        // Without a stack of the caller's own, the top address is null.
        if low.wrapping_add(size) != 0 || !(1..=SMALL).contains(&size) {
            return None;
        }
        copy.as_mut_ptr().copy_from(attributes.cast(), WORDS);
        pthread_attr_setstacksize(
            &mut copy,
            size + arch::ARENA_SIZE.next_multiple_of(pages::size()),
        );
    }
    Some(copy)
}

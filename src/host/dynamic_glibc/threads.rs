//! The threads of a dynamic glibc.

use super::internals::{INTERNALS, field_offset};
use crate::error::Result;
use crate::host::glibc::{Link, ThreadLists, unknown_layout};
use crate::host::{Destructor, thread_destructors};
use crate::{arch, os};
use core::ffi::{c_int, c_void};

type Register = unsafe extern "C" fn(Destructor, *mut c_void, *const c_void) -> c_int;

weak_import!(static THREAD_ATEXIT: Option<Register> = "__cxa_thread_atexit_impl", as "thread_atexit");

/// Runs `destructor` when the calling thread ends, or calls `exit`.
///
/// # Safety
/// It must be sound to call it then with `argument`.
pub unsafe fn at_thread_exit(destructor: Destructor, argument: *mut c_void) {
    // SAFETY: the caller's promise. The last argument is any address in our own module.
    unsafe {
        match THREAD_ATEXIT {
            Some(register) => _ = register(destructor, argument, destructor as *const c_void),
            None => thread_destructors::at_thread_exit(destructor, argument),
        }
    }
}

/// Gives `visit` each thread's thread pointer.
pub fn for_each_thread(visit: &mut dyn FnMut(usize)) -> Result<()> {
    match thread_lists() {
        // SAFETY: `thread_lists` has checked the layout.
        Some(lists) => unsafe { lists.walk(visit) },
        None if os::thread::is_alone() => {
            visit(arch::thread_pointer());
            Ok(())
        }
        None => Err(unknown_layout()),
    }
}

/// Whether both words look like a list's links. They are not followed, as the list may be changing.
///
/// # Safety
/// `head` must be readable.
unsafe fn is_list_head(head: *const Link) -> bool {
    // SAFETY: the caller's promise.
    let links = unsafe { head.cast::<[usize; 2]>().read_volatile() };
    links.iter().all(|&link| link > 4096 && link % 8 == 0)
}

fn thread_lists() -> Option<ThreadLists> {
    let global = INTERNALS.get()?.rtld_global.as_ref()?.start;
    let used = (global + field_offset(|it| it.stack_used, 16)?) as *const Link;
    let user = (global + field_offset(|it| it.stack_user, 16)?) as *const Link;
    // No descriptor names the lock. After the two lists come a third, two words, then the lock.
    let (cache, lock) = (user.wrapping_add(1), user.wrapping_add(3));
    // SAFETY: both are inside `_rtld_global`.
    let fits = || unsafe { is_list_head(cache) && lock.cast::<u32>().read_volatile() <= 2 };
    let is_known = user == used.wrapping_add(1) && fits();
    let link_offset = field_offset(|it| it.thread_link, 16)?;
    is_known.then_some(ThreadLists {
        heads: [used, user],
        lock: lock.cast(),
        link_offset,
    })
}

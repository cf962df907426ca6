//! What dynamic and static glibc have in common: the release and the lists of threads.

use crate::arch;
use crate::error::{Error, ErrorKind, Result};
use crate::os::RawLock;
use core::ffi::{CStr, c_char};

unsafe extern "C" {
    safe fn gnu_get_libc_version() -> *const c_char;
    safe fn pthread_self() -> usize;
}

/// Whether `r_debug` has the field `r_next`. No symbol tells, and distributions backport functions.
pub fn has_extended_debug_record() -> bool {
    // SAFETY: the version is a constant string.
    unsafe { CStr::from_ptr(gnu_get_libc_version()) >= c"2.35" }
}

/// glibc's `list_t`.
#[repr(C)]
pub struct Link {
    next: *const Link,
    previous: *const Link,
}

/// The two rings that hold every running thread's descriptor.
pub struct ThreadLists {
    pub heads: [*const Link; 2],
    pub lock: *const RawLock,
    /// Where the link is in a descriptor.
    pub link_offset: usize,
}

pub fn unknown_layout() -> Error {
    Error::new(
        ErrorKind::Unsupported,
        "this glibc's thread list has a layout that sograft does not know",
    )
    .note(
        "initial-exec TLS with initial values needs glibc 2.34 or later, or a process \
         with one thread; or build with -ftls-model=global-dynamic",
    )
}

impl Link {
    /// # Safety
    /// `link` must be readable.
    unsafe fn is_consistent(link: *const Link) -> bool {
        // SAFETY: the caller's promise; neighbours are only followed if they look like pointers.
        unsafe {
            let next = (&raw const (*link).next).read_volatile();
            next as usize > 4096
                && next.is_aligned()
                && (&raw const (*next).previous).read_volatile() == link
        }
    }
}

impl ThreadLists {
    /// Gives `visit` each thread's thread pointer. No thread's memory goes away meanwhile.
    ///
    /// # Safety
    /// The fields must be glibc's.
    pub unsafe fn walk(&self, visit: &mut dyn FnMut(usize)) -> Result<()> {
        let own = pthread_self();
        let to_thread_pointer = arch::thread_pointer().wrapping_sub(own);
        let descriptors = || {
            self.heads.into_iter().flat_map(move |head| {
                // SAFETY: the lock is held, so the ring is whole.
                let ring =
                    core::iter::successors(Some(head), |&link| Some(unsafe { (*link).next }));
                ring.skip(1)
                    .take_while(move |&link| link != head)
                    .map(|link| link as usize - self.link_offset)
            })
        };
        // SAFETY: the caller's promise.
        let lock = unsafe { &*self.lock };
        lock.lock();
        // Finding ourselves proves the offsets before anything is written by them.
        // SAFETY: the caller's promise.
        let is_known = self
            .heads
            .iter()
            .all(|&head| unsafe { Link::is_consistent(head) })
            && descriptors().any(|descriptor| descriptor == own);
        if is_known {
            descriptors().for_each(|descriptor| visit(descriptor.wrapping_add(to_thread_pointer)));
        }
        lock.unlock();
        if is_known {
            Ok(())
        } else {
            Err(unknown_layout())
        }
    }
}

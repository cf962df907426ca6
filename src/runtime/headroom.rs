//! Working on a spare stack when the caller's is small.
//!
//! A thread may have as little as 16 KiB, of which glibc takes the program's static TLS, our arena
//! included. A fiber's stack is of unknown size.

use crate::memory::Mapping;
use crate::os::{Access, pages};
use crate::{arch, host};
use core::sync::atomic::{AtomicUsize, Ordering::AcqRel};

/// With less than this left, the work moves. It is several times what the loader itself needs.
const ENOUGH: usize = if cfg!(debug_assertions) {
    96 << 10
} else {
    32 << 10
};

/// Constructors run on it too, so it is as large as a thread's usual stack.
const SPARE_SIZE: usize = 8 << 20;

/// The lowest address of a spare stack that no thread is using, or 0.
static IDLE: AtomicUsize = AtomicUsize::new(0);

/// Runs `work` with enough stack.
#[inline]
pub fn with_headroom<R>(work: &mut dyn FnMut() -> R) -> R {
    let marker = 0_u8;
    if host::stack_left(&raw const marker as usize) >= ENOUGH {
        return work();
    }
    let mut result = None;
    on_spare_stack(&mut || result = Some(work()));
    result.expect("the work has returned")
}

#[cold]
#[inline(never)]
fn on_spare_stack(mut work: &mut dyn FnMut()) {
    extern "C-unwind" fn call(work: usize) {
        // SAFETY: it is the address that is passed below.
        unsafe { (*(work as *mut &mut dyn FnMut()))() }
    }
    let Some(stack) = Spare::take() else {
        return work();
    };
    let top = stack.0 + SPARE_SIZE;
    let _entered = host::enter_stack(stack.0..top);
    // SAFETY: nothing else uses the stack until it is dropped.
    unsafe { arch::call_on_stack(&raw mut work as usize, call, top) };
}

/// A stack's lowest address. Its first page is a guard.
struct Spare(usize);

impl Spare {
    fn take() -> Option<Self> {
        let idle = IDLE.swap(0, AcqRel);
        if idle != 0 {
            return Some(Self(idle));
        }
        let stack = Mapping::new(0, SPARE_SIZE, Access::WRITE, None).ok()?;
        // SAFETY: the page is unused.
        unsafe { pages::protect(stack.start(), pages::size(), Access::NONE, 0) }.ok()?;
        Some(Self(stack.leak()))
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        let surplus = IDLE.swap(self.0, AcqRel);
        if surplus != 0 {
            // SAFETY: it was idle, and can no longer be taken.
            let _ = unsafe { pages::unmap(surplus, SPARE_SIZE) };
        }
    }
}

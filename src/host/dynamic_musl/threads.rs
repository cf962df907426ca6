//! The threads of a dynamic musl, whose locks have no public names.

use super::functions::iterate;
use super::modules::debug;
use crate::arch;
use crate::elf::{Layout, Vaddr};
use crate::error::Result;
use crate::host::Module;
use crate::host::musl::{unknown_layout, walk_threads};
use crate::os::{self, thread};
use crate::sync::SetOnce;
use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, Ordering::SeqCst};
use core::time::Duration;

unsafe extern "C" {
    safe fn pthread_setattr_default_np(attributes: &[usize; 7]) -> c_int;
}

/// The lock on the list of threads. A thread holds it as it ends, so it is the word that musl has
/// the kernel clear then.
fn list_lock() -> Option<&'static AtomicU32> {
    static LOCK: SetOnce<&AtomicU32> = SetOnce::new();
    LOCK.set_with(|| {
        let address = match thread::word_cleared_at_exit()? {
            // Before musl 1.2.4, the thread that has forked has none.
            0 => {
                let asking = std::thread::Builder::new().spawn(thread::word_cleared_at_exit);
                asking.ok()?.join().ok()??
            }
            address => address,
        };
        // SAFETY: it is one of libc's variables, and the kernel takes it for a futex.
        is_variable_of_libc(address).then(|| unsafe { AtomicU32::from_ptr(address as *mut u32) })
    });
    LOCK.get().copied()
}

fn is_variable_of_libc(address: usize) -> bool {
    // SAFETY: musl sets it before any constructor runs.
    let libc = unsafe { (*debug()).loader_base };
    let holds = iterate(&mut |info| {
        // SAFETY: it is loaded for good.
        let layout = || Layout::read(unsafe { Module::new(info) }.headers);
        let place = Vaddr(address.wrapping_sub(libc));
        (info.bias == libc && (layout().segment(place, 4)).is_some_and(|it| it.access.write)).into()
    });
    holds != 0 && address.is_multiple_of(4)
}

/// Gives `visit` each thread's thread pointer.
pub fn for_each_thread(visit: &mut dyn FnMut(usize)) -> Result<()> {
    if thread::is_alone() {
        visit(arch::thread_pointer());
        return Ok(());
    }
    let lock = list_lock().ok_or_else(|| {
        unknown_layout().note(
            "initial-exec TLS with initial values needs a kernel with PR_GET_TID_ADDRESS, or a \
             process with one thread; or build with -ftls-model=global-dynamic",
        )
    })?;
    // It raises no default, but waits for each `pthread_create` that has copied the TLS image and
    // has yet to list its thread.
    pthread_setattr_default_np(&[0; 7]);
    let _signals = os::SignalsBlocked::new();
    // musl wakes only the waiters that it has counted, so we look again after a while.
    while let Err(holder) = lock.compare_exchange(0, thread::id(), SeqCst, SeqCst) {
        thread::wait_shared(lock, holder, Duration::from_micros(200));
    }
    // SAFETY: the list is locked.
    let outcome = unsafe { walk_threads(visit) };
    lock.store(0, SeqCst);
    thread::wake_shared(lock);
    outcome
}

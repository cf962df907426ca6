//! Signal handlers that lie in our libraries.
//!
//! Handlers are saved, chained and put back in many ways, so we only note which signals loaded code
//! has touched, and ask the kernel about those at an unloading.

use crate::link::Object;
use alloc::vec::Vec;
use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Room for a `struct sigaction`, which starts with the handler.
type Action = [usize; 20];
type SetAction = unsafe extern "C-unwind" fn(c_int, *const c_void, *mut c_void) -> c_int;
type SetHandler = unsafe extern "C-unwind" fn(c_int, usize) -> usize;

unsafe extern "C" {
    fn sigaction(signal: c_int, new: *const Action, old: &mut Action) -> c_int;
}

/// A bit for each signal, from 1 on.
static TOUCHED: AtomicU64 = AtomicU64::new(0);

wrappers! {
    pub fn wrap;
    b"sigaction" | b"__sigaction" => set_action(signal: c_int, new: *const c_void, old: *mut c_void) -> c_int;
    b"signal" | b"bsd_signal" | b"sysv_signal" | b"__sysv_signal" | b"sigset" => set_handler(signal: c_int, handler: usize) -> usize;
}

fn touch(signal: c_int) {
    if (1..=64).contains(&signal) {
        TOUCHED.fetch_or(1 << (signal - 1), SeqCst);
    }
}

unsafe fn set_action(
    original: SetAction,
    signal: c_int,
    new: *const c_void,
    old: *mut c_void,
) -> c_int {
    if !new.is_null() {
        touch(signal);
    }
    // SAFETY: `sigaction`'s contract.
    unsafe { original(signal, new, old) }
}

unsafe fn set_handler(original: SetHandler, signal: c_int, handler: usize) -> usize {
    touch(signal);
    // SAFETY: `signal`'s contract.
    unsafe { original(signal, handler) }
}

/// The signals whose handler is in `object` now.
pub fn handled_by(object: &Object) -> Vec<c_int> {
    let (touched, range) = (TOUCHED.load(SeqCst), object.image.range());
    let is_own = |&signal: &c_int| {
        let mut action = Action::default();
        // SAFETY: it only reads the action.
        unsafe {
            sigaction(signal, core::ptr::null(), &mut action) == 0 && range.contains(&action[0])
        }
    };
    (1..=64)
        .filter(|signal| touched >> (signal - 1) & 1 != 0)
        .filter(is_own)
        .collect()
}

//! The signal actions that a program starts with.

use crate::image::{Image, Trust};
use core::ffi::c_int;
use core::ptr::null;

/// Room for a `struct sigaction`, which starts with the handler in both libcs. All zeros is the default.
type Action = [usize; 20];

unsafe extern "C" {
    fn sigaction(signal: c_int, new: *const Action, old: &mut Action) -> c_int;
    fn sigaltstack(new: *const [usize; 3], old: *mut [usize; 3]) -> c_int;
}

/// Removes the host's own handlers, as `execve` would. Those of preloaded libraries would be set
/// again after that, so they stay.
pub fn reset(host: &Image, keeps_sigpipe: bool, _: Trust) {
    const SIGSEGV: c_int = 11;
    const SIGPIPE: c_int = 13;
    const LAST: c_int = 64;
    const SS_DISABLE: usize = 2;
    for signal in 1..=LAST {
        let mut action = Action::default();
        // SAFETY: the structures have libc's layouts. libc refuses the signals that it uses itself.
        unsafe {
            sigaction(signal, null(), &mut action);
            if host.is_code(action[0]) || signal == SIGPIPE && !keeps_sigpipe {
                sigaction(signal, &Action::default(), &mut action);
                // Rust's start-up gives that handler a stack of its own.
                if signal == SIGSEGV {
                    sigaltstack(&[0, SS_DISABLE, 0], core::ptr::null_mut());
                }
            }
        }
    }
}

//! The status with which loaded code ends the process. `on_exit` handlers are told it, and musl
//! tells nobody.

use core::ffi::c_int;
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};

exports! { exit }

static STATUS: AtomicI32 = AtomicI32::new(0);

pub(super) unsafe extern "C-unwind" fn exit(status: c_int) -> ! {
    STATUS.store(status, Relaxed);
    libc::exit(status)
}

/// What loaded code has passed to `exit`. Zero if it is the host that ends the process.
pub fn exit_status() -> c_int {
    STATUS.load(Relaxed)
}

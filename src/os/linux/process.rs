//! The process as a whole.

use crate::os::Errno;
use alloc::vec::Vec;
use core::time::Duration;

const CLOCK_MONOTONIC: i32 = 1;

pub use super::cpu::may_be_under_valgrind;

pub fn working_directory() -> Option<Vec<u8>> {
    Some(rustix::process::getcwd(Vec::new()).ok()?.into_bytes())
}

pub fn program_path() -> Option<Vec<u8>> {
    let path = rustix::fs::readlink("/proc/self/exe", Vec::new());
    Some(path.ok()?.into_bytes())
}

/// Whether the program may have more privilege than its caller. Only `_start` saw the kernel's
/// word on that, but `/proc` has a copy, which a privileged program often cannot even read.
#[cfg(not(feature = "std"))]
pub fn is_privileged() -> bool {
    const AT_SECURE: u64 = 23;
    let mut entries = [[0_u64; 2]; 64];
    let bytes = object::pod::bytes_of_slice_mut(entries.as_flattened_mut());
    let _ = super::file::open(b"/proc/self/auxv").map(|auxv| rustix::io::read(auxv, bytes));
    !entries.contains(&[AT_SECURE, 0])
}

#[allow(unused_unsafe, reason = "`stderr` is unsafe only without `std`")]
pub fn write_error(text: &[u8]) -> Result<(), Errno> {
    // SAFETY: at worst descriptor 2 is closed or reused, and the process is ending.
    rustix::io::write(unsafe { rustix::stdio::stderr() }, text)?;
    Ok(())
}

/// Ends the process without running its exit handlers.
#[cfg(feature = "std")]
pub fn exit_at_once(status: i32) -> ! {
    unsafe extern "C" {
        safe fn _exit(status: i32) -> !;
    }
    _exit(status)
}

/// The time since some fixed moment. libc's function reads it without a system call.
#[cfg(feature = "std")]
pub fn now() -> Duration {
    unsafe extern "C" {
        safe fn clock_gettime(clock: i32, time: &mut [u64; 2]) -> i32;
    }
    let mut time = [0; 2];
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    Duration::new(time[0], time[1] as u32)
}

/// The time since some fixed moment. rustix would first look for the vDSO, in `/proc`.
#[cfg(not(feature = "std"))]
pub fn now() -> Duration {
    let mut time = [0_u64; 2];
    let arguments = [CLOCK_MONOTONIC as usize, &raw mut time as usize, 0, 0];
    // SAFETY: the kernel writes two words.
    unsafe { super::cpu::syscall(super::cpu::CLOCK_GETTIME, arguments) };
    Duration::new(time[0], time[1] as u32)
}

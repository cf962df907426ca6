//! sograft and glibc, each through its public interface with default options.

use crate::probe::{Loader, names::Name};
use std::ffi::{CStr, c_void};

impl Loader for sograft::Library {
    unsafe fn open(name: Name) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::open(name.as_str()) }.unwrap_or_else(|error| panic!("{error}"))
    }

    #[inline(always)]
    fn hit(&self, name: Name) -> usize {
        // SAFETY: any address is a valid raw pointer.
        unsafe { self.sym::<*const c_void>(name.as_str()) }.map_or(0, |symbol| symbol.addr())
    }

    #[inline(always)]
    fn miss(&self, name: Name) -> usize {
        let address = self.address(name.as_str());
        address.map_or(0, |address| address.addr().get())
    }

    fn locate(address: usize) -> usize {
        let location = sograft::locate(address as *const c_void);
        let name = location.and_then(|location| location.symbol().map(CStr::as_ptr));
        name.map_or(0, |name| name as usize)
    }
}

pub struct Glibc(*mut c_void);

// SAFETY: `dlsym` may be called on one handle from many threads.
unsafe impl Sync for Glibc {}

impl Loader for Glibc {
    unsafe fn open(name: Name) -> Self {
        // SAFETY: the name is a C string, and the rest is the caller's promise.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        if handle.is_null() {
            // SAFETY: after a failure `dlerror` gives a C string.
            panic!("{:?}", unsafe { CStr::from_ptr(libc::dlerror()) });
        }
        Glibc(handle)
    }

    #[inline(always)]
    fn hit(&self, name: Name) -> usize {
        // SAFETY: the handle is open and the name is a C string.
        unsafe { libc::dlsym(self.0, name.as_ptr()) as usize }
    }

    fn locate(address: usize) -> usize {
        // SAFETY: `Dl_info` is raw pointers, which `dladdr` only writes.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(address as *const c_void, &mut info);
            info.dli_sname as usize
        }
    }
}

impl Drop for Glibc {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and this is its only owner.
        assert_eq!(unsafe { libc::dlclose(self.0) }, 0);
    }
}

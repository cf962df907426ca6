//! How a program finds itself. The kernel and libc would name the host.

use super::find::Executable;
use crate::abi;
use crate::host::{self, PhdrInfo};
use crate::link::Object;
use crate::runtime::listing;
use crate::sync::SetOnce;
use alloc::{ffi::CString, sync::Arc};
use core::ffi::{CStr, c_char, c_int, c_void};

struct Location {
    program: Arc<Object>,
    found_as: CString,
    entry: usize,
    host_path: CString,
}

static LOCATION: SetOnce<Location> = SetOnce::new();

pub fn set(program: &Arc<Object>, executable: &Executable, entry: usize) {
    let host_path = host::program_path().and_then(|path| CString::new(path).ok());
    LOCATION.set_with(|| {
        Some(Location {
            program: program.clone(),
            found_as: executable.found_as.clone(),
            entry,
            host_path: host_path.unwrap_or_default(),
        })
    });
}

/// The program's path, if `path` is the kernel's link to this process's executable.
///
/// # Safety
/// `path` must be null or a C string.
pub unsafe fn real_path(path: usize) -> Option<&'static CStr> {
    // SAFETY: the caller's promise.
    let path = (path != 0).then(|| unsafe { CStr::from_ptr(path as *const c_char) })?;
    let process = path.to_bytes().strip_prefix(b"/proc/")?;
    let is_own = match process.strip_suffix(b"/exe")? {
        b"self" | b"thread-self" => true,
        id => str::from_utf8(id).ok()?.parse() == Ok(std::process::id()),
    };
    is_own.then_some(&*LOCATION.get()?.program.path)
}

/// What `readlink` gives for that link.
///
/// # Safety
/// As for `readlink`.
pub unsafe fn read_link(path: usize, buffer: usize, size: usize) -> Option<usize> {
    // SAFETY: the caller's promise.
    let target = unsafe { real_path(path) }.filter(|_| size > 0)?.to_bytes();
    let size = size.min(target.len());
    // SAFETY: the caller's promise.
    unsafe { (buffer as *mut u8).copy_from(target.as_ptr(), size) };
    Some(size)
}

/// The entries of the auxiliary vector that describe the executable.
pub fn auxiliary_value(kind: usize) -> Option<usize> {
    const AT_PHDR: usize = 3;
    const AT_PHNUM: usize = 5;
    const AT_ENTRY: usize = 9;
    const AT_EXECFN: usize = 31;
    let location = LOCATION.get()?;
    Some(match kind {
        AT_PHDR => location.program.image.headers.address,
        AT_PHNUM => location.program.image.headers.count,
        AT_ENTRY => location.entry,
        AT_EXECFN => location.found_as.as_ptr() as usize,
        _ => return None,
    })
}

type Callback = unsafe extern "C-unwind" fn(*const PhdrInfo, usize, *mut c_void) -> c_int;

struct Walk {
    location: &'static Location,
    callback: Callback,
    data: *mut c_void,
    has_begun: bool,
}

/// `dl_iterate_phdr`, whose callers take the first module, which has no name, for the program.
pub unsafe extern "C-unwind" fn iterate(callback: Callback, data: *mut c_void) -> c_int {
    let Some(location) = LOCATION.get() else {
        // SAFETY: `dl_iterate_phdr`'s contract.
        return unsafe { abi::iterate_modules(callback, data) };
    };
    let mut walk = Walk {
        location,
        callback,
        data,
        has_begun: false,
    };
    // SAFETY: `visit` takes a `Walk`.
    unsafe { abi::iterate_modules(visit, (&raw mut walk).cast()) }
}

unsafe extern "C-unwind" fn visit(info: *const PhdrInfo, size: usize, walk: *mut c_void) -> c_int {
    // SAFETY: these are what `iterate` passes.
    let (info, walk) = unsafe { (*info, &mut *walk.cast::<Walk>()) };
    let program = &walk.location.program;
    let is_host = !core::mem::replace(&mut walk.has_begun, true);
    // SAFETY: `dl_iterate_phdr`'s contract.
    let offer = |info: PhdrInfo| unsafe { (walk.callback)(&info, size, walk.data) };
    if !is_host {
        let is_program = info.headers as usize == program.image.headers.address;
        return if is_program { 0 } else { offer(info) };
    }
    let first = PhdrInfo {
        path: c"".as_ptr(),
        adds: info.adds,
        subs: info.subs,
        ..listing::describe(program)
    };
    let path = walk.location.host_path.as_ptr();
    match offer(first) {
        0 => offer(PhdrInfo { path, ..info }),
        status => status,
    }
}

//! `dlinfo`: facts about an open library.

use super::dlfcn::{by_handle, caller, home, invalid, report};
use super::phdr::tls_block;
use crate::error::Result;
use crate::link::Object;
use crate::search;
use alloc::vec::Vec;
use core::ffi::{c_int, c_uint, c_void};

pub unsafe extern "C" fn info(
    handle: usize,
    request: c_int,
    result: *mut c_void,
    id: usize,
) -> c_int {
    let describe = || {
        let (object, caller) = (by_handle(handle)?, caller(id)?);
        // SAFETY: `dlinfo`'s contract.
        unsafe { answer(&object, &caller, request, result) }
    };
    report(describe(), -1)
}

/// # Safety
/// `result` must point to what `request` fills.
unsafe fn answer(
    object: &Object,
    caller: &Object,
    request: c_int,
    result: *mut c_void,
) -> Result<c_int> {
    const RTLD_DI_LMID: c_int = 1;
    const RTLD_DI_LINKMAP: c_int = 2;
    const RTLD_DI_SERINFO: c_int = 4;
    const RTLD_DI_SERINFOSIZE: c_int = 5;
    const RTLD_DI_ORIGIN: c_int = 6;
    const RTLD_DI_TLS_MODID: c_int = 9;
    const RTLD_DI_TLS_DATA: c_int = 10;
    const RTLD_DI_PHDR: c_int = 11;
    let (word, status) = match request {
        // The one libc is in every namespace.
        RTLD_DI_LMID if object.is_runtime() => (home(caller).0, 0),
        RTLD_DI_LMID => (home(object).0, 0),
        RTLD_DI_LINKMAP => (object.handle(), 0),
        RTLD_DI_TLS_MODID => (object.tls_module(), 0),
        RTLD_DI_TLS_DATA => (tls_block(object), 0),
        RTLD_DI_PHDR => (
            object.image.headers.address,
            object.image.headers.count as c_int,
        ),
        RTLD_DI_ORIGIN => {
            let origin = object
                .paths
                .origin
                .directory()
                .ok_or_else(|| invalid("the library has no directory"))?;
            // SAFETY: the caller's promise.
            unsafe { write_string(result.cast(), &origin) };
            return Ok(0);
        }
        RTLD_DI_SERINFO | RTLD_DI_SERINFOSIZE => {
            // SAFETY: the caller's promise.
            unsafe { describe_search(object, result.cast(), request == RTLD_DI_SERINFO) };
            return Ok(0);
        }
        _ => return Err(invalid("unsupported dlinfo request")),
    };
    // SAFETY: the caller's promise.
    unsafe { result.cast::<usize>().write(word) };
    Ok(status)
}

/// # Safety
/// `target` must have room for `text` and a NUL.
unsafe fn write_string(target: *mut u8, text: &[u8]) {
    // SAFETY: the caller's promise.
    unsafe {
        target.copy_from(text.as_ptr(), text.len());
        target.add(text.len()).write(0);
    }
}

/// The head of `Dl_serinfo`. A name and flags follow for each directory, then the strings.
#[repr(C)]
struct SearchInfo {
    size: usize,
    count: c_uint,
}

/// # Safety
/// With `fill`, `info` must have the size that a call without it gave.
unsafe fn describe_search(object: &Object, info: *mut SearchInfo, fill: bool) {
    let settings = &object.config.search;
    let defaults = search::default_directories()
        .filter(|_| !(settings.only_directories || object.paths.skips_defaults));
    let directories: Vec<_> = settings
        .directories(&object.paths, None)
        .into_iter()
        .map(|(directory, _)| directory)
        .chain(defaults)
        .collect();
    let mut size = size_of::<SearchInfo>() + directories.len() * size_of::<[usize; 2]>();
    // SAFETY: the caller's promise.
    unsafe {
        for (index, directory) in directories.iter().enumerate() {
            if fill {
                info.add(1)
                    .cast::<[usize; 2]>()
                    .add(index)
                    .write([info as usize + size, 0]);
                write_string(info.cast::<u8>().add(size), directory);
            }
            size += directory.len() + 1;
        }
        info.write(SearchInfo {
            size,
            count: directories.len() as c_uint,
        });
    }
}

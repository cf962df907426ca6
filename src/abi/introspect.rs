//! `dladdr`, `dlinfo`, `dl_iterate_phdr` and `_dl_find_object`: what is loaded, and where.

use super::dlfcn::{by_handle, home, invalid, report};
use crate::error::Result;
use crate::host::{self, FoundObject, PhdrInfo};
use crate::link::{DIRECTORY, Id, Object};
use crate::{loader, search, tls};
use alloc::{sync::Arc, vec::Vec};
use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
use core::ptr::null;

/// `Dl_info`.
#[repr(C)]
pub struct AddressInfo {
    pub path: *const c_char,
    base: usize,
    pub symbol: *const c_char,
    pub symbol_address: usize,
}

/// The object that holds `address`, and pointers that last as long as it does.
pub fn describe_address(address: usize) -> Option<(Arc<Object>, AddressInfo)> {
    let object = loader::object_at(address)?;
    let symbol = object.symbol_at(address);
    let arguments = host::arguments();
    let path = match object.path.is_empty() && arguments.count > 0 {
        // SAFETY: a count above 0 means that there is a first argument.
        true => unsafe { *arguments.values },
        false => object.path.as_ptr(),
    };
    let info = AddressInfo {
        path,
        base: object.image.range().start,
        symbol: symbol
            .and_then(|symbol| object.symbols.c_name(symbol))
            .map_or(null(), CStr::as_ptr),
        symbol_address: symbol.map_or(0, |symbol| object.image.address(symbol.value())),
    };
    Some((object, info))
}

pub unsafe extern "C" fn address(address: usize, info: *mut AddressInfo) -> c_int {
    // SAFETY: `dladdr`'s contract is a part of `dladdr1`'s.
    unsafe { address_with_extra(address, info, core::ptr::null_mut(), 0) }
}

pub unsafe extern "C" fn address_with_extra(
    address: usize,
    info: *mut AddressInfo,
    extra: *mut usize,
    which: c_int,
) -> c_int {
    const RTLD_DL_SYMENT: c_int = 1;
    const RTLD_DL_LINKMAP: c_int = 2;
    let Some((object, description)) = describe_address(address) else {
        return 0;
    };
    // SAFETY: `dladdr1`'s contract.
    unsafe {
        info.write(description);
        match which {
            RTLD_DL_SYMENT => extra.write(
                object
                    .symbol_at(address)
                    .map_or(0, |symbol| symbol.entry_address()),
            ),
            RTLD_DL_LINKMAP => extra.write(object.handle()),
            _ => {}
        }
    }
    1
}

pub unsafe extern "C" fn info(handle: usize, request: c_int, result: *mut c_void) -> c_int {
    // SAFETY: `dlinfo`'s contract.
    report(
        by_handle(handle).and_then(|object| unsafe { answer(&object, request, result) }),
        -1,
    )
}

/// # Safety
/// `result` must point to what `request` fills.
unsafe fn answer(object: &Object, request: c_int, result: *mut c_void) -> Result<c_int> {
    const RTLD_DI_LMID: c_int = 1;
    const RTLD_DI_LINKMAP: c_int = 2;
    const RTLD_DI_SERINFO: c_int = 4;
    const RTLD_DI_SERINFOSIZE: c_int = 5;
    const RTLD_DI_ORIGIN: c_int = 6;
    const RTLD_DI_TLS_MODID: c_int = 9;
    const RTLD_DI_TLS_DATA: c_int = 10;
    const RTLD_DI_PHDR: c_int = 11;
    let (word, status) = match request {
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

fn tls_block(object: &Object) -> usize {
    match (&object.tls, object.tls_module()) {
        (Some(module), _) => module.existing_block().unwrap_or(0),
        (None, module) => tls::address(module, 0),
    }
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

type Callback = unsafe extern "C-unwind" fn(*const PhdrInfo, usize, *mut c_void) -> c_int;

/// The host's modules, then ours. No lock of ours is held during a callback, but ld.so's is:
/// callers such as older copies of libgcc keep caches that nothing else guards.
// musl's own is weak, and its unwinder can be reached in no other way.
#[cfg_attr(
    all(feature = "std", target_env = "musl"),
    unsafe(export_name = "dl_iterate_phdr")
)]
pub unsafe extern "C-unwind" fn iterate(callback: Callback, data: *mut c_void) -> c_int {
    // SAFETY: `dl_iterate_phdr`'s contract.
    let call = |info: &PhdrInfo| unsafe { callback(info, size_of::<PhdrInfo>(), data) };
    let mut status = 0;
    loader::with_host_locked(&mut || status = visit_modules(&call));
    status
}

fn visit_modules(call: &dyn Fn(&PhdrInfo) -> c_int) -> c_int {
    let (adds, subs) = DIRECTORY.read(|directory| directory.changes);
    let mut totals = (adds, subs);
    let mut status = host::iterate(&mut |info| {
        totals = (info.adds + adds, info.subs + subs);
        call(&PhdrInfo {
            adds: totals.0,
            subs: totals.1,
            ..*info
        })
    });
    let mut last = Id(0);
    while status == 0
        && let Some(object) = DIRECTORY.read(|directory| directory.mapped_after(last).cloned())
    {
        last = object.id;
        status = call(&PhdrInfo {
            bias: object.image.bias,
            path: object.path.as_ptr(),
            headers: object.image.headers.address as *const _,
            header_count: object.image.headers.count as u16,
            adds: totals.0,
            subs: totals.1,
            tls_module: object.tls_module(),
            tls_data: tls_block(&object),
        });
    }
    status
}

pub unsafe extern "C" fn find_object(address: usize, result: *mut FoundObject) -> c_int {
    let known = DIRECTORY.read(|directory| {
        let object = directory.by_address(address)?;
        let (image, range) = (&object.image, object.image.range());
        let eh_frame_header = image
            .layout
            .eh_frame_header
            .map_or(0, |header| image.address(header.start));
        object.is_present().then(|| FoundObject {
            flags: 0,
            start: range.start,
            end: range.end,
            link_map: object.handle(),
            eh_frame_header,
        })
    });
    known
        .or_else(|| host::find_object(address)?)
        .map_or(-1, |found| {
            // SAFETY: `_dl_find_object`'s contract.
            unsafe { result.write(found) };
            0
        })
}

//! `dl_iterate_phdr` and `_dl_find_object`, by which unwinders find each module's segments.

use crate::host::{self, FoundObject, PhdrInfo};
use crate::link::{DIRECTORY, Id, Object};
use crate::{loader, tls};
use core::ffi::{c_int, c_void};

#[cfg(not(target_os = "none"))]
type Callback = unsafe extern "C-unwind" fn(*const PhdrInfo, usize, *mut c_void) -> c_int;
/// Bare metal has no personality routine, which a call that may unwind would refer to.
#[cfg(target_os = "none")]
type Callback = unsafe extern "C" fn(*const PhdrInfo, usize, *mut c_void) -> c_int;

/// The host's modules, then ours. No lock of ours is held during a callback, but ld.so's is:
/// callers such as older copies of libgcc keep caches that nothing else guards.
// A static libc's own is weak, so the program's calls come here and its backtraces name our frames.
#[cfg_attr(
    all(feature = "std", target_feature = "crt-static"),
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

/// The calling thread's block of a module's TLS, or 0 if it has none yet.
pub fn tls_block(object: &Object) -> usize {
    match (&object.tls, object.tls_module()) {
        (Some(module), _) => module.existing_block().unwrap_or(0),
        (None, module) => tls::try_address(module, 0).unwrap_or(0),
    }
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
            // From glibc 2.42 on, a flag announces a further field, which is not copied.
            // SAFETY: `_dl_find_object`'s contract.
            unsafe { result.write(FoundObject { flags: 0, ..found }) };
            0
        })
}

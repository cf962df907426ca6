//! `dl_iterate_phdr` and `_dl_find_object`, by which unwinders find each module's segments.

use crate::host::{self, FoundObject, PhdrInfo};
use crate::link::{DIRECTORY, Id, Object, Visit};
use crate::loader;
use crate::os::PatientLock;
use core::ffi::{c_int, c_void};
use core::time::Duration;

#[cfg(not(target_os = "none"))]
type Callback = unsafe extern "C-unwind" fn(*const PhdrInfo, usize, *mut c_void) -> c_int;
/// Bare metal has no personality routine, which a call that may unwind would refer to.
#[cfg(target_os = "none")]
type Callback = unsafe extern "C" fn(*const PhdrInfo, usize, *mut c_void) -> c_int;

/// Keeps callbacks apart, as glibc does: older copies of libgcc have caches that nothing else guards.
/// Opens and closes never wait for it.
pub static WALK: PatientLock = PatientLock::new();

/// After this long a walk goes ahead. The one in its way may be waiting for a lock that the code
/// which this walk's signal handler has interrupted holds.
const PATIENCE: Duration = Duration::from_secs(1);

/// The host's modules, then ours. It does not touch the heap.
// A static libc's own is weak, so the program's calls come here and its backtraces name our frames.
#[cfg_attr(
    all(feature = "std", target_feature = "crt-static"),
    unsafe(export_name = "dl_iterate_phdr")
)]
pub unsafe extern "C-unwind" fn iterate(callback: Callback, data: *mut c_void) -> c_int {
    // SAFETY: `dl_iterate_phdr`'s contract.
    let call = |info: &PhdrInfo| unsafe { callback(info, size_of::<PhdrInfo>(), data) };
    let _walk = WALK.lock(PATIENCE);
    visit_modules(&call)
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
        && let Some(object) =
            DIRECTORY.read(|directory| directory.mapped_after(last).map(Visit::new))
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
    let block = match &object.tls {
        Some(module) => module.existing_block(),
        None => loader::tls_of_host_module(object),
    };
    block.unwrap_or(0)
}

pub unsafe extern "C" fn find_object(address: usize, result: *mut FoundObject) -> c_int {
    let known = DIRECTORY.read(|directory| {
        let object = directory.by_address(address)?;
        let (image, range) = (&object.image, object.image.range());
        let eh_frame_header = image
            .layout
            .eh_frame_header
            .map_or(0, |header| image.address(header.start));
        Some(FoundObject {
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

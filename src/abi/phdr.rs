//! `dl_iterate_phdr` and `_dl_find_object`, by which unwinders and tools find each module's segments.

use crate::host::{self, FoundObject, PhdrInfo};
use crate::link::Object;
use crate::loader;
use crate::os::PatientLock;
use crate::runtime::{copies, listing};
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
/// which this walk's signal handler has interrupted holds, as is likely if that code is ld.so.
fn patience() -> Duration {
    #[cfg(all(
        feature = "std",
        target_env = "gnu",
        not(target_feature = "crt-static")
    ))]
    if host::holds_list_lock() {
        return Duration::from_millis(10);
    }
    Duration::from_secs(1)
}

/// Whose `__tls_get_addr` the caller would pass a module's TLS id to.
#[derive(Clone, Copy, PartialEq)]
enum TlsIds {
    Ours,
    #[cfg(all(feature = "std", not(target_feature = "crt-static")))]
    TheSystems,
}

/// The host's modules, then ours, then those of other copies of sograft. It does not touch the heap.
// A static libc's own is weak, so the program's calls come here and its backtraces name our frames.
#[cfg_attr(
    all(feature = "std", target_feature = "crt-static"),
    unsafe(export_name = "dl_iterate_phdr")
)]
pub unsafe extern "C-unwind" fn iterate(callback: Callback, data: *mut c_void) -> c_int {
    // SAFETY: `dl_iterate_phdr`'s contract.
    let call = |info: &PhdrInfo| unsafe { callback(info, size_of::<PhdrInfo>(), data) };
    visit_modules(&call, TlsIds::Ours)
}

/// The same for one of ld.so's modules.
#[cfg(all(feature = "std", not(target_feature = "crt-static")))]
pub unsafe extern "C-unwind" fn iterate_for_host(callback: Callback, data: *mut c_void) -> c_int {
    // SAFETY: `dl_iterate_phdr`'s contract.
    let call = |info: &PhdrInfo| unsafe { callback(info, size_of::<PhdrInfo>(), data) };
    visit_modules(&call, TlsIds::TheSystems)
}

fn visit_modules(call: &dyn Fn(&PhdrInfo) -> c_int, ids: TlsIds) -> c_int {
    let _walk = WALK.lock(patience());
    let changes = copies::changes();
    let mut totals = changes;
    // An id that the caller's loader did not give out would crash it, so that is left out.
    let offer = |info: &PhdrInfo, [adds, subs]: [u64; 2], has_tls_id: bool| {
        call(&PhdrInfo {
            adds,
            subs,
            tls_module: if has_tls_id { info.tls_module } else { 0 },
            ..*info
        })
    };
    let mut status = host::iterate(&mut |info| {
        totals = [info.adds + changes[0], info.subs + changes[1]];
        offer(info, totals, true)
    });
    if status == 0 {
        status = listing::walk(&mut |info| offer(info, totals, ids == TlsIds::Ours));
    }
    if status == 0 {
        status = copies::walk_others(&mut |info| offer(info, totals, false));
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
    listing::find(address)
        .or_else(|| host::find_object(address)?)
        .or_else(|| copies::find_in_others(address))
        .map_or(-1, |found| {
            // From glibc 2.42 on, a flag announces a further field, which is not copied.
            // SAFETY: `_dl_find_object`'s contract.
            unsafe { result.write(FoundObject { flags: 0, ..found }) };
            0
        })
}

/// `_dl_get_tls_static_info`, which sanitizers look up and call without checking that it is there.
#[cfg(all(feature = "std", target_feature = "crt-static"))]
pub extern "C" fn static_tls_info(size: &mut usize, align: &mut usize) {
    let tls = loader::program().ok().and_then(|it| it.image.layout.tls);
    (*size, *align) = tls.map_or((0, 1), |tls| {
        (tls.size.next_multiple_of(tls.align), tls.align)
    });
}

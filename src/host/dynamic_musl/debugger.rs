//! A record for debuggers that has room for a second namespace, which musl's lacks.

use super::modules::{Debug, debug};
use crate::elf::Layout;
use crate::host::{LinkMap, Module, musl::set_dt_debug};
use crate::os::{Access, pages};
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// `struct r_debug_extended`, as words.
static RECORD: [AtomicUsize; 6] = [const { AtomicUsize::new(0) }; 6];

/// The `r_debug_extended` that debuggers read. The first call puts it in the program's `DT_DEBUG`,
/// with musl's list and musl's breakpoint, so that debuggers still follow the host's own opens.
pub fn debugger_record(_dt_debug: usize) -> Option<usize> {
    let [version, first, breakpoint, _state, loader_base, _next] = &RECORD;
    if version.load(SeqCst) == 0 {
        // SAFETY: musl sets these fields before any constructor runs, and never changes them.
        let musls: Debug = unsafe { debug().read_volatile() };
        first.store(musls.first, SeqCst);
        breakpoint.store(musls.breakpoint, SeqCst);
        loader_base.store(musls.loader_base, SeqCst);
        version.store(1, SeqCst);
        // SAFETY: the first link map is the program's.
        let dynamic = unsafe { (*(musls.first as *const LinkMap)).dynamic };
        super::iterate(&mut |info| {
            // SAFETY: the first module is the program.
            unsafe { publish(&Module::new(info), dynamic) };
            1
        });
    }
    Some(&raw const RECORD as usize)
}

/// # Safety
/// `dynamic` must be the address of the program's dynamic section.
unsafe fn publish(program: &Module<'_>, dynamic: usize) {
    let (layout, bias) = (Layout::read(program.headers), program.identity.bias);
    let sealed = layout.relro_pages(pages::size()).unwrap_or_default();
    // SAFETY: the pages were writable until musl sealed them, and only gain access for a moment.
    let protect = |write| unsafe {
        let access = Access {
            read: true,
            write,
            execute: false,
        };
        pages::protect(bias + sealed.start.0, sealed.size, access, 0)
    };
    // musl has written `DT_DEBUG` too, so the section is writable but for RELRO.
    if protect(true).is_ok() {
        // SAFETY: the caller's promise.
        unsafe { set_dt_debug(dynamic as *mut [usize; 2], &raw const RECORD as usize) };
        let _ = protect(false);
    }
}

//! A record for debuggers in a static musl program, which comes without one.

use super::{LinkMap, musl::set_dt_debug};
use crate::elf::Layout;
use crate::sync::SetOnce;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// `struct r_debug_extended`, as words. Debuggers find it by this name when there is no `DT_DEBUG`.
#[unsafe(export_name = "_r_debug")]
static RECORD: [AtomicUsize; 6] = [const { AtomicUsize::new(0) }; 6];

/// In a static program, debuggers put their breakpoint on the function of this name.
#[unsafe(export_name = "_dl_debug_state")]
#[inline(never)]
extern "C" fn changed() {
    // Keeps calls from being removed, and the body from being merged with another function's.
    core::hint::black_box(&RECORD);
}

/// The `r_debug_extended` that debuggers read. It lists the program alone.
pub fn debugger_record(_dt_debug: usize) -> Option<usize> {
    static PROGRAM: SetOnce<LinkMap> = SetOnce::new();
    let record = &raw const RECORD as usize;
    if PROGRAM.get().is_none() {
        super::modules(&mut |modules| {
            let (program, bias) = (&modules[0], modules[0].identity.bias);
            let dynamic = Layout::read(program.headers).dynamic;
            let dynamic = dynamic.map_or(0, |span| bias + span.start.0);
            let path = program.path.as_ptr() as usize;
            PROGRAM.set_with(|| {
                Some(LinkMap {
                    bias,
                    path,
                    dynamic,
                    ..LinkMap::default()
                })
            });
            // SAFETY: it is the program's dynamic section, which a static musl never protects.
            unsafe { set_dt_debug(dynamic as *mut [usize; 2], record) };
        });
        let [version, first, breakpoint, ..] = &RECORD;
        first.store(core::ptr::from_ref(PROGRAM.get()?) as usize, SeqCst);
        breakpoint.store(changed as *const () as usize, SeqCst);
        version.store(1, SeqCst);
    }
    Some(record)
}

/// `_r_debug`, which a dynamic linker would export.
pub fn debug_record_symbol() -> usize {
    debugger_record(0).unwrap_or(0)
}

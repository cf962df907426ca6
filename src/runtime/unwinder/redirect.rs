//! Points a dynamic host's unwinder at our view of the process.
#![forbid(unsafe_code)]

use crate::arch::{self, RelocationKind};
use crate::elf::{Purpose, Query};
use crate::error::Result;
use crate::link::Object;

/// Patches `module` if it holds an unwinder. `ours` is `_dl_find_object`, then `dl_iterate_phdr`.
pub fn redirect(module: &Object, ours: [usize; 2]) -> Result<()> {
    let is_unwinder = module
        .symbols
        .find(&Query::new(b"_Unwind_RaiseException", None, Purpose::Call))
        .is_some();
    // A program may have an unwinder linked in, but its `dl_iterate_phdr` is also the one that we
    // call.
    let is_program = module.path.is_empty();
    let is_ours = module.image.range().contains(&ours[0]);
    if !(is_unwinder || is_program) {
        return Ok(());
    }
    for relocation in module.relocations.imports() {
        if matches!(
            arch::relocation_kind(relocation.kind),
            Some(RelocationKind::JumpSlot | RelocationKind::GotEntry)
        ) {
            match module.symbols.name(module.symbols.get(relocation.symbol)?) {
                Some(b"_dl_find_object") => module.image.store(relocation.place, ours[0])?,
                Some(b"dl_iterate_phdr") if is_unwinder && !is_ours => {
                    module.image.store(relocation.place, ours[1])?
                }
                _ => {}
            }
        }
    }
    Ok(())
}

//! Points a few imports of a dynamic host's own modules at our functions: above all its unwinder's
//! ways to find a module, which would miss our libraries.
#![forbid(unsafe_code)]

use crate::arch::{self, RelocationKind};
use crate::error::Result;
use crate::host::{self, Lease};
use crate::image::Trust;
use crate::link::{Object, Services};

/// A module that the host has opened needs its lease.
pub fn redirect(
    module: &Object,
    lease: Option<&Lease>,
    services: &Services,
    _: Trust,
) -> Result<()> {
    for relocation in module.relocations.imports().filter(|_| host::IS_DYNAMIC) {
        let kind = arch::relocation_kind(relocation.kind);
        if matches!(
            kind,
            Some(RelocationKind::JumpSlot | RelocationKind::GotEntry)
        ) && let Some(symbol) = module.symbols.entry(relocation.symbol)
            && let Some(name) = module.symbols.name(symbol)
        {
            let ours = |current| (services.host_import)(name, module, current);
            module.image.replace_import(relocation.place, lease, ours)?;
        }
    }
    Ok(())
}

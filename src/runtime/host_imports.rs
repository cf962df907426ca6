//! Points a few imports of a dynamic host's own modules at our functions: above all the ways in which
//! its unwinder and its tools find a module, which would miss our libraries.

use super::copies;
use crate::arch::{self, RelocationKind};
use crate::elf::{Purpose, Query, Vaddr};
use crate::error::Result;
use crate::host::{self, Lease};
use crate::image::{Trust, lists_modules};
use crate::link::{Object, Services};
use alloc::{sync::Arc, vec::Vec};
use core::ffi::{c_char, c_int};

/// What one of the host's modules is to get.
#[derive(Clone, Copy)]
pub struct Needs {
    /// Its `dl_iterate_phdr` lists our libraries.
    pub listing: bool,
    /// It stands between loaded code and `dlopen` or its kin, so what it passes on must reach us.
    pub routes: bool,
}

impl Needs {
    /// By what the module is. Those that replace `malloc` or `dlopen` are sanitizers, profilers and
    /// overlays. The one that we are a part of has Rust's `std::backtrace`.
    pub fn of(module: &Object) -> Self {
        let replaces = |name: &[u8]| !module.is_runtime() && defines(module, name);
        let wraps = replaces(b"dlopen") || replaces(b"dlsym");
        Self {
            listing: wraps
                || replaces(b"malloc")
                || module.symbols.defines_unwinder()
                || module.image.range().contains(&host::own_address()),
            // One that came later is behind libc in every scope.
            routes: wraps && !module.may_unload(),
        }
    }

    fn covers(self, name: &[u8]) -> bool {
        match name {
            b"dl_iterate_phdr" => self.listing,
            b"_dl_find_object" | b"pthread_create" => true,
            _ => self.routes && name.starts_with(b"dl"),
        }
    }
}

fn defines(module: &Object, name: &[u8]) -> bool {
    let query = Query::new(name, None, Purpose::Call);
    module.symbols.find(&query).is_some()
}

/// The module's GOT entries for functions, each with its name.
fn slots(module: &Object) -> impl Iterator<Item = (&[u8], Vaddr)> {
    module.relocations.imports().filter_map(|relocation| {
        let kind = arch::relocation_kind(relocation.kind)?;
        let is_slot = matches!(kind, RelocationKind::JumpSlot | RelocationKind::GotEntry);
        let symbol = is_slot.then(|| module.symbols.entry(relocation.symbol))??;
        Some((module.symbols.name(symbol)?, relocation.place))
    })
}

/// A module that the host has opened needs its lease. Doing it twice changes nothing.
pub fn redirect(
    module: &Object,
    needs: Needs,
    lease: Option<&Lease>,
    services: &Services,
) -> Result<()> {
    // Wrappers pass calls on to one place, so only one copy of sograft can use them.
    let needs = Needs {
        routes: needs.routes && copies::is_first(),
        ..needs
    };
    copies::while_patching(|| {
        let mut changes = Vec::new();
        for (name, place) in slots(module).filter(|(name, _)| needs.covers(name)) {
            let current = module.image.import_at(place, lease)?;
            let ours = (services.host_import)(name, module, current);
            changes.extend(ours.filter(|&it| it != current).map(|it| (place, it)));
        }
        module.image.replace_imports(&changes, lease)?;
        if needs.routes {
            // A wrapper may have looked libc's functions up long ago.
            let choose = |current| (services.host_import)(b"", module, current);
            module.image.replace_pointers(lease, &choose);
        }
        Ok(())
    })
}

/// A tool's wrapper of `dlopen`, after which it reads the list of modules again.
#[derive(Clone, Copy)]
pub struct Listener(usize);

impl Listener {
    /// The first `dlopen` in the global scope, if one of those that come before libc's keeps a list.
    pub fn preloaded(global: &[Arc<Object>]) -> Option<Self> {
        let query = Query::new(b"dlopen", None, Purpose::Call);
        let definers = global.iter().filter(|it| it.find(&query).is_some());
        let mut wrappers = definers.take_while(|it| !it.is_runtime() && !it.may_unload());
        let first = wrappers.clone().next()?.find(&query)?.value.fixed()?;
        (wrappers.any(|it| lists_modules(&it.symbols))).then_some(Self(first))
    }

    /// What `tool` has put in place of the import of `dlopen` in one of `modules`. The tool must stay
    /// loaded for good.
    pub fn patched_in(modules: &[Arc<Object>], tool: &Object) -> Option<Self> {
        let mut lasting = modules.iter().filter(|module| !module.may_unload());
        lasting.find_map(|module| {
            let mut opens = slots(module).filter(|&(name, _)| name == b"dlopen");
            let target = module.image.import_at(opens.next()?.1, None).ok()?;
            tool.image.is_code(target).then_some(Self(target))
        })
    }

    /// Asks it for the program's own handle, which loads nothing. No lock of ours may be held.
    pub fn notify(self, _: Trust) {
        type Open = unsafe extern "C" fn(*const c_char, c_int) -> usize;
        const RTLD_LAZY: c_int = 1;
        // SAFETY: that is the function's type, and its module stays.
        unsafe { core::mem::transmute::<usize, Open>(self.0)(core::ptr::null(), RTLD_LAZY) };
    }
}

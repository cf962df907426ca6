//! The benchmark's probe on elf_loader.

#[path = "../compare/probe/mod.rs"]
mod probe;

use elf_loader::image::Module;
use elf_loader::linker::{GraphModule, LdCache, LoadResult, SearchConfig, SearchPathResolver};
use elf_loader::{AddressSpaceId, Domain, LinkContext, Linker, Loader as ElfLoader, host};
use elf_loader::{arch::NativeArch, input::PathBuf, tls::DefaultTlsResolver};
use probe::{Loader, names::Name};
use std::cell::RefCell;
use std::mem::ManuallyDrop;

/// The crate finds nothing in the process by itself. As in its own benchmark, these are imported
/// from glibc: what the process starts with, and libm, which needs libc's static TLS.
const HOST_LIBRARIES: [&str; 4] = [
    "libc.so.6",
    "libm.so.6",
    "libgcc_s.so.1",
    "ld-linux-x86-64.so.2",
];

struct State {
    context: LinkContext<(), NativeArch, DefaultTlsResolver>,
    linker: Linker<NativeArch, ElfLoader, SearchPathResolver>,
}

thread_local! {
    /// Made by the first open, and never dropped: libraries stay loaded until the exit.
    static STATE: ManuallyDrop<RefCell<State>> = ManuallyDrop::new(RefCell::new(or_fail(start())));
}

fn or_fail<T>(result: elf_loader::Result<T>) -> T {
    result.unwrap_or_else(|error| panic!("{error}"))
}

fn start() -> elf_loader::Result<State> {
    let cache = LdCache::load_system()?;
    let domain = Domain::native(AddressSpaceId::PROCESS).with_tls(DefaultTlsResolver::new())?;
    let mut context = LinkContext::new(domain.clone());
    for soname in HOST_LIBRARIES {
        let path = cache.candidates(soname).next().expect(soname);
        // SAFETY: these are the system's own libraries.
        let module = unsafe { host::open(&domain, path, soname) }?;
        let lease = context.insert(GraphModule::new(soname, module))?;
        context.pin(lease)?;
    }
    let resolver = SearchPathResolver::with_config(SearchConfig::new().cache(cache));
    let linker = Linker::new().with_resolver(resolver);
    Ok(State { context, linker })
}

struct Library {
    /// Kept here, so that a lookup does not pay for finding it in the context.
    module: elf_loader::image::ModuleHandle,
    _lease: Lease,
}

struct Lease(Option<LoadResult>);

impl Loader for Library {
    unsafe fn open(name: Name) -> Self {
        STATE.with(|state| {
            let State { context, linker } = &mut *state.borrow_mut();
            let loaded = or_fail(linker.run().load(context, PathBuf::from(name.as_str())));
            let group = or_fail(context.load_group(loaded.root()));
            Library {
                module: group.iter().next().unwrap().clone(),
                _lease: Lease(Some(loaded)),
            }
        })
    }

    /// It searches the library alone, without its dependencies.
    #[inline(always)]
    fn hit(&self, name: Name) -> usize {
        let module: &dyn Module = &*self.module;
        // SAFETY: only the address is used.
        let symbol = unsafe { module.get::<()>(name.as_str()) }.ok().flatten();
        symbol.map_or(0, |symbol| symbol.into_raw() as usize)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let loaded = self.0.take().unwrap();
        STATE.with(|state| drop(or_fail(loaded.release(&mut state.borrow_mut().context))));
    }
}

fn main() {
    probe::main::<Library>(&std::env::args().skip(3).collect::<Vec<_>>());
}

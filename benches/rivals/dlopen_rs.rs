//! The benchmark's probe on dlopen-rs.

#[path = "../compare/probe/mod.rs"]
mod probe;

use dlopen_rs::{ElfLibrary, OpenFlags};
use probe::{Loader, names::Name};

impl Loader for ElfLibrary {
    unsafe fn open(name: Name) -> Self {
        let flags = OpenFlags::RTLD_NOW | OpenFlags::RTLD_LOCAL;
        Self::dlopen(name.as_str(), flags).unwrap_or_else(|error| panic!("{error}"))
    }

    #[inline(always)]
    fn hit(&self, name: Name) -> usize {
        // SAFETY: only the address is used.
        unsafe { self.get::<()>(name.as_str()) }.map_or(0, |symbol| symbol.into_raw() as usize)
    }

    fn locate(address: usize) -> usize {
        let name = Self::dladdr(address).and_then(|info| info.symbol_name().map(str::as_ptr));
        name.map_or(0, |name| name as usize)
    }
}

fn main() {
    probe::main::<ElfLibrary>(&std::env::args().skip(3).collect::<Vec<_>>());
}

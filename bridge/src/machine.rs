//! The way to the parts of glibc that the machine has, which the loader hands to the bridge.

#![forbid(unsafe_code)]

use std::sync::OnceLock;

/// What the bridge needs in order to use the machine's iconv and NSS modules.
pub struct Machine {
    /// The directory of glibc's character set modules, if the machine has one.
    pub gconv_directory: fn() -> Option<Vec<u8>>,
    /// Opens a library by name or path, for good, and gives a handle.
    pub open: fn(name: &[u8]) -> Option<usize>,
    /// The address of a symbol in a library that `open` has given.
    pub find: fn(handle: usize, name: &[u8]) -> Option<usize>,
}

static MACHINE: OnceLock<&'static Machine> = OnceLock::new();

impl Machine {
    /// Makes this the way to the machine. Only the first call counts.
    pub fn attach(&'static self) {
        MACHINE.get_or_init(|| self);
    }

    #[cfg(target_env = "musl")]
    pub(crate) fn attached() -> Option<&'static Machine> {
        MACHINE.get().copied()
    }
}

/// One of the machine's libraries, which stays loaded.
#[cfg(target_env = "musl")]
#[derive(Clone, Copy)]
pub(crate) struct Module(usize);

#[cfg(target_env = "musl")]
impl Module {
    /// Runs the library's constructors, so the caller holds no lock that they might want.
    pub(crate) fn open(name: &[u8]) -> Option<Module> {
        (Machine::attached()?.open)(name).map(Module)
    }

    pub(crate) fn find(self, name: &[u8]) -> Option<usize> {
        (Machine::attached()?.find)(self.0, name)
    }
}

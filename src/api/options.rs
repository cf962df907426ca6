//! How to open a library.

use super::{Library, Name};
use crate::abi;
use crate::error::Result;
use crate::event::{Event, Observer};
use crate::image::Trust;
use crate::link::{Config, Filter};
use crate::loader::{self, Mode, Request};
use crate::memory::Memory;
use crate::search::Source;
use alloc::{sync::Arc, vec::Vec};
use core::ffi::c_void;
use core::fmt;

/// A builder for opens.
///
/// The five `RTLD_*` modes and the options for [reloading](Self::reloadable) apply to one open.
/// Everything else is kept by the libraries that the
/// open loads, and also governs their own `dlopen` and `dlsym` calls. A library that is already
/// loaded keeps what it was loaded with; a [`Namespace`](crate::Namespace) gives a new copy.
/// glibc's own parts, such as libm, serve every namespace and keep no options.
///
/// The allow-lists and deny-lists limit linking. They are no security boundary: native code can
/// make system calls and read memory without importing anything.
///
/// ```
/// let options = sograft::Options::new().search_dir("plugins").deny_imports(["system"]);
/// let error = options.dry_run("libabsent.so").unwrap_err();
/// assert_eq!(error.kind(), sograft::ErrorKind::NotFound);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(super) mode: Mode,
    pub(super) config: Arc<Config>,
}

fn names(names: impl IntoIterator<Item = impl Name>) -> impl Iterator<Item = Vec<u8>> {
    names.into_iter().map(|name| name.as_name().to_vec())
}

fn allow(filter: &mut Filter, more: impl IntoIterator<Item = impl Name>) {
    filter.allowed.get_or_insert_default().extend(names(more));
}

impl Options {
    /// Eager binding, a local scope and the system's search.
    pub fn new() -> Self {
        Self {
            mode: Mode::default(),
            config: Config::plain(),
        }
    }

    pub(super) fn configure(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(Arc::make_mut(&mut self.config));
        self
    }

    /// `RTLD_LAZY`: binds each function on its first call. If it is undefined then, the process
    /// ends with its name and status 127. An import list, or a library linked with `-z now`, binds eagerly
    /// anyway.
    pub fn lazy(mut self, lazy: bool) -> Self {
        self.mode.lazy = lazy;
        self
    }

    /// `RTLD_GLOBAL`: lets libraries that sograft opens later bind to this one and its
    /// dependencies.
    pub fn global(mut self, global: bool) -> Self {
        self.mode.global = global;
        self
    }

    /// `RTLD_NOLOAD`: succeeds only if the library is already loaded.
    pub fn no_load(mut self, no_load: bool) -> Self {
        self.mode.no_load = no_load;
        self
    }

    /// `RTLD_NODELETE`: keeps the library loaded until the process ends.
    pub fn no_delete(mut self, no_delete: bool) -> Self {
        self.mode.no_delete = no_delete;
        self
    }

    /// `RTLD_DEEPBIND`: binds to the library and its dependencies before the global scope.
    pub fn deep_bind(mut self, deep_bind: bool) -> Self {
        self.mode.deep_bind = deep_bind;
        self
    }

    /// Lets a plugin be unloaded and rebuilt at will: it sets the four options that follow.
    ///
    /// They apply to the library that is asked for, if this open loads it, and not to its
    /// dependencies.
    pub fn reloadable(self, reloadable: bool) -> Self {
        self.release_thread_locals(reloadable)
            .private_unique_symbols(reloadable)
            .ignore_no_delete(reloadable)
            .copy_file(reloadable)
    }

    /// Unloads the library although threads have used its `thread_local` objects or thread keys.
    ///
    /// The thread that unloads it runs its own destructors for them, ahead of the library's. Those of
    /// other threads never run, so whatever their objects own is leaked.
    pub fn release_thread_locals(mut self, release: bool) -> Self {
        self.mode.reloading.releases_thread_locals = release;
        self
    }

    /// Keeps the library's `STB_GNU_UNIQUE` symbols to itself, so that they do not pin it. g++ gives
    /// that binding to the static variables of inline functions and templates.
    ///
    /// One that the program or a dependency defines too is still shared with that. The dependencies
    /// that this open loads bind to the library only what nothing else defines.
    pub fn private_unique_symbols(mut self, private: bool) -> Self {
        self.mode.reloading.has_private_uniques = private;
        self
    }

    /// Unloads the library although it was linked with `-z nodelete`.
    pub fn ignore_no_delete(mut self, ignore: bool) -> Self {
        self.mode.reloading.ignores_no_delete = ignore;
        self
    }

    /// Reads the library's file in place of mapping it, so that it may be rewritten while loaded.
    pub fn copy_file(mut self, copy: bool) -> Self {
        self.mode.reloading.is_copied = copy;
        self
    }

    /// Binds an undefined function to a stub that aborts with its name, in place of failing.
    pub fn stub_missing(self, stub: bool) -> Self {
        self.configure(|config| config.stub_missing = stub)
    }

    /// In a static host, fails an open that imports a function which the machine's glibc has and
    /// the libc bridge lacks. By default that gets a stub, which aborts with its name if called.
    ///
    /// [`lazy`](Self::lazy) and [`stub_missing`](Self::stub_missing) still do what they say.
    pub fn refuse_libc_stubs(self, refuse: bool) -> Self {
        self.configure(|config| config.refuse_libc_stubs = refuse)
    }

    /// Adds a directory to search before all others, after those added earlier. glibc's own parts
    /// still come from beside the running libc.
    pub fn search_dir(self, directory: impl Name) -> Self {
        self.configure(|config| config.search.directories.push(directory.as_name().to_vec()))
    }

    /// Searches only the directories from [`search_dir`](Self::search_dir), and refuses a path
    /// that a library names outside them. Loaded libraries and libc's own parts are still found.
    pub fn only_search_dirs(self, only: bool) -> Self {
        self.configure(|config| config.search.only_directories = only)
    }

    /// Ignores `LD_LIBRARY_PATH`, `SOGRAFT_DEBUG_DIR` and `SOGRAFT_SHOW_TO_HOST`.
    pub fn ignore_environment(self, ignore: bool) -> Self {
        self.configure(|config| config.search.ignore_environment = ignore)
    }

    /// Opens `with`, a name or a path, wherever `name` is asked for.
    pub fn replace(self, name: impl Name, with: impl Name) -> Self {
        self.configure(|config| {
            _ = config
                .search
                .replacements
                .insert(name.as_name().to_vec(), with.as_name().to_vec())
        })
    }

    /// Asks `resolver` for each library that is not loaded yet. `None` leaves it to the search.
    ///
    /// It runs under the loader's lock, as an [`observer`](Self::observer) does.
    pub fn resolver(
        self,
        resolver: impl Fn(&[u8]) -> Option<Source<'static>> + Send + Sync + 'static,
    ) -> Self {
        self.configure(|config| config.search.resolver = Some(Arc::new(resolver)))
    }

    /// Binds references to `name` to `address`, ahead of every library and whatever the lists say.
    pub fn import(self, name: impl Name, address: *const c_void) -> Self {
        self.configure(|config| {
            _ = config
                .imports
                .insert(name.as_name().to_vec(), address as usize)
        })
    }

    /// Lets each library take only the listed symbols from other libraries. Calls add up.
    ///
    /// A weak import that is not allowed stays null. `__cxa_finalize` and `__tls_get_addr`,
    /// which compilers add, are always allowed.
    pub fn allow_imports(self, symbols: impl IntoIterator<Item = impl Name>) -> Self {
        self.configure(|config| allow(&mut config.import_filter, symbols))
    }

    /// Lets no library take these symbols from another.
    pub fn deny_imports(self, symbols: impl IntoIterator<Item = impl Name>) -> Self {
        self.configure(|config| config.import_filter.denied.extend(names(symbols)))
    }

    /// Lets libraries need or open only these, given by file name such as `libc.so.6`. Calls add
    /// up.
    pub fn allow_libraries(self, libraries: impl IntoIterator<Item = impl Name>) -> Self {
        self.configure(|config| allow(&mut config.library_filter, libraries))
    }

    /// Refuses libraries with these file names or SONAMEs.
    pub fn deny_libraries(self, libraries: impl IntoIterator<Item = impl Name>) -> Self {
        self.configure(|config| config.library_filter.denied.extend(names(libraries)))
    }

    /// Refuses a library whose relocations write to its code.
    pub fn refuse_text_relocations(self, refuse: bool) -> Self {
        self.configure(|config| config.refuse_text_relocations = refuse)
    }

    /// Refuses a library that asks for an executable stack.
    pub fn refuse_executable_stack(self, refuse: bool) -> Self {
        self.configure(|config| config.refuse_executable_stack = refuse)
    }

    /// Makes `dl_iterate_phdr` list sograft's libraries to every module of a dynamic host, from this
    /// open on and for good. Crash reporters and garbage collectors find modules that way.
    ///
    /// Without it, only unwinders, sanitizers, heap profilers and the module that holds sograft see
    /// them. `SOGRAFT_SHOW_TO_HOST=1` in the environment has the same effect.
    pub fn show_to_host(self, show: bool) -> Self {
        self.configure(|config| config.show_to_host = show)
    }

    /// Saves each library that has no path of its own in `directory`, so that debuggers, profilers
    /// and backtraces can name its functions. [`Library::path`] then gives the saved file, which
    /// nothing removes.
    ///
    /// `SOGRAFT_DEBUG_DIR` in the environment has the same effect.
    #[cfg(feature = "std")]
    pub fn debug_dir(self, directory: impl Name) -> Self {
        self.configure(|config| config.debug_directory = Some(directory.as_name().to_vec()))
    }

    /// Copies libraries into `memory`, in place of mapping them.
    pub fn memory(self, memory: impl Memory) -> Self {
        self.configure(|config| config.memory = Some(Arc::new(memory)))
    }

    /// Tells `observer` of each step.
    ///
    /// Except around constructors and destructors, it runs under the loader's lock. It may look up
    /// symbols there. An open fails with [`Reentered`](crate::ErrorKind::Reentered), a close is put
    /// off until this open ends, and waiting for a thread that needs the lock is a deadlock.
    pub fn observer(self, observer: impl Fn(&Event<'_>) + Send + Sync + 'static) -> Self {
        self.configure(|config| config.observer = Observer(Some(Arc::new(observer))))
    }

    /// Opens a library.
    ///
    /// # Errors
    /// As for [`Library::open`], or if these options forbid something that it needs.
    ///
    /// # Safety
    /// As for [`Library::open`]. Each [`import`](Self::import) must suit its name, for as long
    /// as the libraries are loaded.
    pub unsafe fn open<'a>(&self, source: impl Into<Source<'a>>) -> Result<Library> {
        // SAFETY: the caller's promise.
        let trust = unsafe { Trust::new() };
        loader::open(&self.request(source.into(), self.mode), trust).map(Library)
    }

    /// Finds, maps and eagerly binds everything as an open would, then undoes it.
    /// No code from the files runs, not even ifunc resolvers.
    ///
    /// The files are read and not mapped, so one that changes during the call gives an error at worst.
    ///
    /// # Errors
    /// One error that lists every missing library, version and symbol.
    pub fn dry_run<'a>(&self, source: impl Into<Source<'a>>) -> Result<()> {
        loader::dry_run(&self.request(
            source.into(),
            Mode {
                lazy: false,
                ..self.mode
            },
        ))
    }

    pub(super) fn request<'a>(&self, source: Source<'a>, mode: Mode) -> Request<'a> {
        Request {
            source,
            mode,
            config: self.config.clone(),
            caller: None,
            services: abi::services(),
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("mode", &self.mode)
            .field("namespace", &self.config.space.0)
            .finish_non_exhaustive()
    }
}

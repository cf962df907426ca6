//! Several libraries that are loaded and searched as one.

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::{CStr, c_void};
use core::fmt;
use core::ptr::NonNull;

use super::table::Sealed;
use super::{Candidates, Exports, Library, Name, Options, Symbol};
use crate::error::{Error, ErrorKind, Result, Text};

type Rename = Box<dyn Fn(&[u8]) -> Vec<u8> + Send + Sync>;
/// Takes the address of a `getProcAddress` function, and a name.
type Ask = Box<dyn Fn(NonNull<c_void>, &CStr) -> *mut c_void + Send + Sync>;

/// Tool libraries and the glue that calls them, with one lookup over them all.
///
/// A lookup is [renamed](BundleBuilder::rename), and then goes to the tool's own
/// [`getProcAddress`](BundleBuilder::proc_address), to each tool, to each glue library and to the
/// [fallback](BundleBuilder::fallback). Dropping the bundle closes its parts, last first.
///
/// ```
/// use sograft::{Bundle, Candidates, Library};
///
/// let builder = Bundle::builder()
///     .tool(Candidates::new().name("libm.so.6"))
///     .tool(Candidates::new().name("libaccelerator.so.2"))
///     .rename(|name| name.strip_suffix(b"Impl").unwrap_or(name).to_vec())
///     .fallback(Library::this()?);
/// // SAFETY: the libraries' constructors are sound to run.
/// let bundle = unsafe { builder.load() };
///
/// let loaded: Vec<_> = bundle.tools().iter().map(Result::is_ok).collect();
/// assert_eq!(loaded, [true, false]);
/// assert_eq!(bundle.address("cosImpl"), bundle.address("cos"));
/// # Ok::<(), sograft::Error>(())
/// ```
#[must_use = "dropping a bundle closes its libraries"]
pub struct Bundle {
    /// The tools, then the glue.
    parts: Vec<Result<Library>>,
    tool_count: usize,
    lookup: Lookup,
}

#[derive(Default)]
struct Lookup {
    rename: Option<Rename>,
    getters: Vec<(Vec<u8>, Ask)>,
    fallback: Option<Library>,
}

/// Describes a [`Bundle`].
#[derive(Default)]
#[must_use]
pub struct BundleBuilder {
    tools: Vec<Candidates>,
    glue: Vec<Candidates>,
    options: Options,
    lookup: Lookup,
}

impl BundleBuilder {
    /// Adds a tool library: one that the machine provides, under any of several names.
    pub fn tool(mut self, tool: Candidates) -> BundleBuilder {
        self.tools.push(tool);
        self
    }

    /// Adds a glue library. Glue is loaded after every tool, and not at all if each tool failed.
    pub fn glue(mut self, glue: Candidates) -> BundleBuilder {
        self.glue.push(glue);
        self
    }

    /// Opens every part with `options`.
    ///
    /// Parts are local by default. With [`Options::global`], glue can use a tool's symbols without
    /// naming the tool as a dependency.
    pub fn options(mut self, options: Options) -> BundleBuilder {
        self.options = options;
        self
    }

    /// Looks in `scope` for what the parts lack. [`Library::this`] gives the global lookup.
    pub fn fallback(mut self, scope: Library) -> BundleBuilder {
        self.lookup.fallback = Some(scope);
        self
    }

    /// Rewrites each name before it is looked up.
    pub fn rename(
        mut self,
        rename: impl Fn(&[u8]) -> Vec<u8> + Send + Sync + 'static,
    ) -> BundleBuilder {
        self.lookup.rename = Some(Box::new(rename));
        self
    }

    /// Asks the tool's own function `getter` for each unversioned name first, through `ask`.
    ///
    /// `ask` receives that function, as an `F`, and the name. It may change the name or add
    /// arguments, and returns null to leave the name to the libraries. Getters are asked in the
    /// order given, and one that no tool exports is passed over.
    pub fn proc_address<F: Copy>(
        mut self,
        getter: impl Name,
        ask: impl Fn(F, &CStr) -> *mut c_void + Send + Sync + 'static,
    ) -> BundleBuilder {
        // This runs only in a loaded bundle, and the caller of `load` vouches for `F`.
        let ask = move |getter, name: &CStr| ask(*Symbol::<F>::new(getter), name);
        let getter = getter.as_name().to_vec();
        self.lookup.getters.push((getter, Box::new(ask)));
        self
    }

    /// Loads each part that it can. [`Bundle::complete`] insists on them all.
    ///
    /// # Safety
    ///
    /// As for [`Options::open`], for each candidate. Each getter must have its stated type.
    pub unsafe fn load(self) -> Bundle {
        // SAFETY: the caller's contract.
        let open = |part: &Candidates| unsafe { part.open_with(&self.options) };
        let mut parts: Vec<_> = self.tools.iter().map(open).collect();
        let has_a_tool = parts.is_empty() || parts.iter().any(Result::is_ok);
        parts.extend(self.glue.iter().map(|glue| match has_a_tool {
            true => open(glue),
            false => Err(Error::new(
                ErrorKind::NotFound,
                "glue was not tried, as no tool loaded",
            )),
        }));
        Bundle {
            parts,
            tool_count: self.tools.len(),
            lookup: self.lookup,
        }
    }

    /// Hands the loading to `executor` as a job, and waits for that to finish.
    ///
    /// This suits libraries whose constructors must run on one particular thread.
    ///
    /// # Errors
    ///
    /// If the executor drops the job without finishing it.
    ///
    /// # Safety
    ///
    /// As for [`BundleBuilder::load`].
    #[cfg(feature = "std")]
    pub unsafe fn load_on(self, executor: impl FnOnce(Box<dyn FnOnce() + Send>)) -> Result<Bundle> {
        let (sender, receiver) = std::sync::mpsc::channel();
        // SAFETY: the caller's contract.
        executor(Box::new(move || drop(sender.send(unsafe { self.load() }))));
        let dropped = |_| {
            Error::new(
                ErrorKind::NotLoaded,
                "the executor dropped the bundle's job",
            )
        };
        receiver.recv().map_err(dropped)
    }
}

impl Bundle {
    /// An empty description.
    pub fn builder() -> BundleBuilder {
        BundleBuilder::default()
    }

    /// Each tool library or its error, in the order given.
    pub fn tools(&self) -> &[Result<Library>] {
        &self.parts[..self.tool_count]
    }

    /// Each glue library or its error, in the order given.
    pub fn glue(&self) -> &[Result<Library>] {
        &self.parts[self.tool_count..]
    }

    /// The bundle, if every part loaded.
    ///
    /// # Errors
    ///
    /// One error with the reason of each part that did not. The other parts are closed.
    pub fn complete(self) -> Result<Bundle> {
        let failures = || self.parts.iter().filter_map(|part| part.as_ref().err());
        let Some(kind) = failures().next().map(Error::kind) else {
            return Ok(self);
        };
        let error = Error::new(kind, "parts of the bundle did not load");
        Err(failures().fold(error, Error::because))
    }

    /// The address of `name`.
    pub fn address(&self, name: impl Name) -> Option<NonNull<c_void>> {
        self.find(name.as_name(), None)
    }

    /// The symbol `name`, as a `T`.
    ///
    /// # Errors
    ///
    /// If the lookup finds nothing.
    ///
    /// # Safety
    ///
    /// As for [`Library::sym`].
    pub unsafe fn sym<T>(&self, name: impl Name) -> Result<Symbol<'_, T>> {
        self.symbol(name.as_name(), None)
    }

    /// As [`sym`](Self::sym), for one version of the symbol. The `proc_address` hooks know nothing
    /// of versions, so they are not asked.
    ///
    /// # Errors
    ///
    /// If no part has the symbol in that version.
    ///
    /// # Safety
    ///
    /// As for [`Library::sym`].
    pub unsafe fn sym_version<T>(
        &self,
        name: impl Name,
        version: impl Name,
    ) -> Result<Symbol<'_, T>> {
        self.symbol(name.as_name(), Some(version.as_name()))
    }

    fn symbol<T>(&self, name: &[u8], version: Option<&[u8]>) -> Result<Symbol<'_, T>> {
        self.find(name, version).map(Symbol::new).ok_or_else(|| {
            let version = version.map(|version| format!(", version {}", Text(version)));
            let version = version.unwrap_or_default();
            let cause = format!("no part of the bundle defines {}{version}", Text(name));
            Error::new(ErrorKind::SymbolNotFound, cause).with_symbols([name.to_vec()].into())
        })
    }

    fn ask_the_tools(&self, name: &[u8]) -> Option<NonNull<c_void>> {
        self.lookup.getters.iter().find_map(|(getter, ask)| {
            let mut tools = self.tools().iter().flatten();
            let getter = tools.find_map(|tool| tool.address(getter))?;
            NonNull::new(ask(getter, &CString::new(name).ok()?))
        })
    }
}

impl Sealed for Bundle {
    fn prepare_for(&self, names: &[&str]) {
        let libraries = self
            .parts
            .iter()
            .flatten()
            .filter(|_| self.lookup.rename.is_none());
        libraries.for_each(|library| library.prepare_for(names));
    }
}

impl Exports for Bundle {
    fn find(&self, name: &[u8], version: Option<&[u8]>) -> Option<NonNull<c_void>> {
        let name = match &self.lookup.rename {
            Some(rename) => Cow::Owned(rename(name)),
            None => Cow::Borrowed(name),
        };
        let asked = version.is_none().then(|| self.ask_the_tools(&name));
        let mut libraries = self.parts.iter().flatten().chain(&self.lookup.fallback);
        let search = || libraries.find_map(|library| library.find(&name, version));
        asked.flatten().or_else(search)
    }

    fn path(&self) -> &CStr {
        let first = self.parts.iter().flatten().next();
        first.map_or(c"an empty bundle", Library::path)
    }
}

impl Drop for Bundle {
    fn drop(&mut self) {
        // Glue may call a tool from its destructors, through addresses that it looked up.
        while self.parts.pop().is_some() {}
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = out.debug_struct("Bundle");
        out.field("tools", &self.tools())
            .field("glue", &self.glue());
        out.finish_non_exhaustive()
    }
}

impl fmt::Debug for BundleBuilder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = out.debug_struct("BundleBuilder");
        out.field("tools", &self.tools).field("glue", &self.glue);
        out.finish_non_exhaustive()
    }
}

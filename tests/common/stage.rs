//! Tests of the Rust API that build their libraries, then use them in a new process.

use std::env;
use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::ptr::NonNull;

use sograft::{Error, Library, Options, Source};

use super::{Scratch, in_fresh_process_with};

const LOADER: &str = "SOGRAFT_TEST_LOADER";

/// The flag that lets a library find others in its own directory.
pub const BESIDE: &str = "-Wl,--enable-new-dtags,-rpath,$ORIGIN";

type Preparation = Box<dyn Fn(&mut Command)>;

/// The directory that the new process starts in, and how it is started.
pub struct Stage {
    scratch: Scratch,
    preparations: Vec<Preparation>,
}

impl Deref for Stage {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl Stage {
    /// Adjusts the command of the new process.
    pub fn prepare(&mut self, change: impl Fn(&mut Command) + 'static) {
        self.preparations.push(Box::new(change));
    }

    /// Sets a variable in its environment.
    pub fn env(&mut self, name: &'static str, value: impl AsRef<OsStr> + 'static) {
        self.prepare(move |command| _ = command.env(name, &value));
    }

    /// Builds a library whose `int value(void)` gives `value`.
    pub fn value(&self, name: &str, value: c_int, flags: &[&str]) -> PathBuf {
        let source = format!("int value(void) {{ return {value}; }}");
        self.c(name, &source, flags)
    }

    /// Builds a library whose `int ask(void)` gives the `value` that it is bound to.
    pub fn asker(&self, name: &str, flags: &[&str]) -> PathBuf {
        let source = "int value(void); int ask(void) { return value(); }";
        self.c(name, source, flags)
    }

    /// Builds `libNAME.so` from `source`, with a constructor and destructor that [`events`] shows.
    pub fn noisy(&self, name: &str, source: &str, flags: &[&str]) -> PathBuf {
        let source = format!("#define NAME \"{name}\"\n#include <linking/noisy.c>\n{source}");
        self.c(
            &format!("lib{name}.so"),
            &source,
            &[flags, &[BESIDE]].concat(),
        )
    }
}

/// What [`Stage::noisy`] libraries have run since the last call, such as `+first -first`.
pub fn events() -> String {
    let text = std::fs::read_to_string("events").unwrap_or_default();
    std::fs::write("events", "").unwrap();
    let mut words: Vec<_> = text.split_whitespace().collect();
    // A resolver runs once for each relocation, and linkers differ in how many they make.
    words.dedup_by(|word, previous| word == previous && word.starts_with('?'));
    words.join(" ")
}

#[track_caller]
fn play(loaders: &[Loader], build: impl FnOnce(&mut Stage), check: impl FnOnce(Loader)) {
    if let Ok(index) = env::var(LOADER) {
        in_fresh_process_with(|_| {}, || check(loaders[index.parse::<usize>().unwrap()]));
        return;
    }
    let mut stage = Stage {
        scratch: Scratch::new(),
        preparations: Vec::new(),
    };
    build(&mut stage);
    for (index, loader) in loaders.iter().enumerate() {
        println!("on {loader:?}");
        stage.write("events", "");
        let prepare = |command: &mut Command| {
            command.env(LOADER, index.to_string());
            command.env_remove("LD_LIBRARY_PATH");
            command.current_dir(stage.path());
            stage.preparations.iter().for_each(|step| step(command));
        };
        in_fresh_process_with(prepare, || {});
    }
}

/// Runs `build`, then `check` in a new process. Make it the test's only statement.
#[track_caller]
pub fn staged(build: impl FnOnce(&mut Stage), check: impl FnOnce()) {
    play(&[Loader::Sograft], build, |_| check());
}

/// As [`staged`], with one process for each loader: the system's proves the expectations right.
#[track_caller]
pub fn on_both_loaders(build: impl FnOnce(&mut Stage), check: impl FnOnce(Loader)) {
    play(&[Loader::System, Loader::Sograft], build, check);
}

/// One of the two loaders in a test's process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loader {
    /// glibc's `dlopen`.
    System,
    /// [`Options::open`].
    Sograft,
}

impl Loader {
    /// Opens a fixture with `RTLD_NOW`.
    #[track_caller]
    pub fn open(self, name: &str) -> Opened {
        self.try_open(name, libc::RTLD_NOW).unwrap()
    }

    /// Opens a fixture with `RTLD_NOW` and `flags`.
    #[track_caller]
    pub fn open_with(self, name: &str, flags: c_int) -> Opened {
        self.try_open(name, libc::RTLD_NOW | flags).unwrap()
    }

    /// Checks that an open with `RTLD_NOW` fails, and that the message mentions `culprit`.
    #[track_caller]
    pub fn refuses(self, name: &str, culprit: &str) {
        let message = self.try_open(name, libc::RTLD_NOW).unwrap_err();
        assert!(message.contains(culprit), "{message}");
    }

    /// Opens a fixture with `RTLD_*` flags, or gives the message.
    pub fn try_open(self, name: &str, flags: c_int) -> Result<Opened, String> {
        if self == Loader::System {
            let name = CString::new(name).unwrap();
            // SAFETY: the library is a fixture, and `dlerror` gives null or a C string.
            return unsafe {
                NonNull::new(libc::dlopen(name.as_ptr(), flags))
                    .map(Opened::System)
                    .ok_or_else(|| NonNull::new(libc::dlerror()))
                    .map_err(|text| format!("{:?}", text.map(|text| CStr::from_ptr(text.as_ptr()))))
            };
        }
        let options = Options::new()
            .lazy(flags & libc::RTLD_LAZY != 0)
            .global(flags & libc::RTLD_GLOBAL != 0)
            .no_load(flags & libc::RTLD_NOLOAD != 0)
            .no_delete(flags & libc::RTLD_NODELETE != 0)
            .deep_bind(flags & libc::RTLD_DEEPBIND != 0);
        let opened = options.try_load(name).map(Opened::Sograft);
        opened.map_err(|error| error.to_string())
    }
}

/// A library that either loader has opened. Dropping it closes it.
#[derive(Debug)]
pub enum Opened {
    /// A handle from `dlopen`.
    System(NonNull<c_void>),
    /// One of ours.
    Sograft(Library),
}

impl Opened {
    /// The address of one version of a symbol.
    pub fn find_version(&self, name: &str, version: &str) -> Option<NonNull<c_void>> {
        match self {
            Opened::Sograft(library) => library.address_version(name, version),
            Opened::System(handle) => {
                let [name, version] = [name, version].map(|text| CString::new(text).unwrap());
                // SAFETY: the handle is open.
                NonNull::new(unsafe {
                    libc::dlvsym(handle.as_ptr(), name.as_ptr(), version.as_ptr())
                })
            }
        }
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        if let Opened::System(handle) = self {
            // SAFETY: the handle is open, and is not used again.
            assert_eq!(unsafe { libc::dlclose(handle.as_ptr()) }, 0);
        }
    }
}

/// Calls a fixture's function that takes at most one `int`, and gives one.
pub fn call_at(address: NonNull<c_void>, argument: c_int) -> c_int {
    // SAFETY: that is the convention of the fixtures. A function ignores a spare argument.
    let function: extern "C-unwind" fn(c_int) -> c_int = unsafe { std::mem::transmute(address) };
    function(argument)
}

/// Access to a fixture's symbols.
pub trait Exports {
    /// The address of a symbol.
    fn find(&self, name: &str) -> Option<NonNull<c_void>>;

    /// The address of a symbol that must exist.
    #[track_caller]
    fn at(&self, name: &str) -> usize {
        self.find(name).expect(name).as_ptr() as usize
    }

    /// Calls `int name(int)`.
    #[track_caller]
    fn call_with(&self, name: &str, argument: c_int) -> c_int {
        call_at(self.find(name).expect(name), argument)
    }

    /// Calls `int name(void)`.
    #[track_caller]
    fn call(&self, name: &str) -> c_int {
        self.call_with(name, 0)
    }

    /// Calls `const char *name(const char *)`. Null gives `None`.
    #[track_caller]
    fn call_text(&self, name: &str, argument: &str) -> Option<String> {
        type Function = extern "C" fn(*const libc::c_char) -> *const libc::c_char;
        let argument = CString::new(argument).unwrap();
        // SAFETY: that is the convention of the fixtures.
        unsafe {
            let text = std::mem::transmute::<usize, Function>(self.at(name))(argument.as_ptr());
            (!text.is_null()).then(|| CStr::from_ptr(text).to_str().unwrap().to_owned())
        }
    }
}

impl Exports for Library {
    fn find(&self, name: &str) -> Option<NonNull<c_void>> {
        self.address(name)
    }
}

impl Exports for Opened {
    fn find(&self, name: &str) -> Option<NonNull<c_void>> {
        match self {
            Opened::Sograft(library) => library.address(name),
            Opened::System(handle) => {
                let name = CString::new(name).unwrap();
                // SAFETY: the handle is open.
                NonNull::new(unsafe { libc::dlsym(handle.as_ptr(), name.as_ptr()) })
            }
        }
    }
}

/// Opening fixtures, whose code the tests vouch for.
pub trait Load {
    /// Opens a fixture.
    fn try_load<'a>(&self, source: impl Into<Source<'a>>) -> Result<Library, Error>;

    /// Opens a fixture that must open.
    #[track_caller]
    fn load<'a>(&self, source: impl Into<Source<'a>>) -> Library {
        self.try_load(source).unwrap()
    }

    /// The error of a fixture that must not open.
    #[track_caller]
    fn refusal<'a>(&self, source: impl Into<Source<'a>>) -> Error {
        self.try_load(source).unwrap_err()
    }
}

impl Load for Options {
    fn try_load<'a>(&self, source: impl Into<Source<'a>>) -> Result<Library, Error> {
        // SAFETY: the library is a fixture.
        unsafe { self.open(source) }
    }
}

impl Load for sograft::Namespace {
    fn try_load<'a>(&self, source: impl Into<Source<'a>>) -> Result<Library, Error> {
        // SAFETY: the library is a fixture.
        unsafe { self.open(source) }
    }
}

/// Opens a fixture with the default options.
#[track_caller]
pub fn load<'a>(source: impl Into<Source<'a>>) -> Library {
    Options::new().load(source)
}

/// Names from an error or an event, as sorted text.
pub fn sorted<'a>(names: impl IntoIterator<Item = &'a [u8]>) -> Vec<&'a str> {
    let mut names: Vec<_> = names
        .into_iter()
        .map(|name| str::from_utf8(name).unwrap())
        .collect();
    names.sort_unstable();
    names
}

//! Running a program in this process.

use super::{Name, Options};
use crate::error::{Error, Text};
use crate::exec;
use crate::image::Trust;
use alloc::{vec, vec::Vec};
use core::fmt;

/// A dynamically linked program, which [`exec`](Self::exec) links and runs in place of this one.
///
/// Unlike `execve`, it keeps the process's memory and libc. So the program needs no ld.so, and
/// [`Options`] can watch or change how it is linked.
///
/// ```no_run
/// let ls = sograft::Program::new("ls").args(["-l", "/"]);
/// // SAFETY: ls is sound, and this program has one thread.
/// let error = unsafe { ls.exec() };
/// eprintln!("{error}");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Program {
    name: Vec<u8>,
    /// Its `argv`, which is never empty.
    words: Vec<Vec<u8>>,
    options: Options,
    keeps_sigpipe: bool,
}

impl Program {
    /// The program or `#!` script at this path, or with this name on `PATH` if it holds no `/`.
    pub fn new(name: impl Name) -> Self {
        let name = name.as_name().to_vec();
        Self {
            words: vec![name.clone()],
            name,
            options: Options::new().lazy(true),
            keeps_sigpipe: false,
        }
    }

    /// Adds an argument.
    pub fn arg(self, argument: impl Name) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Name>) -> Self {
        let arguments = arguments.into_iter();
        self.words.extend(arguments.map(|it| it.as_name().to_vec()));
        self
    }

    /// Sets `argv[0]`, which is otherwise the name as given.
    pub fn arg0(mut self, name: impl Name) -> Self {
        self.words[0] = name.as_name().to_vec();
        self
    }

    /// How to link the program and what it loads. The default is [lazily](Options::lazy), as the
    /// system does. Of the `RTLD_*` modes, only that one has an effect.
    pub fn options(mut self, options: Options) -> Self {
        self.options = options;
        self
    }

    /// Leaves `SIGPIPE` ignored if it is. By default it gets its usual action back, because Rust's
    /// own start-up ignores it.
    pub fn keep_sigpipe(mut self, keep: bool) -> Self {
        self.keeps_sigpipe = keep;
        self
    }

    /// Runs the program on the calling thread, with this process's environment and descriptors. The
    /// process ends as the program does, and no Rust destructor of the caller's runs.
    ///
    /// It returns only if the program cannot be found or linked, before any of it has run. The
    /// error is [`Unsupported`](crate::ErrorKind::Unsupported) on any CPU but x86-64.
    ///
    /// # Safety
    /// As for [`Options::open`], for the program and its libraries. libc's variables move into the
    /// program, so no other thread may be using libc or the environment during the call.
    #[must_use]
    pub unsafe fn exec(&self) -> Error {
        let request = (self.options).request((&self.name).into(), self.options.mode);
        // SAFETY: the caller's promise.
        exec::exec(request, &self.words, self.keeps_sigpipe, unsafe {
            Trust::new()
        })
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Program({})", Text(&self.name))
    }
}

//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};
use sograft::Options;

use crate::stubs::plain_word;

/// Load, run and diagnose ELF shared objects without the system's loader.
#[derive(Parser)]
#[command(
    name = "sograft",
    version,
    after_help = "\
check, tree, explain, inspect and stubs run no code from the file. The other verbs do.

Examples:
  sograft call libz.so.1 zlibVersion --returns str
  sograft tree libcurl.so.4
  sograft explain ./libplugin.so"
)]
pub enum Verb {
    /// Open a library with every symbol bound, then close it
    #[command(after_help = "\
Examples:
  sograft load libz.so.1
  sograft load -L ./lib ./libplugin.so")]
    Load(Load),

    /// Open a library, call its main(argc, argv, envp) and exit with the result
    #[command(after_help = "\
Examples:
  sograft run ./app.so --verbose input.txt
  sograft run --global ./embeds-python.so")]
    Run(Run),

    /// Run a dynamically linked program in this process, and end as it does
    #[command(after_help = "\
Examples:
  sograft exec ls -l
  sograft exec -L ./lib ./app input.txt")]
    Exec(Exec),

    /// Call one function and print its result
    #[command(after_help = "\
An argument is an integer (42, -1, 0xff), a double (2.0, 1e-3) or else a string.
A prefix settles it: int:7, float:2, f32:0.5, str:42. A null pointer is 0.
A word that looks like an option needs its prefix: int:-0x10, float:-1e-3, str:-v.

Examples:
  sograft call libz.so.1 zlibVersion --returns str
  sograft call libz.so.1 crc32 0 hello 5 --returns ulong
  sograft call libm.so.6 pow 2.0 0.5 --returns float")]
    Call(Call),

    /// Check that files exist and, with True, that each one's SONAME is its file name
    #[command(after_help = "\
Examples:
  sograft check /usr/local/cuda/lib64/libnvrtc.so.12 True ./libstatic.a False")]
    Check(Check),

    /// Show the libraries that one needs, and why each file was chosen
    #[command(after_help = "\
Examples:
  sograft tree libcurl.so.4
  sograft tree --dot libcurl.so.4 | dot -Tsvg > curl.svg")]
    Tree(Tree),

    /// Say why a library will not load, or where a symbol binds and what that shadows
    #[command(after_help = "\
Examples:
  sograft explain ./libplugin.so
  sograft explain libcurl.so.4 inflate
  sograft explain libstdc++.so.6 'operator new'")]
    Explain(Explain),

    /// List the name, dependencies and exports of an ELF, PE or Mach-O file
    #[command(after_help = "\
For ELF the report adds versions, thread-local storage and hardening.

Examples:
  sograft inspect /usr/lib/x86_64-linux-gnu/libz.so.1
  sograft inspect --json OpenCL.dll")]
    Inspect(Inspect),

    /// Open and close a library, and print the time per phase and library
    #[command(after_help = "\
Examples:
  sograft trace libcurl.so.4
  sograft trace --chrome curl.json libcurl.so.4")]
    Trace(Trace),

    /// Write a static archive whose functions open a shared library at first use
    #[command(after_help = "\
For libz.so.1 it writes DIR/libz.a and DIR/z.pc. A program links with them as it would with the
library, and needs the library only when it calls it.

Examples:
  sograft stubs libz.so.1 -o stubs
  sograft stubs libasound.so.2 -o stubs --package alsa")]
    Stubs(Stubs),
}

/// Where libraries are looked for.
#[derive(Args)]
pub struct Search {
    /// Look for libraries in DIR first; may be repeated
    #[arg(short = 'L', long = "search-dir", value_name = "DIR")]
    dirs: Vec<PathBuf>,
}

impl Search {
    pub fn apply(&self, options: Options) -> Options {
        self.dirs.iter().fold(options, Options::search_dir)
    }
}

/// How a library is opened.
#[derive(Args)]
pub struct Mode {
    #[command(flatten)]
    search: Search,
    /// Bind each function on its first call
    #[arg(long)]
    lazy: bool,
    /// Offer the library's symbols to libraries opened later
    #[arg(long)]
    global: bool,
    /// Bind a missing function to a stub that aborts with its name
    #[arg(long)]
    stub_missing: bool,
    /// In a static build, fail where a function of the machine's libc would get such a stub
    #[arg(long)]
    refuse_libc_stubs: bool,
}

impl Mode {
    pub fn options(&self) -> Options {
        let options = self.search.apply(Options::new()).lazy(self.lazy);
        let options = options.global(self.global).stub_missing(self.stub_missing);
        options.refuse_libc_stubs(self.refuse_libc_stubs)
    }
}

#[derive(Args)]
pub struct Load {
    #[command(flatten)]
    pub mode: Mode,
    /// A library's name or path
    pub lib: OsString,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub mode: Mode,
    /// A library's name or path, then its arguments, which it receives as they are
    #[arg(value_names = ["LIB", "ARG"], num_args = 1.., required = true, trailing_var_arg = true)]
    pub words: Vec<OsString>,
}

#[derive(Args)]
pub struct Exec {
    #[command(flatten)]
    search: Search,
    /// Bind every function before the program starts, as LD_BIND_NOW does
    #[arg(long)]
    now: bool,
    /// Give the program NAME as its argv[0]
    #[arg(long, value_name = "NAME")]
    pub argv0: Option<OsString>,
    /// A program's path, or its name on PATH, then its arguments, which it receives as they are
    #[arg(value_names = ["PROGRAM", "ARG"], num_args = 1.., required = true, trailing_var_arg = true)]
    pub words: Vec<OsString>,
}

impl Exec {
    pub fn options(&self) -> Options {
        let is_asked = std::env::var_os("LD_BIND_NOW").is_some_and(|value| !value.is_empty());
        let options = self.search.apply(Options::new());
        options.lazy(!(self.now || is_asked))
    }
}

#[derive(Args)]
pub struct Call {
    #[command(flatten)]
    pub load: Load,
    /// The function's name, or NAME@VERSION
    pub function: OsString,
    /// Integers, floats and strings
    #[arg(value_name = "ARG", allow_negative_numbers = true)]
    pub args: Vec<OsString>,
    /// The C type of the result
    #[arg(long, value_name = "TYPE")]
    pub returns: Returns,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Returns {
    /// int
    Int,
    /// unsigned int
    Uint,
    /// long, ssize_t, int64_t
    Long,
    /// unsigned long, size_t, uint64_t
    Ulong,
    /// double
    Float,
    /// float
    F32,
    /// const char *
    Str,
    /// void *, printed in hexadecimal
    Ptr,
    /// Nothing is printed
    Void,
}

#[derive(Args)]
pub struct Check {
    /// Pairs of a path and True or False
    #[arg(value_name = "PATH True|False")]
    pub words: Vec<OsString>,
}

#[derive(Args)]
pub struct Tree {
    #[command(flatten)]
    pub search: Search,
    /// A library's name or path
    pub lib: OsString,
    /// List the files that were passed over for libraries that were found, too
    #[arg(long)]
    pub tried: bool,
    /// Print a Graphviz graph
    #[arg(long, conflicts_with = "json")]
    pub dot: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    pub search: Search,
    /// A library's name or path
    pub lib: OsString,
    /// A symbol, as it is in the file or demangled, with or without parameters
    pub symbol: Option<OsString>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Inspect {
    /// The file's path
    pub file: PathBuf,
    /// The image to read in a universal Mach-O file [default: the first]
    #[arg(long, value_name = "NAME")]
    pub machine: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Trace {
    #[command(flatten)]
    pub load: Load,
    /// Write a trace for chrome://tracing or Perfetto to FILE
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    pub chrome: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Stubs {
    #[command(flatten)]
    pub search: Search,
    /// A library's name or path
    pub lib: OsString,
    /// The directory to write to; it is created if need be
    #[arg(short, long, value_name = "DIR")]
    pub output: PathBuf,
    /// Write NAME.pc too, for a build that asks pkg-config for NAME; may be repeated
    #[arg(long = "package", value_name = "NAME", value_parser = plain_word)]
    pub packages: Vec<String>,
    /// The version that pkg-config reports [default: what follows .so. in the SONAME]
    #[arg(long, value_name = "VERSION", value_parser = plain_word)]
    pub package_version: Option<String>,
}

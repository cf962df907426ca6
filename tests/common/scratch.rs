//! A directory per test, and the compilers that fill it.

use std::env::consts::ARCH;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{emulator, repository, run, test_name};

/// The path of a file under `fixtures/`.
pub fn fixture(path: &str) -> PathBuf {
    repository("fixtures").join(path)
}

/// The C compiler for the machine that this test was built for.
pub fn c_compiler() -> Command {
    compiler("cc", "gcc")
}

/// The C++ compiler for the machine that this test was built for.
pub fn cxx_compiler() -> Command {
    compiler("c++", "g++")
}

fn compiler(native: &str, cross: &str) -> Command {
    if emulator().is_empty() {
        Command::new(native)
    } else {
        let mut command = Command::new(cross);
        command.env("PATH", tool_path());
        command
    }
}

/// A `PATH` on which `gcc` and `g++` build for the machine that this test was built for, and
/// find lld and mold. `cc` still builds for the machine that runs the tools.
pub fn tool_path() -> String {
    let path = std::env::var("PATH").expect("PATH is not set");
    if emulator().is_empty() {
        return path;
    }
    let tools = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{ARCH}-tools"));
    fs::create_dir_all(&tools).expect("cannot create a directory");
    let compilers = ["gcc", "g++"].map(|tool| (tool.to_owned(), fixture("cross-compiler")));
    let linkers = ["ld.lld", "ld.mold"].map(|tool| {
        (
            format!("{ARCH}-linux-gnu-{tool}"),
            Path::new("/usr/bin").join(tool),
        )
    });
    for (name, tool) in compilers.into_iter().chain(linkers) {
        // It fails once another test has made the link.
        let _ = symlink(tool, tools.join(name));
    }
    format!("{}:{path}", tools.display())
}

/// An empty directory under cargo's target directory. It stays afterwards, for debugging.
pub struct Scratch {
    path: PathBuf,
}

impl Scratch {
    /// The directory of the running test, emptied.
    pub fn new() -> Scratch {
        Scratch::named(&test_name().replace("::", "."))
    }

    /// An emptied directory under a name that no other test of this file uses.
    pub fn named(name: &str) -> Scratch {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join(env!("CARGO_CRATE_NAME"))
            .join(name);
        if path.exists() {
            fs::remove_dir_all(&path).expect("cannot empty the scratch directory");
        }
        fs::create_dir_all(&path).expect("cannot create the scratch directory");
        Scratch { path }
    }

    /// The directory's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The absolute path of `name` in the directory. Its parent directories are created.
    pub fn join(&self, name: &str) -> PathBuf {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap()).expect("cannot create a directory");
        path
    }

    /// Writes a file and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        fs::write(&path, contents).expect("cannot write a scratch file");
        path
    }

    /// Builds the shared object `name` from C source text. `flags` are as for [`Self::compile`].
    pub fn c(&self, name: &str, source: &str, flags: &[&str]) -> PathBuf {
        self.compile(name, self.write(&format!("{name}.c"), source), flags)
    }

    /// Builds the shared object `name` from C++ source text.
    pub fn cxx(&self, name: &str, source: &str, flags: &[&str]) -> PathBuf {
        self.compile(name, self.write(&format!("{name}.cc"), source), flags)
    }

    /// Builds the shared object `name` from a source file, as C++ if that ends in `.cc`.
    ///
    /// The compiler runs in this directory and searches it for `-l` libraries, each of which
    /// becomes a `DT_NEEDED`. No run path is set: pass `-Wl,-rpath,$ORIGIN` for one.
    pub fn compile(&self, name: &str, source: impl AsRef<Path>, flags: &[&str]) -> PathBuf {
        let shared = ["-fPIC", "-shared"];
        self.program(name, source, &[&shared, flags].concat())
    }

    /// Builds the executable `name`, as [`Self::compile`] builds a shared object.
    pub fn program(&self, name: &str, source: impl AsRef<Path>, flags: &[&str]) -> PathBuf {
        let (source, output) = (source.as_ref(), self.join(name));
        let is_cxx = source.extension().is_some_and(|suffix| suffix == "cc");
        let mut compiler = if is_cxx { cxx_compiler() } else { c_compiler() };
        compiler
            .current_dir(&self.path)
            .args(["-O1", "-Wall", "-L.", "-Wl,--no-as-needed", "-I"])
            .args([fixture("").as_path(), source])
            .arg("-o")
            .arg(&output)
            .args(flags);
        run(&mut compiler).success();
        output
    }
}

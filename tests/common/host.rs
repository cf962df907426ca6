//! The programs that offer `load LIB` and `run LIB`: the system loader, and sograft linked three
//! ways.

use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use super::{Scratch, c_compiler, fixture, repository, run, run_for, rust_target, target_command};

/// A program that loads libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host {
    /// `fixtures/system-host.c`: the system's own loader, as the oracle.
    System,
    /// The `sograft` command as cargo built it for this test. Needs the feature `cli`.
    Dynamic,
    /// The `sograft` command, statically linked with glibc.
    StaticGlibc,
    /// The `sograft` command, statically linked with musl.
    StaticMusl,
}

impl Host {
    /// The host's executable, brought up to date on first use.
    pub fn path(self) -> &'static Path {
        static PATHS: [OnceLock<PathBuf>; 4] = [const { OnceLock::new() }; 4];
        PATHS[self as usize].get_or_init(|| match self {
            Host::System => build_oracle(),
            Host::Dynamic => option_env!("CARGO_BIN_EXE_sograft")
                .filter(|_| cfg!(feature = "cli"))
                .expect("this test needs --features cli")
                .into(),
            Host::StaticGlibc => build_static("gnu"),
            Host::StaticMusl => build_static("musl"),
        })
    }

    /// Compiles a Rust program against the library that a static host is built from.
    pub fn link(self, source: &Path, scratch: &Scratch) -> PathBuf {
        let built = self.path().parent().unwrap();
        let target = built.parent().and_then(Path::file_name).unwrap();
        build_statically(target.to_str().unwrap(), &["--lib"]);
        let (program, mut rustc) = (scratch.join("host"), Command::new("rustc"));
        rustc
            .current_dir(built)
            .args([source, Path::new("-o"), &program])
            .args(["--edition=2024", "-Ctarget-feature=+crt-static"])
            .args([
                "--extern",
                "sograft=libsograft.rlib",
                "-Ldeps",
                "-L../../debug/deps",
            ])
            .arg("--target")
            .arg(target);
        run(&mut rustc).success();
        program
    }

    /// A command for the host, without the library path that cargo sets for tests.
    pub fn command(self) -> Command {
        let mut command = target_command(self.path());
        command.env_remove("LD_LIBRARY_PATH");
        command
    }

    /// The command `HOST run LIBRARY`, started in the library's directory.
    pub fn run_command(self, library: &Path) -> Command {
        let mut command = self.command();
        command.arg("run").arg(library);
        command.current_dir(library.parent().unwrap());
        command
    }
}

/// The executable of [`Host::System`].
pub fn oracle() -> &'static Path {
    Host::System.path()
}

fn build_oracle() -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("system-host-{ARCH}"));
    // Another test process may be running the old file, so replace it in one step.
    let staged = path.with_extension(std::process::id().to_string());
    run(c_compiler()
        .arg(fixture("system-host.c"))
        .args(["-O2", "-Wl,--no-as-needed", "-lgcc_s", "-ldl", "-o"])
        .arg(&staged))
    .success();
    fs::rename(staged, &path).expect("cannot install the oracle");
    path
}

fn build_static(libc: &str) -> PathBuf {
    // scripts/test-distros builds the hosts, and then runs the tests where there is no cargo.
    if let Some(directory) = std::env::var_os("SOGRAFT_STATIC_HOSTS") {
        return Path::new(&directory).join(libc);
    }
    build_statically(&rust_target(libc), &["--bin", "sograft"]).join("sograft")
}

/// Gives the directory of the results.
fn build_statically(target: &str, what: &[&str]) -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(repository(""))
        .env("RUSTFLAGS", "-C target-feature=+crt-static")
        .args(["build", "--features", "cli"])
        .args(what)
        .args(["--target", target, "--target-dir"])
        .arg(directory);
    run_for(&mut cargo, 1200).success();
    directory.join(target).join("debug")
}

/// Defines the tests `system::NAME`, `dynamic::NAME`, `static_glibc::NAME` and
/// `static_musl::NAME` for each function `fn NAME(host: Host)`, so that a filter selects a host.
///
/// A name may carry an `#[ignore = "..."]`, which then holds on every host.
#[macro_export]
macro_rules! on_each_host {
    (@host $module:ident $host:ident $needs:tt $($(#[$own:meta])* $test:ident),* $(,)?) => {
        // A test may be ignored both for its own reason and for the host's.
        #[allow(unused_attributes)]
        mod $module {
            $($crate::on_each_host!(@test $host $needs $(#[$own])* $test);)*
        }
    };
    (@test $host:ident [$($needs:meta)?] $(#[$own:meta])* $test:ident) => {
        #[test]
        $(#[$own])*
        $(#[$needs])?
        fn $test() {
            super::$test($crate::common::Host::$host);
        }
    };
    ($($tests:tt)*) => {
        $crate::on_each_host!(@host system System [] $($tests)*);
        $crate::on_each_host!(@host dynamic Dynamic
            [cfg_attr(not(feature = "cli"), ignore = "needs --features cli; run by scripts/test")]
            $($tests)*);
        $crate::on_each_host!(@host static_glibc StaticGlibc
            [ignore = "needs a static build; run by scripts/test"] $($tests)*);
        #[cfg(not(target_arch = "riscv64"))]
        $crate::on_each_host!(@host static_musl StaticMusl
            [ignore = "needs the musl target; run by scripts/test"] $($tests)*);
    };
}

//! Building a workload of `fixtures/workloads`, running it on a host, and checking who loaded it.
#![allow(dead_code, reason = "each test program uses a part")]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::{Finished, Host, Scratch, fixture, library_directory, run, run_for};

/// Some programs compile much of themselves as they start.
const SECONDS: u64 = 300;

pub fn source(name: &str) -> PathBuf {
    fixture("workloads").join(name)
}

/// One run of a workload.
pub struct Workload {
    host: Host,
    pub scratch: Scratch,
}

impl Workload {
    pub fn new(host: Host) -> Workload {
        let scratch = Scratch::new();
        Workload { host, scratch }
    }

    /// Runs a build tool in the scratch directory, on a file of the workloads.
    pub fn prepare(self, tool: &str, arguments: &[&str], file: &str) -> Workload {
        let mut tool = Command::new(tool);
        tool.args(arguments).arg(source(file));
        run(tool.current_dir(self.scratch.path())).success();
        self
    }

    /// Builds `main.so` and returns the command that runs it.
    pub fn command(&self, file: &str, flags: &[&str]) -> Command {
        let library = self.scratch.compile("main.so", source(file), flags);
        let mut command = self.host.run_command(&library);
        // Drivers cache compiled kernels under the home directory, and must compile every time.
        command.env("HOME", self.scratch.path());
        command.env("XDG_CACHE_HOME", self.scratch.path());
        command.env("LD_DEBUG", "files");
        command.env("LD_DEBUG_OUTPUT", self.scratch.join("ld-debug"));
        command
    }

    pub fn answers(&self, file: &str, flags: &[&str], answer: &str) -> Finished {
        self.check(&mut self.command(file, flags), answer)
    }

    pub fn check(&self, command: &mut Command, answer: &str) -> Finished {
        let finished = run_for(command, SECONDS).success();
        assert_eq!(field(&finished, "answer"), answer);
        match self.host {
            Host::System | Host::Dynamic => {
                assert_eq!(field(&finished, "ld.so"), "mapped");
                let opened = self.opened_by_the_system_loader(field(&finished, "pid"));
                assert_eq!(opened.is_empty(), self.host == Host::Dynamic, "{opened:#?}");
            }
            Host::StaticGlibc | Host::StaticMusl => assert_eq!(field(&finished, "ld.so"), "absent"),
        }
        finished
    }

    /// ld.so's log of the `dlopen` calls that it served, other than glibc's for iconv and NSS.
    fn opened_by_the_system_loader(&self, pid: &str) -> Vec<String> {
        let log = fs::read(self.scratch.join(&format!("ld-debug.{pid}"))).unwrap();
        let log = String::from_utf8_lossy(&log);
        let is_foreign = |line: &&str| {
            let caller = line.split_once("dynamically loaded by");
            caller.is_some_and(|(_, caller)| !caller.contains("/libc.so.6"))
        };
        log.lines().filter(is_foreign).map(str::to_owned).collect()
    }
}

/// The value on the output's line `NAME: VALUE`.
pub fn field<'a>(finished: &'a Finished, name: &str) -> &'a str {
    let value = |line: &'a str| line.strip_prefix(name)?.strip_prefix(": ");
    let found = finished.stdout.lines().find_map(value);
    found.unwrap_or_else(|| panic!("no line {name:?}: {}", finished.report()))
}

/// The name in `directory` that begins and ends so. Of several, the shortest: a SONAME, not its file.
pub fn installed(directory: &str, start: &str, end: &str) -> String {
    let entries = fs::read_dir(directory).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names = names.filter(|name| name.starts_with(start) && name.ends_with(end));
    let name = names.min_by_key(|name| (name.len(), name.clone()));
    name.unwrap_or_else(|| panic!("{directory} has no {start}*{end}"))
}

/// The flags that link a workload with the system's library whose SONAME begins so, and tell it the
/// whole SONAME. Each release of a distribution has another.
pub fn interpreter(start: &str) -> [String; 2] {
    linking(&installed(&library_directory(), start, ""))
}

fn linking(soname: &str) -> [String; 2] {
    [format!("-l:{soname}"), format!("-DSONAME=\"{soname}\"")]
}

impl Workload {
    /// The command that runs a script in the CPython that is installed under `prefix`.
    pub fn python(&self, prefix: &str, script: &str) -> Command {
        let program = Path::new(prefix)
            .join("bin/python3")
            .canonicalize()
            .unwrap();
        let name = program.file_name().unwrap().to_str().unwrap();
        let [library, soname] = linking(&format!("lib{name}.so.1.0"));
        let directory = format!("-L{prefix}/lib");
        let mut command = self.command("python.c", &[&directory, &library, &soname]);
        // The program has this as its RPATH, which some packages rely on.
        command.env("LD_LIBRARY_PATH", format!("{prefix}/lib"));
        command.arg(program).arg(source(script));
        command
    }
}

pub fn python(host: Host, prefix: &str, script: &str) -> Finished {
    let workload = Workload::new(host);
    workload.check(&mut workload.python(prefix, script), "the script finished")
}

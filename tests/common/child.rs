//! Child processes that cannot hang a test.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process_group};

use super::{emulator, test_name};

/// What a child left behind.
#[derive(Debug)]
pub struct Finished {
    /// The command line.
    pub command: String,
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Finished {
    /// Fails the test, showing all output, unless the child exited with status 0.
    #[track_caller]
    pub fn success(self) -> Finished {
        self.exited_with(0)
    }

    /// Fails the test, showing all output, unless the child exited with status `code`.
    #[track_caller]
    pub fn exited_with(self, code: i32) -> Finished {
        assert!(self.status.code() == Some(code), "{}", self.report());
        self
    }

    /// The command, its status and its output, for a failure message.
    pub fn report(&self) -> String {
        let (command, status) = (&self.command, self.status);
        format!("{command}\n{status}\n{}{}", self.stdout, self.stderr)
    }
}

/// A command for a program built for this test's machine, under the emulator if there is one.
pub fn target_command(program: impl AsRef<OsStr>) -> Command {
    let emulator = emulator();
    let Some((runner, options)) = emulator.split_first() else {
        return Command::new(program);
    };
    let mut command = Command::new(runner);
    command.args(options).arg(program);
    command
}

/// Runs a command with no input, and fails the test if it takes over five minutes.
#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    run_for(command, 300)
}

/// Runs a command with no input, and fails the test if it takes over `seconds`.
#[track_caller]
pub fn run_for(command: &mut Command, seconds: u64) -> Finished {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let serial = NEXT.fetch_add(1, Ordering::Relaxed);
    // Files, not pipes: a grandchild may keep them open.
    let logs = ["out", "err"].map(|stream| {
        let name = format!("child-{}-{serial}.{stream}", std::process::id());
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
    });
    let create = |path| File::create(path).expect("cannot create a log");
    command.stdout(create(&logs[0])).stderr(create(&logs[1]));
    let mut child = match command.stdin(Stdio::null()).process_group(0).spawn() {
        Ok(child) => child,
        Err(error) => panic!("cannot start {command:?}: {error}"),
    };

    // No thread does the waiting: qemu can deadlock a child that is forked as a thread ends.
    let start = Instant::now();
    let mut in_time = true;
    let status = loop {
        if let Some(status) = child.try_wait().expect("cannot wait for a child") {
            break status;
        }
        if in_time && start.elapsed() > Duration::from_secs(seconds) {
            in_time = false;
            let group = Pid::from_child(&child);
            kill_process_group(group, Signal::KILL).expect("cannot kill a late child");
        }
        thread::sleep((start.elapsed() / 16).min(Duration::from_millis(20)));
    };

    let [stdout, stderr] = logs.map(|path| {
        let bytes = fs::read(&path).expect("cannot read a log");
        fs::remove_file(path).expect("cannot remove a log");
        String::from_utf8_lossy(&bytes).into_owned()
    });
    let finished = Finished {
        command: format!("{command:?}"),
        status,
        stdout,
        stderr,
    };
    assert!(in_time, "over {seconds} s: {}", finished.report());
    finished
}

/// Runs `body` in a new process where the calling test is the only one.
///
/// The child repeats the test from its start, so make this the test's only statement.
#[track_caller]
pub fn in_fresh_process(body: impl FnOnce()) {
    in_fresh_process_with(|_| {}, body);
}

/// As [`in_fresh_process`], with `prepare` run in the parent to set up the child's command.
///
/// Returns the child's output in the parent, and `None` in the child.
#[track_caller]
pub fn in_fresh_process_with(
    prepare: impl FnOnce(&mut Command),
    body: impl FnOnce(),
) -> Option<Finished> {
    const CHILD: &str = "SOGRAFT_TEST_CHILD";
    const DONE: &str = "the body ran to its end";
    if env::var_os(CHILD).is_some() {
        body();
        println!("{DONE}");
        return None;
    }
    let mut command = target_command(env::current_exe().expect("cannot find the test binary"));
    command
        .args([&test_name(), "--exact", "--include-ignored", "--nocapture"])
        .env(CHILD, "1");
    prepare(&mut command);
    let finished = run(&mut command).success();
    // A filter that matches no test exits with status 0 too.
    assert!(finished.stdout.contains(DONE), "{}", finished.report());
    Some(finished)
}

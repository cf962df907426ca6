//! Takes samples, each in a new process, with the loaders in turn.

use crate::probe::median;
use std::collections::HashMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const GLIBC: &str = "glibc";
pub const SOGRAFT: &str = "sograft";
pub const STATIC_GLIBC: &str = "static-glibc";
pub const STATIC_MUSL: &str = "static-musl";

/// A program that takes `probe LOADER JOB ARGUMENT...`.
pub struct Contender {
    pub name: &'static str,
    pub program: PathBuf,
}

/// What a job works on: a column of the tables.
#[derive(Clone)]
pub struct Subject {
    pub name: String,
    arguments: Vec<String>,
}

impl Subject {
    pub fn new(name: &str, arguments: &[&str]) -> Subject {
        Subject {
            name: name.to_owned(),
            arguments: arguments.iter().map(|&word| word.to_owned()).collect(),
        }
    }
}

/// Each key's value in every round.
#[derive(Default)]
pub struct Samples(HashMap<String, Vec<String>>);

impl Samples {
    pub fn median(&self, key: &str) -> f64 {
        median(self.0[key].iter().map(|value| value.parse().unwrap()))
    }

    pub fn least(&self, key: &str) -> f64 {
        let values = self.0[key].iter().map(|value| value.parse().unwrap());
        values.fold(f64::INFINITY, f64::min)
    }

    pub fn text(&self, key: &str) -> &str {
        &self.0[key][0]
    }
}

/// One contender's samples on one subject, or why there are none.
pub type Outcome = Result<Samples, String>;

pub fn scratch() -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench");
    std::fs::create_dir_all(&path).unwrap();
    path
}

/// An outcome for each contender. The first one is the reference for the key `check`.
pub fn take(
    job: &str,
    subject: &Subject,
    contenders: &[&Contender],
    rounds: usize,
) -> Vec<Outcome> {
    let mut outcomes: Vec<Outcome> = contenders.iter().map(|_| Ok(Samples::default())).collect();
    let mut reference = None;
    for round in 0..=rounds {
        // Each round starts with another contender, so that none always inherits the same caches.
        for index in (0..contenders.len()).map(|turn| (turn + round) % contenders.len()) {
            let Ok(samples) = &mut outcomes[index] else {
                continue;
            };
            let result = run(contenders[index], job, subject).and_then(|output| {
                for (key, value) in output.lines().filter_map(|line| line.split_once(' ')) {
                    if key == "check" && reference.get_or_insert(value.to_owned()) != value {
                        return Err("it found other addresses than glibc".to_owned());
                    }
                    // The first round only fills the page cache.
                    if round > 0 {
                        let values = samples.0.entry(key.to_owned()).or_default();
                        values.push(value.to_owned());
                    }
                }
                Ok(())
            });
            if let Err(reason) = result {
                outcomes[index] = Err(reason);
            }
        }
    }
    outcomes
}

fn run(contender: &Contender, job: &str, subject: &Subject) -> Result<String, String> {
    let mut command = Command::new(&contender.program);
    command.args(["probe", contender.name, job]);
    // Cargo sets a library path, which would lengthen every search.
    command.args(&subject.arguments).env_clear();
    let limit_time = || {
        // SAFETY: it takes no pointer. The alarm outlives `exec`, and ends a sample that hangs.
        unsafe { libc::alarm(60) };
        Ok(())
    };
    // SAFETY: `alarm` is async-signal-safe.
    let output = unsafe { command.pre_exec(limit_time) }.output();
    let output = output.unwrap_or_else(|error| panic!("{:?}: {error}", contender.program));
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    let mut causes = errors.lines().filter(|line| !line.contains("panicked at"));
    let cause = causes.find(|line| !line.is_empty());
    Err(cause.map_or(output.status.to_string(), str::to_owned))
}

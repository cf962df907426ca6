//! sograft beside glibc: `cargo bench [-- JOB...]`. `docs/performance.md` gives the method.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `BENCH_ROUNDS` | processes per loader and subject, in place of each job's own number |
//! | `BENCH_STATIC_GLIBC`, `BENCH_STATIC_MUSL`, `BENCH_ELF_LOADER`, `BENCH_DLOPEN_RS` | further contenders' programs |
//! | `BENCH_DOCS` | after `all`, the directory whose `performance.md` and `benchmark.svg` to update |

mod chart;
mod figures;
mod fixtures;
mod libraries;
mod loaders;
mod plan;
mod probe;
mod report;
mod sample;

use figures::Measured;
use plan::{JOBS, Job};
use sample::{Contender, GLIBC, SOGRAFT, STATIC_GLIBC, STATIC_MUSL};
use std::{env, fs, path::Path, process::ExitCode};

/// These need no compiler and no packages but the six libraries.
const DEFAULT_JOBS: [&str; 4] = ["open", "first", "hit", "miss"];

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match &arguments[..] {
        [verb, loader, rest @ ..] if verb == "probe" => match loader.as_str() {
            GLIBC => probe::main::<loaders::Glibc>(rest),
            _ => probe::main::<sograft::Library>(rest),
        },
        // `cargo test --all-targets` runs this program too, but without the flag.
        _ if arguments.iter().any(|word| word == "--bench") => return compare(&arguments),
        _ => eprintln!("this is a benchmark: run it with `cargo bench`"),
    }
    ExitCode::SUCCESS
}

fn compare(arguments: &[String]) -> ExitCode {
    let words = arguments.iter().map(String::as_str);
    let mut wanted: Vec<&str> = words.filter(|&word| word != "--bench").collect();
    let known: Vec<&str> = JOBS.iter().map(|job| job.name).collect();
    match wanted[..] {
        [] => wanted = DEFAULT_JOBS.to_vec(),
        ["all"] => wanted.clone_from(&known),
        _ => {}
    }
    if let Some(unknown) = wanted.iter().find(|name| !known.contains(name)) {
        eprintln!(
            "no job {unknown}: name `all`, or any of {}",
            known.join(" ")
        );
        return ExitCode::from(2);
    }

    let contenders = contenders();
    let jobs = JOBS.iter().filter(|job| wanted.contains(&job.name));
    let results: Vec<Measured> = jobs.map(|job| measure(job, &contenders)).collect();
    print!("{}", report::in_full(&results));
    if let Some(directory) = env::var_os("BENCH_DOCS").filter(|_| wanted == known) {
        let summary = report::summary(&results);
        update_docs(directory.as_ref(), &summary, &chart::svg(&results));
    }

    // A missed target is a result, and so is a rival's failure. One of these two is a fault.
    let mut failures = results.iter().flat_map(Measured::failures);
    let is_faulty = failures.any(|(contender, ..)| [GLIBC, SOGRAFT].contains(&contender));
    ExitCode::from(u8::from(is_faulty))
}

fn update_docs(directory: &Path, summary: &str, chart: &str) {
    const BEGIN: &str = "<!-- begin: written by scripts/bench -->";
    const END: &str = "<!-- end: written by scripts/bench -->";
    let path = directory.join("performance.md");
    let page = fs::read_to_string(&path).unwrap();
    let (before, rest) = page.split_once(BEGIN).expect(BEGIN);
    let (_, after) = rest.split_once(END).expect(END);
    fs::write(path, format!("{before}{BEGIN}\n\n{summary}\n{END}{after}")).unwrap();
    fs::write(directory.join("benchmark.svg"), chart).unwrap();
}

fn contenders() -> Vec<Contender> {
    let this = || env::current_exe().ok();
    let named = |variable| env::var_os(variable).map(Into::into);
    let programs = [
        (GLIBC, this()),
        (SOGRAFT, this()),
        (STATIC_GLIBC, named("BENCH_STATIC_GLIBC")),
        (STATIC_MUSL, named("BENCH_STATIC_MUSL")),
        ("elf_loader", named("BENCH_ELF_LOADER")),
        ("dlopen-rs", named("BENCH_DLOPEN_RS")),
    ];
    let present =
        |(name, program): (_, Option<_>)| program.map(|program| Contender { name, program });
    programs.into_iter().filter_map(present).collect()
}

fn measure(job: &Job, contenders: &[Contender]) -> Measured {
    let start = std::time::Instant::now();
    let takes_part = |contender: &&Contender| !job.without.contains(&contender.name);
    let contenders: Vec<&Contender> = contenders.iter().filter(takes_part).collect();
    let rounds = env::var("BENCH_ROUNDS").map_or(job.rounds, |text| {
        let rounds: std::num::NonZeroUsize = text.parse().expect("BENCH_ROUNDS");
        rounds.get()
    });
    let subjects = (job.subjects)();
    let take = |subject| sample::take(job.name, subject, &contenders, rounds);
    let outcomes = subjects.iter().map(take).collect();
    eprintln!("measured {} in {:.1?}", job.name, start.elapsed());
    Measured {
        job: job.name,
        rows: job.rows,
        contenders: contenders.iter().map(|contender| contender.name).collect(),
        outcomes,
        subjects: subjects.into_iter().map(|subject| subject.name).collect(),
    }
}

//! The figures as Markdown.

use crate::figures::{Figures, Measured, times};
use crate::libraries::LIBRARIES;
use crate::plan::{Kind, NOISE, Target};
use crate::sample::{GLIBC, SOGRAFT};
use std::collections::BTreeMap;
use std::fs;

type Section = (&'static str, String);

/// What the manual keeps.
pub fn summary(results: &[Measured]) -> String {
    markdown(vec![("Targets", targets(results)), ("Machine", machine())])
}

pub fn in_full(results: &[Measured]) -> String {
    let mut sections = vec![("Targets", targets(results))];
    for figures in results.iter().flat_map(Measured::figures) {
        sections.push((figures.row.title, details(figures)));
    }
    sections.push(("Failures", failures(results)));
    sections.push(("Libraries", libraries()));
    sections.push(("Machine", machine()));
    markdown(sections)
}

fn markdown(mut sections: Vec<Section>) -> String {
    sections.retain(|(_, body)| !body.is_empty());
    let sections = sections
        .iter()
        .map(|(title, body)| format!("### {title}\n\n{body}"));
    sections.collect::<Vec<_>>().join("\n")
}

/// Columns are padded, so that the table reads in a terminal too. The first line is the header.
fn table(mut lines: Vec<Vec<String>>) -> String {
    if lines.len() == 1 {
        return String::new();
    }
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: Vec<usize> = (0..lines[0].len())
        .map(|at| width(at).unwrap().max(3))
        .collect();
    lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let render = |line: &Vec<String>| {
        let cells = line
            .iter()
            .zip(&widths)
            .map(|(cell, &width)| format!("| {cell:width$} "));
        cells.chain(["|\n".to_owned()]).collect::<String>()
    };
    lines.iter().map(render).collect()
}

fn cells(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}

fn targets(results: &[Measured]) -> String {
    let mut lines = vec![cells(&["Work", "sograft", "Range", "Target", "Met"])];
    let rows = results.iter().flat_map(Measured::figures);
    let targets = rows.flat_map(|it| it.row.targets.iter().map(move |&target| (it, target)));
    for (figures, (host, target)) in targets {
        if !figures.measured.contenders.contains(&host) {
            continue;
        }
        let wanted = match target {
            Target::AtLeast(bound) => format!("at least {bound}×"),
            Target::AtMost(bound) => format!("at most {bound}×"),
            Target::AtLeastAndEach(bound, each) => format!("at least {bound}×, none below {each}×"),
            Target::NoneSlower => format!("none below 1×, within {:.0}%", NOISE * 100.0),
        };
        let mut ratios = figures.ratios(host);
        ratios.sort_by(f64::total_cmp);
        let range = match ratios[..] {
            [low, .., high] => format!("{} to {}", times(low), times(high)),
            _ => String::new(),
        };
        let meaning = match figures.row.kind {
            Kind::Time => " glibc's speed",
            Kind::Bytes => " glibc's",
            _ => "",
        };
        let mean = figures.mean(host) + meaning;
        let verdict = if figures.is_met(host, target) {
            "yes"
        } else {
            "**no**"
        };
        let work = match host {
            SOGRAFT => figures.row.title.to_owned(),
            _ => format!("{}, {host}", figures.row.title),
        };
        lines.push(cells(&[&work, &mean, &range, &wanted, verdict]));
    }
    table(lines)
}

fn details(figures: Figures) -> String {
    let Measured {
        subjects,
        contenders,
        ..
    } = figures.measured;
    let is_relative = matches!(figures.row.kind, Kind::Time | Kind::Bytes);
    let has_mean = subjects.len() > 1 && !figures.ratios(GLIBC).is_empty();
    let mut lines = vec![[&cells(&["Loader"])[..], subjects].concat()];
    lines[0].extend(has_mean.then(|| "Geometric mean".to_owned()));
    for &contender in contenders {
        let cell = |subject| {
            let absolute = figures.absolute(contender, subject);
            match figures.ratio(contender, subject) {
                Some(ratio) if is_relative && contender != GLIBC => {
                    format!("{absolute} ({})", times(ratio))
                }
                _ => absolute,
            }
        };
        let mut line = cells(&[contender]);
        line.extend((0..subjects.len()).map(cell));
        line.extend(has_mean.then(|| figures.mean(contender)));
        lines.push(line);
    }
    table(lines)
}

fn failures(results: &[Measured]) -> String {
    let mut jobs = BTreeMap::<_, Vec<&str>>::new();
    for measured in results {
        for failure in measured.failures() {
            jobs.entry(failure).or_default().push(measured.job);
        }
    }
    let mut lines = vec![cells(&["Loader", "On", "Jobs", "Message"])];
    for ((contender, subject, reason), jobs) in jobs {
        let reason: String = reason.chars().take(140).collect();
        let reason = format!("`{}`", reason.replace(['`', '|'], "'"));
        lines.push(cells(&[contender, subject, &jobs.join(", "), &reason]));
    }
    table(lines)
}

fn libraries() -> String {
    let header = ["Library", "Functions", "Files in scope", "Symbols in scope"];
    let mut lines = vec![cells(&header)];
    for library in LIBRARIES.iter() {
        let counts = [library.functions, library.files, library.symbols].map(|n| n.to_string());
        lines.push([&cells(&[&library.subject.name])[..], &counts].concat());
    }
    table(lines)
}

fn machine() -> String {
    let read = |path| fs::read_to_string(path).unwrap();
    let cpus = read("/proc/cpuinfo");
    let model = cpus
        .lines()
        .find_map(|line| line.strip_prefix("model name\t: "));
    let program = fs::read("/proc/self/exe").unwrap();
    let present = goblin::elf::Elf::parse(&program).unwrap().libraries;
    format!(
        "{} CPUs ({}), Linux {}, {}. Each process starts with {}.\n",
        std::thread::available_parallelism().unwrap(),
        model.unwrap_or(std::env::consts::ARCH),
        read("/proc/sys/kernel/osrelease").trim(),
        libc_version(),
        present.join(", "),
    )
}

fn libc_version() -> String {
    let mut getconf = std::process::Command::new("getconf");
    let output = getconf.arg("GNU_LIBC_VERSION").output().unwrap();
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

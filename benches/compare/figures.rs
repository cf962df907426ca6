//! From samples to figures, ratios and verdicts.

use crate::libraries::LIBRARIES;
use crate::plan::{Kind, NOISE, Row, STEADY_JOBS, Target};
use crate::sample::{GLIBC, Outcome, Samples};

/// Everything that one job measured.
pub struct Measured {
    pub job: &'static str,
    pub rows: &'static [Row],
    pub subjects: Vec<String>,
    pub contenders: Vec<&'static str>,
    /// By subject, then by contender.
    pub outcomes: Vec<Vec<Outcome>>,
}

/// One row of one job.
#[derive(Clone, Copy)]
pub struct Figures<'a> {
    pub row: &'a Row,
    pub measured: &'a Measured,
}

impl Measured {
    pub fn figures(&self) -> impl Iterator<Item = Figures<'_>> {
        self.rows.iter().map(|row| Figures {
            row,
            measured: self,
        })
    }

    /// The contender, the subject and the reason.
    pub fn failures(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        let subjects = self.subjects.iter().zip(&self.outcomes);
        subjects.flat_map(|(subject, outcomes)| {
            let outcomes = self.contenders.iter().zip(outcomes);
            outcomes.filter_map(|(&name, outcome)| {
                Some((name, subject.as_str(), outcome.as_ref().err()?.as_str()))
            })
        })
    }
}

impl<'a> Figures<'a> {
    fn outcome(self, contender: &str, subject: usize) -> Option<&'a Outcome> {
        let mut names = self.measured.contenders.iter();
        Some(&self.measured.outcomes[subject][names.position(|&name| name == contender)?])
    }

    fn figure(self, samples: &Samples) -> f64 {
        match STEADY_JOBS.contains(&self.measured.job) {
            true => samples.least(self.row.key),
            false => samples.median(self.row.key),
        }
    }

    pub fn ratio(self, contender: &str, subject: usize) -> Option<f64> {
        let figure = |name| Some(self.figure(self.outcome(name, subject)?.as_ref().ok()?));
        match self.row.kind {
            Kind::Time => Some(figure(GLIBC)? / figure(contender)?),
            Kind::Bytes => Some(figure(contender)? / figure(GLIBC)?),
            Kind::Factor => figure(contender),
            Kind::Count | Kind::BytesPerSymbol | Kind::Text => None,
        }
    }

    /// The ratios of the subjects on which the contender did not fail.
    pub fn ratios(self, contender: &str) -> Vec<f64> {
        let subjects = 0..self.measured.subjects.len();
        subjects
            .filter_map(|at| self.ratio(contender, at))
            .collect()
    }

    pub fn geometric_mean(self, contender: &str) -> Option<f64> {
        // std's logarithm would link libm into this program, and spare every open from loading it.
        let ratios = self.ratios(contender);
        let sum: f64 = ratios.iter().copied().map(libm::log).sum();
        (!ratios.is_empty()).then(|| libm::exp(sum / ratios.len() as f64))
    }

    /// The geometric mean as text, which says so if failures left subjects out.
    pub fn mean(self, contender: &str) -> String {
        let (count, all) = (self.ratios(contender).len(), self.measured.subjects.len());
        match self.geometric_mean(contender) {
            Some(mean) if count == all => times(mean),
            Some(mean) => format!("{} ({count} of {all})", times(mean)),
            None => "fails".to_owned(),
        }
    }

    pub fn is_met(self, host: &str, target: Target) -> bool {
        let ratios = self.ratios(host);
        let is_complete = ratios.len() == self.measured.subjects.len();
        let all_reach = |bound: f64| ratios.iter().all(|&ratio| ratio >= bound);
        let mean = self.geometric_mean(host).filter(|_| is_complete);
        mean.is_some_and(|mean| match target {
            Target::AtLeast(bound) => mean >= bound,
            Target::AtMost(bound) => mean <= bound,
            Target::AtLeastAndEach(bound, each) => mean >= bound && all_reach(each),
            Target::NoneSlower => all_reach(1.0 - NOISE),
        })
    }

    /// The figure with its unit.
    pub fn absolute(self, contender: &str, subject: usize) -> String {
        let samples = match self.outcome(contender, subject) {
            Some(Ok(samples)) => samples,
            Some(Err(_)) => return "fails".to_owned(),
            None => return String::new(),
        };
        let value = || self.figure(samples);
        match self.row.kind {
            Kind::Time if value() < 1e3 => format!("{} ns", digits(value())),
            Kind::Time if value() < 1e6 => format!("{} µs", digits(value() / 1e3)),
            Kind::Time => format!("{} ms", digits(value() / 1e6)),
            Kind::Bytes => format!("{:.0} KiB", value() / 1024.0),
            Kind::Factor => times(value()),
            Kind::Count => format!("{:.0}", value()),
            Kind::BytesPerSymbol => digits(value() / LIBRARIES[subject].symbols as f64),
            Kind::Text => samples.text(self.row.key).to_owned(),
        }
    }
}

/// At least three significant digits of a number above one.
fn digits(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}")
}

pub fn times(ratio: f64) -> String {
    match ratio < 0.1 {
        true => format!("{ratio:.3}×"),
        false => format!("{}×", digits(ratio)),
    }
}

//! A time zone, from a file in the format of RFC 8536 or from a rule.

#![forbid(unsafe_code)]

use alloc::vec::Vec;
use core::ffi::CStr;

use super::rule::Rule;
use crate::musl::intern::intern;

/// A kind of local time, such as Central European Summer Time.
#[derive(Clone, Copy)]
pub(super) struct Period {
    pub(super) name: &'static CStr,
    /// In seconds east of Greenwich.
    pub(super) offset: i64,
    pub(super) is_summer: bool,
}

impl Period {
    pub(super) fn new(name: &[u8], offset: i64, is_summer: bool) -> Period {
        Period {
            name: intern(name),
            offset,
            is_summer,
        }
    }
}

pub(super) struct Zone {
    earliest: Period,
    changes: Vec<(i64, Period)>,
    /// For the time after the last change.
    rule: Option<Rule>,
    /// Each leap second, with how many there have been by then.
    leaps: Vec<(i64, i64)>,
}

/// What C's variables say of a zone.
pub(super) struct Summary {
    pub(super) standard: Period,
    pub(super) summer: Option<Period>,
}

impl Zone {
    pub(super) fn of_rule(text: &[u8]) -> Zone {
        let rule = Rule::parse(text);
        Zone {
            earliest: rule.standard,
            changes: Vec::new(),
            rule: Some(rule),
            leaps: Vec::new(),
        }
    }

    pub(super) fn of_file(mut file: &[u8]) -> Option<Zone> {
        let has_second_part = *file.get(4)? != 0;
        let first = Zone::of_part(&mut file, 4)?;
        if !has_second_part {
            return Some(first);
        }
        let mut zone = Zone::of_part(&mut file, 8)?;
        let text = file
            .strip_prefix(b"\n")
            .and_then(|rest| rest.strip_suffix(b"\n"));
        zone.rule = text
            .filter(|text| !text.is_empty() && !zone.changes.is_empty())
            .map(Rule::parse);
        Some(zone)
    }

    /// Reads a header and its tables, in which a time has `size` bytes.
    fn of_part(file: &mut &[u8], size: usize) -> Option<Zone> {
        let header = file.split_off(..44).filter(|it| it.starts_with(b"TZif"))?;
        let count = |index: usize| signed(&header[20 + 4 * index..][..4]) as u32 as usize;
        let times = file.split_off(..count(3) * size)?;
        let kinds = file.split_off(..count(3))?;
        let periods = file.split_off(..count(4) * 6)?;
        let names = file.split_off(..count(5))?;
        let leaps = file.split_off(..count(2) * (size + 4))?;
        file.split_off(..count(0) + count(1))?;
        let period = |record: &[u8]| {
            let name = names
                .get(record[5].into()..)?
                .split(|&byte| byte == 0)
                .next()?;
            Some(Period::new(name, signed(&record[..4]), record[4] != 0))
        };
        // A change names its period in one byte.
        let periods: Vec<Period> = periods
            .chunks(6)
            .take(256)
            .map(period)
            .collect::<Option<_>>()?;
        let change = |(time, &kind)| Some((signed(time), *periods.get(usize::from(kind))?));
        let leap = |record: &[u8]| (signed(&record[..size]), signed(&record[size..]));
        Some(Zone {
            earliest: *periods
                .iter()
                .find(|it| !it.is_summer)
                .or(periods.first())?,
            changes: times
                .chunks(size)
                .zip(kinds)
                .map(change)
                .collect::<Option<_>>()?,
            rule: None,
            leaps: leaps.chunks(size + 4).map(leap).collect(),
        })
    }

    /// How many changes there have been by `time`, and the rule if it has taken over.
    fn place(&self, time: i64) -> (usize, Option<&Rule>) {
        let passed = self.changes.partition_point(|&(start, _)| start <= time);
        (
            passed,
            self.rule.as_ref().filter(|_| passed == self.changes.len()),
        )
    }

    pub(super) fn at(&self, time: i64) -> Period {
        match self.place(time) {
            (_, Some(rule)) => rule.at(time),
            (0, None) => self.earliest,
            (passed, None) => self.changes[passed - 1].1,
        }
    }

    /// The latest standard and summer time.
    pub(super) fn summary(&self) -> Summary {
        let latest = |is_summer| {
            let mut periods = self.changes.iter().rev().map(|&(_, period)| period);
            periods.find(|it| it.is_summer == is_summer)
        };
        Summary {
            standard: latest(false).unwrap_or(self.earliest),
            summer: latest(true).or(self.rule.as_ref().and_then(Rule::summer)),
        }
    }

    /// The standard and summer time that are in force at `time` or come next.
    pub(super) fn summary_at(&self, time: i64) -> Summary {
        let (passed, rule) = self.place(time);
        if let Some(rule) = rule {
            return Summary {
                standard: rule.standard,
                summer: rule.summer(),
            };
        }
        let next = |is_summer| {
            let later = self.changes[passed..].iter().map(|&(_, period)| period);
            [self.at(time)]
                .into_iter()
                .chain(later)
                .find(|it| it.is_summer == is_summer)
        };
        Summary {
            standard: next(false).unwrap_or(self.earliest),
            summer: next(true),
        }
    }

    /// How many leap seconds `time` counts, and whether it is one.
    pub(super) fn leap_seconds(&self, time: i64) -> (i64, bool) {
        match self.leaps[..self.leaps.partition_point(|&(at, _)| at <= time)] {
            [] => (0, false),
            [(at, count)] => (count, at == time && count > 0),
            [.., (_, before), (at, count)] => (count, at == time && count > before),
        }
    }
}

/// A big-endian number.
fn signed(bytes: &[u8]) -> i64 {
    let sign = i64::from(bytes[0] as i8) >> 8;
    bytes
        .iter()
        .fold(sign, |value, &byte| value << 8 | i64::from(byte))
}

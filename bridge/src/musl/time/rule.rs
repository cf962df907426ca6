//! POSIX's way to describe a zone, such as `CET-1CEST,M3.5.0,M10.5.0/3`.

#![forbid(unsafe_code)]

use super::calendar::{DAY, first_of, is_leap, weekday, year_of};
use super::zone::Period;
use crate::musl::unit::Cursor;

const HOUR: i64 = 3600;

#[derive(Clone, Copy)]
enum Day {
    /// From 1, never counting 29 February.
    Julian(i64),
    /// From 0.
    Plain(i64),
    /// A month from 1, a week from 1 in which 5 is the last, and a weekday.
    Monthly(i64, i64, i64),
}

/// A day of the year, and the local time on it.
#[derive(Clone, Copy)]
struct Change(Day, i64);

pub(super) struct Rule {
    pub(super) standard: Period,
    /// With its start and end.
    summer: Option<(Period, [Change; 2])>,
}

impl Rule {
    /// Like glibc, keeps what it has understood when it meets something else.
    pub(super) fn parse(text: &[u8]) -> Rule {
        const AMERICAN: [Day; 2] = [Day::Monthly(3, 2, 0), Day::Monthly(11, 1, 0)];
        let mut text = Cursor(text);
        let name = name_in(&mut text);
        let offset = name.and_then(|_| offset_in(&mut text));
        let standard = Period::new(name.unwrap_or_default(), offset.unwrap_or(0), false);
        let summer = offset.and_then(|offset| {
            let name = name_in(&mut text)?;
            let period = Period::new(name, offset_in(&mut text).unwrap_or(offset + HOUR), true);
            let changes =
                AMERICAN.map(|usual| change_in(&mut text).unwrap_or(Change(usual, 2 * HOUR)));
            Some((period, changes))
        });
        Rule { standard, summer }
    }

    pub(super) fn summer(&self) -> Option<Period> {
        self.summer.map(|(period, _)| period)
    }

    pub(super) fn at(&self, time: i64) -> Period {
        // No `struct tm` reaches this far, and the arithmetic below cannot overflow within it.
        const LIMIT: i64 = 1 << 57;
        let Some((summer, [start, end])) = self.summer else {
            return self.standard;
        };
        let year = year_of(time.clamp(-LIMIT, LIMIT).div_euclid(DAY));
        let start = start.in_year(year) - self.standard.offset;
        let end = end.in_year(year) - summer.offset;
        // South of the equator, summer spans the new year.
        let is_summer = match start > end {
            true => !(end..start).contains(&time),
            false => (start..end).contains(&time),
        };
        if is_summer { summer } else { self.standard }
    }
}

impl Change {
    fn in_year(self, year: i64) -> i64 {
        let day = match self.0 {
            Day::Julian(day) => first_of(year, 0) + day - 1 + i64::from(day > 59 && is_leap(year)),
            Day::Plain(day) => first_of(year, 0) + day,
            Day::Monthly(month, week, wanted) => {
                let first = first_of(year, month - 1);
                let day = first + (wanted - weekday(first)).rem_euclid(7) + 7 * (week - 1);
                if day < first_of(year, month) {
                    day
                } else {
                    day - 7
                }
            }
        };
        day * DAY + self.1
    }
}

fn name_in<'a>(text: &mut Cursor<'a, u8>) -> Option<&'a [u8]> {
    let name = match text.eat(b"<") {
        true => {
            let name =
                text.take_while(|byte| byte.is_ascii_alphanumeric() || b"+-".contains(&byte));
            text.eat(b">").then_some(name)?
        }
        false => text.take_while(|byte| byte.is_ascii_alphabetic()),
    };
    (name.len() >= 3).then_some(name)
}

fn number_in(text: &mut Cursor<u8>) -> Option<i64> {
    text.at(0)
        .is_ascii_digit()
        .then(|| text.number())?
        .map(i64::from)
}

/// `[+-]hh[:mm[:ss]]`, in seconds.
fn duration_in(text: &mut Cursor<u8>, most_hours: i64) -> Option<i64> {
    let sign = if !text.eat(b"+") && text.eat(b"-") {
        -1
    } else {
        1
    };
    let hours = number_in(text)?.min(most_hours);
    let mut sixtieths = || {
        text.eat(b":")
            .then(|| number_in(text))
            .flatten()
            .unwrap_or(0)
            .min(59)
    };
    Some(sign * (hours * HOUR + sixtieths() * 60 + sixtieths()))
}

/// It is written as the time west of Greenwich.
fn offset_in(text: &mut Cursor<u8>) -> Option<i64> {
    duration_in(text, 24).map(|west| -west)
}

fn change_in(text: &mut Cursor<u8>) -> Option<Change> {
    let part = |text: &mut Cursor<u8>, mark: &[u8], range: core::ops::RangeInclusive<i64>| {
        text.eat(mark)
            .then(|| number_in(text))?
            .filter(|number| range.contains(number))
    };
    text.eat(b",");
    let day = match text.at(0) {
        b'J' => Day::Julian(part(text, b"J", 1..=365)?),
        b'M' => Day::Monthly(
            part(text, b"M", 1..=12)?,
            part(text, b".", 1..=5)?,
            part(text, b".", 0..=6)?,
        ),
        _ => Day::Plain(part(text, b"", 0..=365)?),
    };
    let time = text.eat(b"/").then(|| duration_in(text, 167)).flatten();
    Some(Change(day, time.unwrap_or(2 * HOUR)))
}

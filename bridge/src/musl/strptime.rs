//! `strptime`. musl's lacks `%F`, `%s`, `%z` and several more, reads numbers otherwise, and does
//! not work out the day of the week or of the year, so this is a new parser, for the C locale.

use core::ffi::{c_char, c_int};
use core::ops::RangeInclusive;

use libc::tm;

use crate::c_text::bytes;

exports! { strptime }

unsafe extern "C" fn strptime(
    text: *const c_char,
    format: *const c_char,
    time: &mut tm,
) -> *const u8 {
    let mut parser = Parser {
        text: bytes(text),
        time,
        seen: Seen::default(),
    };
    match parser.read(bytes(format)) {
        Some(()) => {
            parser.complete();
            parser.text.as_ptr()
        }
        None => core::ptr::null(),
    }
}

const DAYS: &str = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday";
const MONTHS: &str =
    "January February March April May June July August September October November December";

/// What the text has said, as far as that bears on other fields.
#[derive(Default)]
struct Seen {
    twelve_hour_clock: bool,
    afternoon: bool,
    century: Option<c_int>,
    short_year: bool,
    year: bool,
    month: bool,
    day_of_month: bool,
    day_of_week: bool,
    day_of_year: bool,
    /// The week's number, and the day on which weeks start.
    week: Option<(c_int, c_int)>,
}

struct Parser<'a> {
    text: &'a [u8],
    time: &'a mut tm,
    seen: Seen,
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

impl<'a> Parser<'a> {
    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let len = self.text.iter().take_while(|&&byte| wanted(byte)).count();
        let taken;
        (taken, self.text) = self.text.split_at(len);
        taken
    }

    fn take(&mut self, word: &[u8]) -> Option<()> {
        let (start, rest) = self.text.split_at_checked(word.len())?;
        start.eq_ignore_ascii_case(word).then(|| self.text = rest)
    }

    fn digit(&mut self) -> Option<c_int> {
        let digit = char::from(*self.text.first()?).to_digit(10)?;
        self.text = &self.text[1..];
        Some(digit as c_int)
    }

    /// Stops before a digit that could only take the number out of its range.
    fn number(&mut self, range: RangeInclusive<c_int>) -> Option<c_int> {
        self.take_while(is_space);
        let mut value = self.digit()?;
        for _ in 0..range.end().ilog10() {
            if value * 10 <= *range.end() {
                value = self.digit().map_or(value, |digit| value * 10 + digit);
            }
        }
        range.contains(&value).then_some(value)
    }

    fn long_number(&mut self) -> Option<i64> {
        super::database::number(self.take_while(|byte| byte.is_ascii_digit()))
    }

    /// The place in `names` of the one that comes next, whole or as three letters.
    fn name(&mut self, names: &str) -> Option<c_int> {
        let mut names = names.split(' ').map(str::as_bytes);
        let place =
            names.position(|name| self.take(name).or_else(|| self.take(&name[..3])).is_some());
        Some(place? as c_int)
    }

    /// `Z`, `+hh`, `+hhmm` or `+hh:mm`, in seconds.
    fn offset(&mut self) -> Option<c_int> {
        self.take_while(is_space);
        let sign = match self.text.split_off_first()? {
            b'Z' => return Some(0),
            b'+' => 1,
            b'-' => -1,
            _ => return None,
        };
        let hours = self.digit()? * 10 + self.digit()?;
        self.take(b":");
        let minutes = match self.digit() {
            Some(tens) => tens * 10 + self.digit()?,
            None => 0,
        };
        (minutes < 60).then_some(sign * (hours * 60 + minutes) * 60)
    }

    fn read(&mut self, mut format: &[u8]) -> Option<()> {
        while let Some(&byte) = format.split_off_first() {
            if byte == b'%' {
                // `strftime`'s flags, widths and modifiers mean nothing here.
                let letter = format
                    .iter()
                    .position(|it| !b"-_^#0123456789EO".contains(it))?;
                self.convert(format[letter])?;
                format = &format[letter + 1..];
            } else if is_space(byte) {
                self.take_while(is_space);
            } else {
                self.text = self.text.strip_prefix(&[byte])?;
            }
        }
        Some(())
    }

    fn convert(&mut self, letter: u8) -> Option<()> {
        match letter {
            b'%' => self.take(b"%")?,
            b'n' | b't' => self.read(b" ")?,
            b'c' => self.read(b"%a %b %e %T %Y")?,
            b'D' | b'x' => self.read(b"%m/%d/%y")?,
            b'F' => self.read(b"%Y-%m-%d")?,
            b'r' => self.read(b"%I:%M:%S %p")?,
            b'R' => self.read(b"%H:%M")?,
            b'T' | b'X' => self.read(b"%H:%M:%S")?,
            b'a' | b'A' => (self.time.tm_wday, self.seen.day_of_week) = (self.name(DAYS)?, true),
            b'u' => (self.time.tm_wday, self.seen.day_of_week) = (self.number(1..=7)? % 7, true),
            b'w' => (self.time.tm_wday, self.seen.day_of_week) = (self.number(0..=6)?, true),
            b'b' | b'B' | b'h' => (self.time.tm_mon, self.seen.month) = (self.name(MONTHS)?, true),
            b'm' => (self.time.tm_mon, self.seen.month) = (self.number(1..=12)? - 1, true),
            b'd' | b'e' => {
                (self.time.tm_mday, self.seen.day_of_month) = (self.number(1..=31)?, true)
            }
            b'j' => (self.time.tm_yday, self.seen.day_of_year) = (self.number(1..=366)? - 1, true),
            b'U' => self.seen.week = Some((self.number(0..=53)?, 0)),
            b'W' => self.seen.week = Some((self.number(0..=53)?, 1)),
            b'C' => (self.seen.century, self.seen.year) = (Some(self.number(0..=99)?), true),
            b'y' => {
                // From 1969 to 2068.
                self.time.tm_year = (self.number(0..=99)? + 31) % 100 + 69;
                (self.seen.year, self.seen.short_year) = (true, true);
            }
            b'Y' => {
                self.time.tm_year = self.number(0..=9999)? - 1900;
                (self.seen.year, self.seen.short_year) = (true, false);
            }
            b'H' | b'k' => {
                (self.time.tm_hour, self.seen.twelve_hour_clock) = (self.number(0..=23)?, false)
            }
            b'I' | b'l' => {
                (self.time.tm_hour, self.seen.twelve_hour_clock) = (self.number(1..=12)? % 12, true)
            }
            b'p' if self.take(b"AM").is_some() => self.seen.afternoon = false,
            b'p' => self.seen.afternoon = self.take(b"PM").map(|()| true)?,
            b'M' => self.time.tm_min = self.number(0..=59)?,
            b'S' => self.time.tm_sec = self.number(0..=61)?,
            b's' => {
                let seconds = self.long_number()?;
                // SAFETY: both pointers come from references.
                core::ptr::NonNull::new(unsafe {
                    super::time::convert::localtime_r(&seconds, self.time)
                })?;
            }
            b'z' => self.time.tm_gmtoff = self.offset()?.into(),
            // These are read, and decide no field.
            b'g' => _ = self.number(0..=99)?,
            b'G' => _ = self.long_number()?,
            b'V' => _ = self.number(0..=53)?,
            b'Z' => {
                self.take_while(is_space);
                self.take_while(|byte| !is_space(byte));
            }
            _ => return None,
        }
        Some(())
    }

    /// Fills in the fields that follow from others. Those that the text left out may hold anything.
    fn complete(&mut self) {
        let (time, seen) = (&mut *self.time, &self.seen);
        if seen.twelve_hour_clock && seen.afternoon {
            time.tm_hour += 12;
        }
        if let Some(century) = seen.century {
            time.tm_year = (century - 19) * 100
                + if seen.short_year {
                    time.tm_year % 100
                } else {
                    0
                };
        }
        let year = Year(i64::from(time.tm_year) + 1900);
        let set_date_from_day = |time: &mut tm| {
            let month = (0..12)
                .rfind(|&month| year.days_before(month) <= time.tm_yday)
                .unwrap_or(0);
            if !seen.month {
                time.tm_mon = month;
            }
            if !seen.day_of_month {
                time.tm_mday = time.tm_yday - year.days_before(month) + 1;
            }
        };
        if seen.year || seen.month || seen.day_of_month {
            if seen.day_of_year && !seen.day_of_week {
                set_date_from_day(time);
            }
            if (0..12).contains(&time.tm_mon) {
                let day = time.tm_mday.wrapping_add(year.days_before(time.tm_mon) - 1);
                if !seen.day_of_week {
                    time.tm_wday = year.day_of_week(day);
                }
                if !seen.day_of_year {
                    time.tm_yday = day;
                }
            }
        }
        if let Some((week, first)) = seen.week.filter(|_| seen.day_of_week) {
            if !seen.day_of_year {
                let first_week = (first - year.day_of_week(0)).rem_euclid(7);
                time.tm_yday = first_week + (week - 1) * 7 + (time.tm_wday - first).rem_euclid(7);
            }
            set_date_from_day(time);
        }
    }
}

struct Year(i64);

impl Year {
    fn days_before(&self, month: c_int) -> c_int {
        let is_leap = self.0 % 4 == 0 && (self.0 % 100 != 0 || self.0 % 400 == 0);
        let february = 28 + c_int::from(is_leap);
        [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30][..month as usize]
            .iter()
            .sum()
    }

    /// Counted from Sunday. The first day of year 1 was a Monday.
    fn day_of_week(&self, day_of_year: c_int) -> c_int {
        let past = self.0 - 1;
        let leap_days = past.div_euclid(4) - past.div_euclid(100) + past.div_euclid(400);
        (1 + past * 365 + leap_days + i64::from(day_of_year)).rem_euclid(7) as c_int
    }
}

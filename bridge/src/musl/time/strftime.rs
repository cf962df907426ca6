//! `strftime` and `wcsftime`, with GNU's flags, widths and conversions.

use core::ffi::c_int;

use libc::tm;

use super::calendar::is_leap;
use super::convert::{mktime, zone_name};
use crate::c_text::bytes;
use crate::musl::unit::{Cursor, Unit};

exports! { strftime strftime_l __strftime_l wcsftime wcsftime_l __wcsftime_l }

/// What a conversion stands for.
enum Value<'a> {
    /// With its usual width and padding flag.
    Number(i64, usize, u8),
    Text(&'a [u8]),
    Format(&'static [u8]),
    /// Seconds east of Greenwich.
    Offset(i64),
}

/// The year and week of ISO 8601, in which a week belongs to the year of its Thursday.
fn iso_week(time: &tm) -> (i64, i64) {
    let year = i64::from(time.tm_year) + 1900;
    let days_in = |year| 365 + i64::from(is_leap(year));
    let thursday = i64::from(time.tm_yday) + 3 - (i64::from(time.tm_wday) + 6).rem_euclid(7);
    match thursday {
        ..0 => (year - 1, (thursday + days_in(year - 1)) / 7 + 1),
        _ if thursday >= days_in(year) => (year + 1, 1),
        _ => (year, thursday / 7 + 1),
    }
}

/// `None` for an unknown letter.
unsafe fn value(letter: u8, time: &tm) -> Option<Value<'_>> {
    let name = |first: libc::nl_item, count: c_int, index: c_int| match (0..count).contains(&index)
    {
        true => Value::Text(bytes(libc::nl_langinfo(first + index))),
        false => Value::Text(b"?"),
    };
    let two = |number: i64| Value::Number(number, 2, b'0');
    let spaced = |number: i64| Value::Number(number, 2, b'_');
    let plain = |number: i64| Value::Number(number, 1, b'0');
    let [hour, weekday, day_of_year] = [time.tm_hour, time.tm_wday, time.tm_yday].map(i64::from);
    let year = i64::from(time.tm_year) + 1900;
    let short_hour = match hour {
        0 => 12,
        13.. => hour - 12,
        _ => hour,
    };
    Some(match letter {
        b'%' => Value::Text(b"%"),
        b'n' => Value::Text(b"\n"),
        b't' => Value::Text(b"\t"),
        b'a' => name(libc::ABDAY_1, 7, time.tm_wday),
        b'A' => name(libc::DAY_1, 7, time.tm_wday),
        b'b' | b'h' => name(libc::ABMON_1, 12, time.tm_mon),
        b'B' => name(libc::MON_1, 12, time.tm_mon),
        b'p' | b'P' => name(libc::AM_STR, 2, (hour > 11).into()),
        b'c' => Value::Format(b"%a %b %e %H:%M:%S %Y"),
        b'D' | b'x' => Value::Format(b"%m/%d/%y"),
        b'F' => Value::Format(b"%Y-%m-%d"),
        b'r' => Value::Format(b"%I:%M:%S %p"),
        b'R' => Value::Format(b"%H:%M"),
        b'T' | b'X' => Value::Format(b"%H:%M:%S"),
        b'C' => plain(year.div_euclid(100)),
        b'Y' => plain(year),
        b'y' => two(year.rem_euclid(100)),
        b'G' => plain(iso_week(time).0),
        b'g' => two(iso_week(time).0.rem_euclid(100)),
        b'V' => two(iso_week(time).1),
        b'U' => two((day_of_year - weekday + 7) / 7),
        b'W' => two((day_of_year - (weekday + 6) % 7 + 7) / 7),
        b'm' => two(i64::from(time.tm_mon) + 1),
        b'd' => two(time.tm_mday.into()),
        b'e' => spaced(time.tm_mday.into()),
        b'j' => Value::Number(day_of_year + 1, 3, b'0'),
        b'u' => plain((weekday + 6) % 7 + 1),
        b'w' => plain(weekday),
        b'H' => two(hour),
        b'k' => spaced(hour),
        b'I' => two(short_hour),
        b'l' => spaced(short_hour),
        b'M' => two(time.tm_min.into()),
        b'S' => two(time.tm_sec.into()),
        b's' => Value::Number(mktime(&mut { *time }), 1, b'_'),
        b'Z' if time.tm_zone.as_ref().is_some_and(|&first| first != 0) => {
            Value::Text(bytes(time.tm_zone))
        }
        b'z' | b'Z' if time.tm_isdst < 0 => Value::Text(b""),
        b'Z' if time.tm_isdst > 1 => Value::Text(b"?"),
        b'Z' => Value::Text(bytes(zone_name(time.tm_isdst != 0))),
        b'z' => Value::Offset((time.tm_gmtoff as i32).into()),
        _ => return None,
    })
}

/// The destination, which may be null. A method gives `None` if no room is left for a terminator.
struct Writer<U> {
    to: *mut U,
    size: usize,
    len: usize,
}

/// A conversion's width, and the last of its flags `_`, `-` and `0`.
#[derive(Clone, Copy)]
struct Field(usize, Option<u8>);

impl<U: Unit> Writer<U> {
    unsafe fn put(&mut self, units: impl ExactSizeIterator<Item = U>) -> Option<()> {
        let start = self.len;
        self.len = Some(start + units.len()).filter(|&len| len < self.size)?;
        if !self.to.is_null() {
            units
                .enumerate()
                .for_each(|(index, unit)| *self.to.add(start + index) = unit);
        }
        Some(())
    }

    unsafe fn pad(&mut self, Field(width, flag): Field, len: usize) -> Option<()> {
        let byte = if flag == Some(b'0') { b'0' } else { b' ' };
        self.put(core::iter::repeat_n(byte.into(), width.saturating_sub(len)))
    }

    unsafe fn text(&mut self, field: Field, text: &[u8]) -> Option<()> {
        self.pad(field, text.len())?;
        self.put(text.iter().map(|&byte| byte.into()))
    }

    unsafe fn number(
        &mut self,
        Field(width, flag): Field,
        number: i64,
        digits: usize,
        usual: u8,
    ) -> Option<()> {
        let mut room = [0u8; 24];
        let len = libc::snprintf(
            room.as_mut_ptr().cast(),
            room.len(),
            c"%ld".as_ptr(),
            number,
        );
        let text = &room[..len as usize];
        match flag.unwrap_or(usual) {
            b'-' => self.text(Field(width, None), text),
            b'0' if number < 0 => {
                self.text(Field(0, None), b"-")?;
                self.text(Field(width.max(digits) - 1, Some(b'0')), &text[1..])
            }
            flag => self.text(Field(width.max(digits), Some(flag)), text),
        }
    }

    unsafe fn format<F: Unit>(&mut self, format: &[F], time: &tm) -> Option<()> {
        let widen = |unit: &F| U::truncate((*unit).into());
        let mut rest = Cursor(format);
        loop {
            self.put(rest.take_while(|byte| byte != b'%').iter().map(widen))?;
            let whole = rest.0;
            if !rest.eat(b"%") {
                return Some(());
            }
            let flags = rest.take_while(|byte| b"_-0^#".contains(&byte));
            let padding = flags
                .iter()
                .map(|it| it.byte())
                .rfind(|it| !b"^#".contains(it));
            let field = Field(rest.number().unwrap_or(i32::MAX) as usize, padding);
            // The C locale has no eras or digits of its own, but only some letters may ask.
            let refused: &[u8] = match () {
                _ if rest.eat(b"E") => b"aAbBdDeFgGhHIjklmMSUVwW",
                _ if rest.eat(b"O") => b"aAcDFxXY",
                _ => b"",
            };
            let letter = rest.take(1).first().map_or(0, |it| it.byte());
            let start = self.len;
            match value(letter, time).filter(|_| !refused.contains(&letter)) {
                Some(Value::Number(number, digits, usual)) => {
                    self.number(field, number, digits, usual)?
                }
                Some(Value::Text(text)) => self.text(field, text)?,
                Some(Value::Format(format)) => {
                    let mut counter = Writer::<U> {
                        to: core::ptr::null_mut(),
                        size: usize::MAX,
                        len: 0,
                    };
                    counter.format(format, time)?;
                    self.pad(field, counter.len)?;
                    self.format(format, time)?;
                }
                Some(Value::Offset(seconds)) => {
                    let minutes = (seconds / 60).abs();
                    self.text(field, if seconds < 0 { b"-" } else { b"+" })?;
                    self.number(field, minutes / 60 * 100 + minutes % 60, 4, b'0')?;
                }
                None => {
                    let written = &whole[..whole.len() - rest.0.len()];
                    self.pad(field, written.len())?;
                    self.put(written.iter().map(widen))?;
                }
            }
            let has = |flag: u8| flags.contains(&flag.into());
            if letter == b'P' || has(b'#') && b"pZ".contains(&letter) {
                self.change_case(start, u8::to_ascii_lowercase);
            } else if has(b'^') || has(b'#') && b"aAbBh".contains(&letter) {
                self.change_case(start, u8::to_ascii_uppercase);
            }
        }
    }

    unsafe fn change_case(&mut self, start: usize, change: fn(&u8) -> u8) {
        for index in (start..self.len).filter(|_| !self.to.is_null()) {
            let unit = &mut *self.to.add(index);
            if unit.byte().is_ascii() {
                *unit = change(&unit.byte()).into();
            }
        }
    }
}

unsafe fn write<U: Unit>(to: *mut U, size: usize, format: *const U, time: &tm) -> usize {
    let mut writer = Writer { to, size, len: 0 };
    if writer.format(U::string(format), time).is_none() {
        return 0;
    }
    if !to.is_null() {
        *to.add(writer.len) = 0.into();
    }
    writer.len
}

unsafe extern "C" fn strftime(to: *mut u8, size: usize, format: *const u8, time: &tm) -> usize {
    write(to, size, format, time)
}

unsafe extern "C" fn wcsftime(to: *mut u32, size: usize, format: *const u32, time: &tm) -> usize {
    write(to, size, format, time)
}

// Every locale has the C locale's dates.
use {strftime as strftime_l, strftime as __strftime_l};
use {wcsftime as wcsftime_l, wcsftime as __wcsftime_l};

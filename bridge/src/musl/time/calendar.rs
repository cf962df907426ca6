//! The Gregorian calendar, with days and seconds counted from the start of 1970.

#![forbid(unsafe_code)]

pub(super) const DAY: i64 = 86_400;

pub(super) fn is_leap(year: i64) -> bool {
    year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)
}

/// The day on which a month begins. January is 0, and any other number counts on from there.
pub(super) fn first_of(year: i64, month: i64) -> i64 {
    const BEFORE_MONTH: [i64; 12] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334];
    let (year, month) = (year + month.div_euclid(12), month.rem_euclid(12));
    let leap_days = |to: i64| to.div_euclid(4) - to.div_euclid(100) + to.div_euclid(400);
    let start = (year - 1970) * 365 + leap_days(year - 1) - leap_days(1969);
    start + BEFORE_MONTH[month as usize] + i64::from(month > 1 && is_leap(year))
}

pub(super) fn year_of(day: i64) -> i64 {
    const DAYS_IN_400_YEARS: i64 = 146_097;
    let guess = 1970 + (day * 400).div_euclid(DAYS_IN_400_YEARS);
    guess + i64::from(first_of(guess + 1, 0) <= day) - i64::from(first_of(guess, 0) > day)
}

/// Sunday is 0.
pub(super) fn weekday(day: i64) -> i64 {
    (day + 4).rem_euclid(7)
}

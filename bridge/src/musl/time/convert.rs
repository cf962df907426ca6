//! Between a count of seconds and a `struct tm`, in the zone that `TZ` names.

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use core::mem::MaybeUninit;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicI32, AtomicI64, AtomicPtr, Ordering::Relaxed};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use libc::tm;

use super::calendar::{DAY, first_of, weekday, year_of};
use super::zone::{Period, Summary, Zone};
use crate::c_text::bytes;
use crate::errno::{errno, fail};
use crate::musl::cancel::uncancellable;
use crate::musl::lock;

exports! {
    tzset localtime localtime_r gmtime gmtime_r __gmtime_r mktime timelocal timegm;
    tzname timezone daylight __tzname __timezone __daylight
}

const GMT: Period = Period {
    name: c"GMT",
    offset: 0,
    is_summer: false,
};

// musl's variables of these names are its own record of the zone, so these are apart.
static tzname: [AtomicPtr<c_char>; 2] = [const { AtomicPtr::new(GMT.name.as_ptr().cast_mut()) }; 2];
static timezone: AtomicI64 = AtomicI64::new(0);
static daylight: AtomicI32 = AtomicI32::new(0);

use {daylight as __daylight, timezone as __timezone, tzname as __tzname};

fn publish(Summary { standard, summer }: Summary) {
    for (variable, period) in tzname.iter().zip([standard, summer.unwrap_or(standard)]) {
        variable.store(period.name.as_ptr().cast_mut(), Relaxed);
    }
    timezone.store(-standard.offset, Relaxed);
    daylight.store(
        summer.is_some_and(|it| it.offset != standard.offset).into(),
        Relaxed,
    );
}

/// The name of standard or summer time.
pub(super) fn zone_name(is_summer: bool) -> *const c_char {
    tzset();
    tzname[usize::from(is_summer)].load(Relaxed)
}

/// What chose a zone: `TZ`, or else the device, inode and time of the machine's file.
#[derive(PartialEq)]
enum Source {
    Variable(Vec<u8>),
    Machine(Option<(u64, u64, i64)>),
}

const MACHINE_ZONE: &str = "/etc/localtime";
const ZONES: &str = "/usr/share/zoneinfo";

fn variable(name: &CStr) -> Option<Vec<u8>> {
    // SAFETY: the value is copied at once; a thread that changes it meanwhile is at fault.
    unsafe {
        libc::getenv(name.as_ptr())
            .as_ref()
            .map(|start| bytes(start).to_vec())
    }
}

impl Source {
    fn current() -> Source {
        let file = || {
            std::fs::metadata(MACHINE_ZONE)
                .ok()
                .map(|it| (it.dev(), it.ino(), it.mtime()))
        };
        variable(c"TZ").map_or_else(|| Source::Machine(file()), Source::Variable)
    }

    fn zone(&self) -> Zone {
        let name = match self {
            Source::Variable(name) if name.is_empty() => b"Universal",
            Source::Variable(name) => name.strip_prefix(b":").unwrap_or(name),
            Source::Machine(_) => MACHINE_ZONE.as_bytes(),
        };
        let means_utc = matches!(name, b"" | b"Universal") || name == MACHINE_ZONE.as_bytes();
        let from_file =
            zone_file(Path::new(OsStr::from_bytes(name))).and_then(|it| Zone::of_file(&it));
        from_file.unwrap_or_else(|| Zone::of_rule(if means_utc { b"UTC" } else { name }))
    }
}

fn zone_file(name: &Path) -> Option<Vec<u8>> {
    /// A thousand times what a real zone needs.
    const LARGEST: u64 = 4 << 20;
    // SAFETY: `getauxval` has no preconditions.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    let chosen = variable(c"TZDIR").filter(|it| !it.is_empty() && !is_privileged);
    let path = chosen
        .map_or(ZONES.into(), |it| PathBuf::from(OsStr::from_bytes(&it)))
        .join(name);
    let is_the_machines = path == Path::new(MACHINE_ZONE)
        || path.starts_with(ZONES) && !path.iter().any(|part| part == "..");
    (is_the_machines || !is_privileged).then_some(())?;
    let mut content = Vec::new();
    std::fs::File::open(path)
        .ok()?
        .take(LARGEST)
        .read_to_end(&mut content)
        .ok()?;
    Some(content)
}

/// Lends the zone to `work`. The reentrant functions do not look for a change, as in glibc.
fn with_zone<T>(looks_again: bool, work: impl FnOnce(&Zone) -> T) -> T {
    static ZONE: Mutex<Option<(Source, Zone)>> = Mutex::new(None);
    let (mut current, error) = (lock(&ZONE), errno());
    if looks_again {
        current.take_if(|(source, _)| *source != Source::current());
    }
    let (_, zone) = current.get_or_insert_with(|| {
        let source = Source::current();
        let zone = uncancellable(|| source.zone());
        publish(zone.summary());
        (source, zone)
    });
    work(fail(error, zone))
}

extern "C" fn tzset() {
    with_zone(true, |_| ());
}

/// `None` if the year does not fit.
fn split(time: i64, period: Period, zone: &Zone) -> Option<tm> {
    let (leaps, is_leap) = zone.leap_seconds(time);
    let local = time.checked_add(period.offset - leaps)?;
    let (day, second) = (local.div_euclid(DAY), local.rem_euclid(DAY) as c_int);
    let year = year_of(day);
    let day_of_year = day - first_of(year, 0);
    let month = day_of_year / 31 + i64::from(first_of(year, day_of_year / 31 + 1) <= day);
    Some(tm {
        tm_sec: second % 60 + c_int::from(is_leap),
        tm_min: second / 60 % 60,
        tm_hour: second / 3600,
        tm_mday: (day - first_of(year, month) + 1) as c_int,
        tm_mon: month as c_int,
        tm_year: (year - 1900).try_into().ok()?,
        tm_wday: weekday(day) as c_int,
        tm_yday: day_of_year as c_int,
        tm_isdst: period.is_summer.into(),
        tm_gmtoff: period.offset,
        tm_zone: period.name.as_ptr(),
    })
}

fn local(time: i64, zone: &Zone) -> Option<tm> {
    publish(zone.summary_at(time));
    split(time, zone.at(time), zone)
}

unsafe fn store(time: Option<tm>, to: *mut tm) -> *mut tm {
    let Some(time) = time else {
        return fail(libc::EOVERFLOW, null_mut());
    };
    to.write(time);
    to
}

// SAFETY: only its address is taken, and callers of its functions must not race, as in glibc.
static mut SHARED: MaybeUninit<tm> = MaybeUninit::zeroed();

pub(crate) unsafe extern "C" fn localtime_r(time: &i64, to: *mut tm) -> *mut tm {
    store(with_zone(false, |zone| local(*time, zone)), to)
}

pub(super) unsafe extern "C" fn localtime(time: &i64) -> *mut tm {
    store(
        with_zone(true, |zone| local(*time, zone)),
        (&raw mut SHARED).cast(),
    )
}

unsafe extern "C" fn gmtime_r(time: &i64, to: *mut tm) -> *mut tm {
    store(with_zone(false, |zone| split(*time, GMT, zone)), to)
}

use {gmtime_r as __gmtime_r, mktime as timelocal};

unsafe extern "C" fn gmtime(time: &i64) -> *mut tm {
    gmtime_r(time, (&raw mut SHARED).cast())
}

/// The reading of a clock as a count of seconds, and the seconds beyond its minute. Those are
/// added afterwards, so that 23:59:60 can be a leap second.
fn reading(time: &tm) -> (i64, i64) {
    let day =
        first_of(i64::from(time.tm_year) + 1900, time.tm_mon.into()) + i64::from(time.tm_mday) - 1;
    let second = i64::from(time.tm_sec.clamp(0, 59));
    let start = day * DAY + i64::from(time.tm_hour) * 3600 + i64::from(time.tm_min) * 60;
    (start + second, i64::from(time.tm_sec) - second)
}

/// The time at which a clock that is set to `period` shows `reading`.
fn time_in(period: Period, reading: i64, zone: &Zone) -> i64 {
    let time = reading - period.offset;
    time + zone.leap_seconds(time + zone.leap_seconds(time).0 + 1).0
}

/// The time at which the zone's clocks show `reading`, in summer time or not if that is `asked`.
fn find(reading: i64, asked: Option<bool>, zone: &Zone) -> i64 {
    /// Less than the shortest summer or winter of any zone, and how many reach across the longest.
    const STEP: i64 = 601_200;
    const STEPS: i64 = 382;
    /// Decides between the two times of a repeated hour, as in glibc.
    static LAST_OFFSET: AtomicI64 = AtomicI64::new(0);
    let better = |guess| time_in(zone.at(guess), reading, zone);
    let time = better(better(reading - LAST_OFFSET.load(Relaxed)));
    let (other, found) = (better(time), zone.at(time));
    let chosen = match asked {
        // The clocks skipped this reading. It is taken in the time that is asked for, or else in
        // standard time, and so comes out in the other.
        _ if other != time && found.is_summer == zone.at(other).is_summer => time.max(other),
        _ if other != time && found.is_summer == asked.unwrap_or(false) => other,
        Some(asked) if other == time && asked != found.is_summer => {
            let near = (1..=STEPS).flat_map(|steps| [time - steps * STEP, time + steps * STEP]);
            let nearest = near
                .map(|time| zone.at(time))
                .find(|it| it.is_summer == asked);
            let usual = if asked { time - 3600 } else { time + 3600 };
            nearest.map_or(usual, |period| time_in(period, reading, zone))
        }
        _ => time,
    };
    LAST_OFFSET.store(reading - chosen, Relaxed);
    chosen
}

pub(super) extern "C" fn mktime(fields: &mut tm) -> i64 {
    let (reading, more) = reading(fields);
    let asked = (fields.tm_isdst >= 0).then_some(fields.tm_isdst != 0);
    let found = with_zone(true, |zone| {
        let time = find(reading, asked, zone) + more;
        *fields = local(time, zone)?;
        Some(time)
    });
    found.unwrap_or_else(|| fail(libc::EOVERFLOW, -1))
}

extern "C" fn timegm(fields: &mut tm) -> i64 {
    let (reading, more) = reading(fields);
    let found = with_zone(false, |zone| {
        let time = time_in(GMT, reading, zone) + more;
        *fields = split(time, GMT, zone)?;
        Some(time)
    });
    found.unwrap_or_else(|| fail(libc::EOVERFLOW, -1))
}

//! GNU's conversions in `strftime` formats, made before musl sees the format.

use alloc::vec::Vec;
use core::ffi::c_char;

use libc::{locale_t, tm, wchar_t};

use super::native_printf::Format;
use crate::c_text::{bytes, wide};

exports! { strftime strftime_l wcsftime wcsftime_l __wcsftime_l }

unsafe fn zone_name(time: &tm) -> &[u8] {
    unsafe extern "C" {
        fn tzset();
        static mut tzname: [*const c_char; 2];
    }
    if !time.tm_zone.is_null() && *time.tm_zone != 0 {
        return bytes(time.tm_zone);
    }
    tzset();
    if time.tm_isdst < 0 {
        b""
    } else {
        // SAFETY: `tzset` has stored two strings there, and only a change of `TZ` replaces them.
        bytes(tzname[usize::from(time.tm_isdst > 0)])
    }
}

/// The text of one conversion that musl lacks: `%k`, `%l`, `%P`, `%s`, `%Z`, one with the flag `^`,
/// or one that glibc does not know either and copies. `None` if musl has it.
unsafe fn gnu_conversion(spec: &[u8], time: &tm) -> Option<Vec<u8>> {
    let (&letter, flags) = spec.split_last()?;
    let upper = flags.contains(&b'^');
    let mut plain: Vec<u8> = flags
        .iter()
        .copied()
        .filter(|flag| !b"^#".contains(flag))
        .collect();
    let padding: &[u8] = if plain.len() == 1 { b"_" } else { b"" };
    match letter {
        // musl prints only a name that it put there itself.
        b'Z' => return Some(zone_name(time).into()),
        // musl trusts `tm_gmtoff`, which few callers set.
        b's' => return Some(alloc::format!("{}", libc::mktime(&mut { *time })).into()),
        b'k' => plain.extend([padding, b"H\0"].concat()),
        b'l' => plain.extend([padding, b"I\0"].concat()),
        b'P' => plain.extend(b"p\0"),
        _ if !b"aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyYz%".contains(&letter) => {
            return Some(spec.into());
        }
        _ if plain.len() == flags.len() => return None,
        _ => plain.extend([letter, 0]),
    }
    let mut text = alloc::vec![0u8; 128];
    let len = libc::strftime(
        text.as_mut_ptr().cast(),
        text.len(),
        plain.as_ptr().cast(),
        time,
    );
    text.truncate(len);
    match letter {
        b'P' => text.make_ascii_lowercase(),
        _ if upper => text.make_ascii_uppercase(),
        _ => {}
    }
    Some(text)
}

/// The format with GNU's conversions already made, and a terminator.
unsafe fn standard_format<U: Copy + From<u8> + TryInto<u8>>(format: &[U], time: &tm) -> Vec<U> {
    replace_conversions(format, |spec| gnu_conversion(spec, time))
}

/// `format` and a terminator, with each conversion for which `make` has a text replaced by that.
fn replace_conversions<U: Copy + From<u8> + TryInto<u8>>(
    mut format: &[U],
    make: impl Fn(&[u8]) -> Option<Vec<u8>>,
) -> Vec<U> {
    let narrow = |unit: &U| (*unit).try_into().unwrap_or(0xff);
    let mut standard = Vec::new();
    while let Some(start) = format.iter().position(|unit| narrow(unit) == b'%') {
        let is_flag = |unit: &&U| {
            matches!(
                narrow(unit),
                b'0'..=b'9' | b'_' | b'-' | b'+' | b'^' | b'#' | b'E' | b'O'
            )
        };
        let end = start + 1 + format[start + 1..].iter().take_while(is_flag).count();
        let end = end + usize::from(format.get(end).is_some_and(|unit| narrow(unit).is_ascii()));
        let spec: Vec<u8> = format[start..end].iter().map(narrow).collect();
        let made = if spec.len() == 1 {
            Some(spec)
        } else {
            make(&spec)
        };
        standard.extend(&format[..if made.is_some() { start } else { end }]);
        for byte in made.unwrap_or_default() {
            standard.extend(core::iter::repeat_n(
                U::from(byte),
                if byte == b'%' { 2 } else { 1 },
            ));
        }
        format = &format[end..];
    }
    standard.extend(format);
    standard.push(0.into());
    standard
}

unsafe extern "C" fn strftime_l(
    to: *mut c_char,
    size: usize,
    format: Format,
    time: &tm,
    locale: locale_t,
) -> usize {
    libc::strftime_l(
        to,
        size,
        standard_format(bytes(format), time).as_ptr().cast(),
        time,
        locale,
    )
}

unsafe extern "C" fn strftime(to: *mut c_char, size: usize, format: Format, time: &tm) -> usize {
    libc::strftime(
        to,
        size,
        standard_format(bytes(format), time).as_ptr().cast(),
        time,
    )
}

unsafe extern "C" fn wcsftime(
    to: *mut wchar_t,
    size: usize,
    format: *const wchar_t,
    time: &tm,
) -> usize {
    unsafe extern "C" {
        fn wcsftime(to: *mut wchar_t, size: usize, format: *const wchar_t, time: &tm) -> usize;
    }
    wcsftime(to, size, standard_format(wide(format), time).as_ptr(), time)
}

unsafe extern "C" fn wcsftime_l(
    to: *mut wchar_t,
    size: usize,
    format: *const wchar_t,
    time: &tm,
    locale: locale_t,
) -> usize {
    let previous = libc::uselocale(locale);
    let len = wcsftime(to, size, format, time);
    libc::uselocale(previous);
    len
}

use wcsftime_l as __wcsftime_l;

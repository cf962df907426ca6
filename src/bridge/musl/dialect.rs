//! GNU's spellings in `scanf` and `strftime` formats, rewritten into ones that musl knows.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int};

use libc::{FILE, locale_t, tm, wchar_t};

use super::native_printf::Format;
use super::variadic::VaList;
use crate::bridge::util::bytes;

exports! {
    sscanf fscanf vsscanf vfscanf __isoc99_sscanf __isoc99_fscanf __isoc99_vsscanf __isoc99_vfscanf
    strftime strftime_l wcsftime wcsftime_l __wcsftime_l
}

/// Calls `scan` with `L` and `q` before an integer conversion spelled `ll`. musl would report
/// success and store nothing for the one, and fail on the other.
unsafe fn with_standard_lengths(format: Format, scan: impl FnOnce(Format) -> c_int) -> c_int {
    let text = bytes(format);
    if !text.iter().any(|byte| b"Lq".contains(byte)) {
        return scan(format);
    }
    let (mut standard, mut in_conversion) = (Vec::new(), false);
    for (index, &byte) in text.iter().enumerate() {
        let integer_follows = text
            .get(index + 1)
            .is_some_and(|next| b"diouxXn".contains(next));
        match byte {
            b'L' | b'q' if in_conversion && integer_follows => standard.extend(b"ll"),
            _ => standard.push(byte),
        }
        in_conversion = if in_conversion {
            matches!(byte, b'0'..=b'9' | b'*' | b'$')
        } else {
            byte == b'%'
        };
    }
    standard.push(0);
    scan(standard.as_ptr().cast())
}

unsafe extern "C" fn vsscanf(text: *const c_char, format: Format, list: &mut VaList) -> c_int {
    unsafe extern "C" {
        fn vsscanf(text: *const c_char, format: Format, list: &mut VaList) -> c_int;
    }
    with_standard_lengths(format, |format| vsscanf(text, format, list))
}

unsafe extern "C" fn vfscanf(stream: *mut FILE, format: Format, list: &mut VaList) -> c_int {
    unsafe extern "C" {
        fn vfscanf(stream: *mut FILE, format: Format, list: &mut VaList) -> c_int;
    }
    with_standard_lengths(format, |format| vfscanf(stream, format, list))
}

variadic!(sscanf(2) => vsscanf);
variadic!(fscanf(2) => vfscanf);

use {fscanf as __isoc99_fscanf, sscanf as __isoc99_sscanf};
use {vfscanf as __isoc99_vfscanf, vsscanf as __isoc99_vsscanf};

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
        bytes(tzname[usize::from(time.tm_isdst > 0)])
    }
}

/// The text of one conversion that musl lacks: `%k`, `%l`, `%P`, `%Z`, one with the flag `^`, or
/// one that glibc does not know either and copies. `None` if musl has it.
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
        b'k' => plain.extend([padding, b"H\0"].concat()),
        b'l' => plain.extend([padding, b"I\0"].concat()),
        b'P' => plain.extend(b"p\0"),
        _ if !b"aAbBcCdDeFgGhHIjmMnprRsStTuUVwWxXyYz%".contains(&letter) => {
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
unsafe fn standard_format<U: Copy + From<u8> + TryInto<u8>>(mut format: &[U], time: &tm) -> Vec<U> {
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
            gnu_conversion(&spec, time)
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
    let format = core::slice::from_raw_parts(format, libc::wcslen(format));
    wcsftime(to, size, standard_format(format, time).as_ptr(), time)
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

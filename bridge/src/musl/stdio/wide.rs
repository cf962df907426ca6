//! Reading and writing wide characters. A stream keeps the encoding, ASCII or UTF-8, that the
//! locale had when the stream became wide.

use core::ffi::c_int;
use core::ptr::null_mut;

use super::narrow::{whole_line, with_lock};
use super::stream::{AT_END, GROWS, Orientation, Stream};
use crate::c_text::wide;

exports! {
    fgetwc getwc getwchar fgetwc_unlocked getwc_unlocked getwchar_unlocked ungetwc fgetws
    fgetws_unlocked fputwc putwc putwchar fputwc_unlocked putwc_unlocked putwchar_unlocked fputws
    fputws_unlocked
}

const WEOF: u32 = u32::MAX;

impl Stream {
    unsafe fn is_utf8(&self) -> bool {
        // SAFETY: a wide stream has a locale, whose first word is null in the C locale.
        *self.locale.get().cast::<usize>() != 0
    }

    /// What the encoding lacks becomes a question mark, as in glibc.
    unsafe fn encode<'a>(&self, unit: u32, room: &'a mut [u8; 4]) -> &'a [u8] {
        if self.has(GROWS) {
            *room = unit.to_ne_bytes();
            return room;
        }
        let letter = char::from_u32(unit).filter(|it| it.is_ascii() || self.is_utf8());
        letter.unwrap_or('?').encode_utf8(room).as_bytes()
    }

    /// Writes to a wide stream, and says whether that worked.
    pub(crate) unsafe fn put_wide(&self, units: &[u32]) -> bool {
        const AT_ONCE: usize = 64;
        units.chunks(AT_ONCE).all(|units| {
            let (mut text, mut len) = ([0; 4 * AT_ONCE], 0);
            for &unit in units {
                let mut room = [0; 4];
                let encoded = self.encode(unit, &mut room);
                text[len..][..encoded.len()].copy_from_slice(encoded);
                len += encoded.len();
            }
            self.put(&text[..len]) == len
        })
    }

    /// Reads from a wide stream. Bytes that are no character stay unread.
    pub(crate) unsafe fn get_wide(&self) -> Option<u32> {
        let (mut bytes, mut len) = ([0; 4], 0);
        while let Some(byte) = self.get() {
            bytes[len] = byte;
            len += 1;
            match core::str::from_utf8(&bytes[..len]) {
                Ok(text) => return text.chars().next().map(u32::from),
                Err(error) if error.error_len().is_none() && self.is_utf8() => {}
                Err(_) => break,
            }
        }
        if len == 0 {
            return None;
        }
        let is_cut_short = self.has(AT_END);
        bytes[..len].iter().rev().all(|&byte| self.unget(byte));
        self.mark(AT_END, is_cut_short);
        self.fail(libc::EILSEQ, None)
    }

    pub(crate) unsafe fn unget_wide(&self, unit: u32) -> bool {
        let mut room = [0; 4];
        let encoded = self.encode(unit, &mut room);
        encoded.iter().rev().all(|&byte| self.unget(byte))
    }
}

with_lock! {
    fgetwc = fgetwc_unlocked() -> u32;
    fgetws = fgetws_unlocked(to: *mut u32, size: c_int) -> *mut u32;
    fputwc = fputwc_unlocked(unit: u32) -> u32;
    fputws = fputws_unlocked(text: *const u32) -> c_int;
}

use {fgetwc as getwc, fgetwc_unlocked as getwc_unlocked};
use {fputwc as putwc, fputwc_unlocked as putwc_unlocked};

unsafe extern "C-unwind" fn fgetwc_unlocked(stream: &Stream) -> u32 {
    if !stream.orient(Orientation::Wide) {
        return WEOF;
    }
    stream.get_wide().unwrap_or(WEOF)
}

unsafe extern "C-unwind" fn getwchar() -> u32 {
    fgetwc(Stream::input())
}

unsafe extern "C-unwind" fn getwchar_unlocked() -> u32 {
    fgetwc_unlocked(Stream::input())
}

unsafe extern "C-unwind" fn ungetwc(unit: u32, stream: &Stream) -> u32 {
    let unget = || stream.orient(Orientation::Wide) && unit != WEOF && stream.unget_wide(unit);
    if stream.locked(unget) { unit } else { WEOF }
}

pub(crate) unsafe extern "C-unwind" fn fgetws_unlocked(
    to: *mut u32,
    size: c_int,
    stream: &Stream,
) -> *mut u32 {
    let read = || {
        for len in 0..size as usize - 1 {
            match fgetwc_unlocked(stream) {
                WEOF => return len,
                unit => *to.add(len) = unit,
            }
            if *to.add(len) == b'\n'.into() {
                return len + 1;
            }
        }
        size as usize - 1
    };
    let len = match size {
        ..=0 => None,
        1 => Some(0),
        _ => whole_line(stream, read),
    };
    len.map_or(null_mut(), |len| {
        *to.add(len) = 0;
        to
    })
}

unsafe extern "C-unwind" fn fputwc_unlocked(unit: u32, stream: &Stream) -> u32 {
    if stream.orient(Orientation::Wide) && stream.put_wide(&[unit]) {
        unit
    } else {
        WEOF
    }
}

unsafe extern "C-unwind" fn putwchar(unit: u32) -> u32 {
    fputwc(unit, Stream::output())
}

unsafe extern "C-unwind" fn putwchar_unlocked(unit: u32) -> u32 {
    fputwc_unlocked(unit, Stream::output())
}

unsafe extern "C-unwind" fn fputws_unlocked(text: *const u32, stream: &Stream) -> c_int {
    let text = core::slice::from_raw_parts(text, wide(text.cast()).len());
    if stream.orient(Orientation::Wide) && stream.put_wide(text) {
        1
    } else {
        libc::EOF
    }
}

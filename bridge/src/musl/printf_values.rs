//! `printf`'s standard conversions. Only a very long floating-point number needs the heap, so a
//! signal handler can print.

use core::ffi::c_int;

use super::float128::rounds_up;
use super::multibyte::{self, INCOMPLETE, LONGEST};
use super::printf_syntax::{ALTERNATE, Info, LEFT, LONG, LONG_DOUBLE, SIGN, SPACE};
use super::unit::Unit;
use super::variadic::{Argument, VaList};
use crate::errno::fail;

/// Where formatted text goes. A method that returns `None` has set `errno`.
pub(super) struct Output<'a, U> {
    pub(super) sink: &'a mut dyn FnMut(&[U]) -> bool,
    pub(super) total: usize,
    /// `errno` as the call began, for `%m`.
    pub(super) error: c_int,
}

/// A number's text without its padding.
#[derive(Default)]
struct Number<'a> {
    sign: &'a [u8],
    prefix: &'a [u8],
    leading_zeros: usize,
    digits: &'a [u8],
    trailing_zeros: usize,
    exponent: &'a [u8],
}

fn sign(info: &Info, is_negative: bool) -> &'static [u8] {
    match () {
        _ if is_negative => b"-",
        _ if info.has(SIGN) => b"+",
        _ if info.has(SPACE) => b" ",
        _ => b"",
    }
}

/// Writes the digits of `value`, of which zero has none, at the end of `room`.
fn digits(mut value: u128, base: u128, is_upper: bool, room: &mut [u8]) -> &[u8] {
    let symbols = if is_upper {
        b"0123456789ABCDEF"
    } else {
        b"0123456789abcdef"
    };
    let mut start = room.len();
    while value != 0 {
        start -= 1;
        room[start] = symbols[(value % base) as usize];
        value /= base;
    }
    &room[start..]
}

impl<U: Unit> Output<'_, U> {
    fn has_room(&self, count: usize) -> Option<()> {
        (self.total + count <= c_int::MAX as usize)
            .then_some(())
            .or_else(|| fail(libc::EOVERFLOW, None))
    }

    pub(super) fn put(&mut self, units: &[U]) -> Option<()> {
        self.has_room(units.len())?;
        self.total += units.len();
        (units.is_empty() || (self.sink)(units)).then_some(())
    }

    fn put_ascii(&mut self, text: &[u8]) -> Option<()> {
        text.chunks(32).try_for_each(|chunk| {
            let mut units = [0.into(); 32];
            units
                .iter_mut()
                .zip(chunk)
                .for_each(|(unit, &byte)| *unit = byte.into());
            self.put(&units[..chunk.len()])
        })
    }

    fn repeat(&mut self, byte: u8, mut count: usize) -> Option<()> {
        self.has_room(count)?;
        if count == 0 {
            return Some(());
        }
        let units = [byte.into(); 256];
        while count != 0 {
            let len = count.min(units.len());
            self.put(&units[..len])?;
            count -= len;
        }
        Some(())
    }

    /// Pads the `len` units that `write` writes to the field's width.
    fn field(
        &mut self,
        info: &Info,
        len: usize,
        write: impl FnOnce(&mut Self) -> Option<()>,
    ) -> Option<()> {
        let padding = (info.width as usize).saturating_sub(len);
        self.repeat(b' ', if info.has(LEFT) { 0 } else { padding })?;
        write(self)?;
        self.repeat(b' ', if info.has(LEFT) { padding } else { 0 })
    }

    fn number(&mut self, info: &Info, mut number: Number, may_fill: bool) -> Option<()> {
        let Number {
            sign,
            prefix,
            digits,
            trailing_zeros,
            exponent,
            ..
        } = number;
        let len = sign.len() + prefix.len() + digits.len() + trailing_zeros + exponent.len();
        if may_fill && info.pad == b'0'.into() && !info.has(LEFT) {
            number.leading_zeros = number
                .leading_zeros
                .max((info.width as usize).saturating_sub(len));
        }
        self.field(info, len + number.leading_zeros, |output| {
            output.put_ascii(sign)?;
            output.put_ascii(prefix)?;
            output.repeat(b'0', number.leading_zeros)?;
            output.put_ascii(digits)?;
            output.repeat(b'0', trailing_zeros)?;
            output.put_ascii(exponent)
        })
    }

    fn integer(&mut self, info: &Info, letter: u8, bits: u64) -> Option<()> {
        let unused = 64
            - 8 * if letter == b'p' {
                8
            } else {
                info.integer_size()
            };
        let (sign, value) = match letter {
            b'd' | b'i' => {
                let value = (bits << unused) as i64 >> unused;
                (sign(info, value < 0), value.unsigned_abs())
            }
            b'p' => (sign(info, false), bits),
            _ => (&b""[..], bits << unused >> unused),
        };
        let (base, prefix): (_, &[u8]) = match letter {
            b'x' | b'p' => (16, b"0x"),
            b'X' => (16, b"0X"),
            b'b' => (2, b"0b"),
            b'B' => (2, b"0B"),
            b'o' => (8, b""),
            _ => (10, b""),
        };
        let mut room = [0; 64];
        let digits = digits(value.into(), base, letter == b'X', &mut room);
        let is_marked = info.has(ALTERNATE) || letter == b'p';
        let least = usize::try_from(info.precision).unwrap_or(1);
        let number = Number {
            sign,
            prefix: if is_marked && value != 0 { prefix } else { b"" },
            leading_zeros: least
                .saturating_sub(digits.len())
                .max((is_marked && base == 8).into()),
            digits,
            ..Number::default()
        };
        self.number(info, number, info.precision < 0)
    }

    /// musl finds the digits, in the current rounding mode.
    unsafe fn decimal(&mut self, info: &Info, letter: u8, value: Argument) -> Option<()> {
        /// No `long double` has more places than this that are not zero.
        const PLACES: c_int = 16_500;
        let mark = if info.has(ALTERNATE) { b'#' } else { b'-' };
        let length = if info.has(LONG_DOUBLE) { b'L' } else { b'l' };
        let format = [b'%', mark, b'.', b'*', length, letter, 0];
        let precision = info.precision.min(PLACES);
        let arguments = match info.has(LONG_DOUBLE) {
            true => [Argument([precision as u64, 0]), value],
            false => [Argument([precision as u64, value.0[0]]), value],
        };
        let print = |to: &mut [u8]| {
            let (start, format) = (to.as_mut_ptr().cast(), format.as_ptr().cast());
            super::native_printf::vsnprintf(start, to.len(), format, &mut VaList::of(&arguments))
        };
        let (mut short, mut long) = ([0; 128], alloc::vec::Vec::new());
        let len = usize::try_from(print(&mut short)).ok()?;
        if len >= short.len() {
            long.resize(len + 1, 0);
            print(&mut long);
        }
        let text = &(if long.is_empty() { &short[..] } else { &long })[..len];
        let magnitude = text.strip_prefix(b"-").unwrap_or(text);
        let is_finite = magnitude[0].is_ascii_digit();
        let exponent = magnitude.iter().position(|byte| b"eE".contains(byte));
        let (digits, exponent) = magnitude.split_at(exponent.unwrap_or(magnitude.len()));
        let keeps_zeros = is_finite && (info.has(ALTERNATE) || !b"gG".contains(&letter));
        let number = Number {
            sign: sign(info, magnitude.len() < len),
            digits,
            trailing_zeros: if keeps_zeros {
                (info.precision - precision) as usize
            } else {
                0
            },
            exponent,
            ..Number::default()
        };
        self.number(info, number, is_finite)
    }

    /// glibc shows the significand as it is stored, where musl makes every first digit 1.
    unsafe fn hexadecimal(&mut self, info: &Info, letter: u8, value: Argument) -> Option<()> {
        let is_upper = letter == b'A';
        let Some(Significand {
            is_negative,
            mut bits,
            mut places,
            mut exponent,
        }) = (match info.has(LONG_DOUBLE) {
            true => value.long_double_significand(),
            false => Significand::of_double(value.0[0]),
        })
        else {
            return self.decimal(info, if is_upper { b'F' } else { b'f' }, value);
        };
        let shortest = places - (bits.trailing_zeros() as usize / 4).min(places);
        let wanted = usize::try_from(info.precision).unwrap_or(shortest);
        if wanted < places {
            let dropped = 4 * (places - wanted);
            let (half, more) = (bits >> (dropped - 1) & 1 != 0, bits << (129 - dropped) != 0);
            (bits, places) = (bits >> dropped, wanted);
            bits += u128::from(rounds_up(is_negative, bits & 1 != 0, half, more));
            if bits >> (4 * places) > 0xf {
                (bits, exponent) = (bits >> 4, exponent + 4);
            }
        }
        // The first digit, the point, the places.
        let mut text = [b'0'; 34];
        let text = &mut text[..places + 2];
        digits(bits, 16, is_upper, text);
        (text[0], text[1]) = (text[1], b'.');
        let mut tail = [b'0'; 8];
        let start = 6 - digits(exponent.unsigned_abs().into(), 10, false, &mut tail)
            .len()
            .max(1);
        tail[start] = if is_upper { b'P' } else { b'p' };
        tail[start + 1] = if exponent < 0 { b'-' } else { b'+' };
        let number = Number {
            sign: sign(info, is_negative),
            prefix: if is_upper { b"0X" } else { b"0x" },
            leading_zeros: 0,
            digits: if wanted == 0 && !info.has(ALTERNATE) {
                &text[..1]
            } else {
                text
            },
            trailing_zeros: wanted - places,
            exponent: &tail[start..],
        };
        self.number(info, number, true)
    }

    /// Prints a string of either width. The precision counts units of the output.
    pub(super) unsafe fn string<S: Unit>(&mut self, info: &Info, start: *const S) -> Option<()> {
        let most = usize::try_from(info.precision).unwrap_or(usize::MAX);
        if start.is_null() {
            let text: &[u8] = if most < 6 { b"" } else { b"(null)" };
            return self.field(info, text.len(), |output| output.put_ascii(text));
        }
        if S::IS_WIDE == U::IS_WIDE {
            let len = match S::IS_WIDE {
                true => (0..most)
                    .take_while(|&index| *start.add(index) != 0.into())
                    .count(),
                false => libc::strnlen(start.cast(), most.min(isize::MAX as usize)),
            };
            let text = core::slice::from_raw_parts(start.cast(), len);
            return self.field(info, len, |output| output.put(text));
        }
        let len = convert::<S, U>(start, most, |_| Some(()))?;
        self.field(info, len, |output| {
            convert(start, most, |units| output.put(units)).map(drop)
        })
    }

    fn character(&mut self, info: &Info, is_wide: bool, value: u32) -> Option<()> {
        if is_wide && !U::IS_WIDE {
            let mut room = [0; LONGEST];
            let text = multibyte::encode(value, &mut room)?;
            return self.field(info, text.len(), |output| output.put_ascii(text));
        }
        if U::IS_WIDE && !is_wide && value as u8 >= 0x80 {
            return fail(libc::EILSEQ, None);
        }
        let unit = U::truncate(if is_wide { value } else { value & 0xff });
        self.field(info, 1, |output| output.put(&[unit]))
    }

    unsafe fn error_message(&mut self, info: &Info) -> Option<()> {
        if !info.has(ALTERNATE) {
            let mut room = [0; 32];
            let text = super::messages::strerror_r(self.error, room.as_mut_ptr(), room.len());
            return self.string(info, text.cast::<u8>());
        }
        match super::error_names::strerrorname_np(self.error) {
            name if name.is_null() => self.integer(info, b'd', self.error as u64),
            name => self.string(info, name.cast::<u8>()),
        }
    }

    /// An unknown conversion stands for itself.
    fn unknown(&mut self, info: &Info) -> Option<()> {
        let plain = Info::new();
        self.put_ascii(b"%")?;
        for (flag, symbol) in super::printf_syntax::FLAGS {
            if info.has(flag) && !(flag == SPACE && info.has(SIGN)) {
                self.put_ascii(&[symbol])?;
            }
        }
        self.repeat(b'0', (info.pad == b'0'.into() && !info.has(LEFT)).into())?;
        if info.width != 0 {
            self.integer(&plain, b'd', info.width as u64)?;
        }
        if info.precision >= 0 {
            self.put_ascii(b".")?;
            self.integer(&plain, b'd', info.precision as u64)?;
        }
        self.put(&[U::truncate(info.conversion as u32)])
    }

    /// Prints one conversion, whose argument is `value` if it has one.
    pub(super) unsafe fn standard(&mut self, info: &Info, value: Argument) -> Option<()> {
        let (letter, word) = (info.letter(), value.0[0]);
        match letter {
            0 => fail(libc::EINVAL, None),
            b'%' => self.put_ascii(b"%"),
            b'p' if word == 0 => self.field(info, 5, |output| output.put_ascii(b"(nil)")),
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'b' | b'B' | b'p' => {
                self.integer(info, letter, word)
            }
            b'e'..=b'g' | b'E'..=b'G' => self.decimal(info, letter, value),
            b'a' | b'A' => self.hexadecimal(info, letter, value),
            b'c' | b'C' => self.character(info, letter == b'C' || info.has(LONG), word as u32),
            b's' if !info.has(LONG) => self.string(info, word as *const u8),
            b's' | b'S' => self.string(info, word as *const u32),
            b'm' => self.error_message(info),
            b'n' => {
                let total = self.total.to_le_bytes();
                (word as *mut u8).copy_from(total.as_ptr(), info.integer_size());
                Some(())
            }
            _ => self.unknown(info),
        }
    }
}

/// Gives `put` a string in the other width, up to `most` units of whole characters, and counts them.
unsafe fn convert<S: Unit, U: Unit>(
    mut next: *const S,
    most: usize,
    mut put: impl FnMut(&[U]) -> Option<()>,
) -> Option<usize> {
    let mut total = 0;
    while total < most && *next != 0.into() {
        let (mut units, mut len, mut used) = ([U::from(0); LONGEST], 1, 1);
        if S::IS_WIDE {
            let mut room = [0; LONGEST];
            len = multibyte::encode((*next).into(), &mut room)?.len();
            units = room.map(U::from);
        } else {
            let mut unit = 0;
            used = multibyte::mbrtowc(&mut unit, next.cast(), LONGEST, &mut [0; 2]);
            (used < INCOMPLETE).then_some(())?;
            units[0] = U::truncate(unit);
        }
        if len > most - total {
            break;
        }
        put(&units[..len])?;
        (next, total) = (next.add(used), total + len);
    }
    Some(total)
}

/// A finite number: `bits`, with `places` hexadecimal digits after the point, times 2^`exponent`.
pub(super) struct Significand {
    pub(super) is_negative: bool,
    pub(super) bits: u128,
    pub(super) places: usize,
    pub(super) exponent: i32,
}

impl Significand {
    fn of_double(word: u64) -> Option<Significand> {
        let (biased, fraction) = ((word >> 52 & 0x7ff) as i32, word << 12 >> 12);
        (biased != 0x7ff).then_some(Significand {
            is_negative: word >> 63 != 0,
            bits: (fraction | u64::from(biased != 0) << 52).into(),
            places: 13,
            exponent: if word << 1 == 0 {
                0
            } else {
                biased.max(1) - 1023
            },
        })
    }
}

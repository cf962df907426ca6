//! `_Float128` to and from text, exactly. libstdc++ imports both since GCC 13.

#![forbid(unsafe_code)]

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::c::fegetround;
use super::database::number;
use crate::errno::{fail, set_errno};

const FRACTION_BITS: u32 = 112;
pub(super) const INFINITY: u128 = 0x7fff << FRACTION_BITS;
/// The exponent of a subnormal number's last bit.
const LEAST_EXPONENT: i64 = -16494;

/// A natural number, least significant word first, with no leading zero words.
struct Big(Vec<u32>);

impl Big {
    fn new(value: u128) -> Big {
        let mut big = Big((0..4).map(|word| (value >> (32 * word)) as u32).collect());
        big.trim();
        big
    }

    fn trim(&mut self) {
        while self.0.pop_if(|word| *word == 0).is_some() {}
    }

    fn multiply_add(&mut self, factor: u32, mut carry: u32) {
        for word in &mut self.0 {
            let product = u64::from(*word) * u64::from(factor) + u64::from(carry);
            (*word, carry) = (product as u32, (product >> 32) as u32);
        }
        self.0.extend((carry != 0).then_some(carry));
    }

    /// Multiplies by `base` to the power `count`, if that is positive. `base` is at most 10.
    fn scale(&mut self, base: u32, count: i64) {
        (0..count)
            .step_by(9)
            .for_each(|done| self.multiply_add(base.pow((count - done).min(9) as u32), 0));
    }

    fn bits(&self) -> i64 {
        self.0.last().map_or(0, |top| {
            self.0.len() as i64 * 32 - i64::from(top.leading_zeros())
        })
    }

    /// Subtracts `other` unless it is the larger.
    fn take(&mut self, other: &Big) -> bool {
        let order = self.0.len().cmp(&other.0.len());
        let enough = order
            .then_with(|| self.0.iter().rev().cmp(other.0.iter().rev()))
            .is_ge();
        if enough {
            let mut borrow = 0;
            for (index, word) in self.0.iter_mut().enumerate() {
                let rest = i64::from(*word) - i64::from(*other.0.get(index).unwrap_or(&0)) + borrow;
                (*word, borrow) = (rest as u32, rest >> 32);
            }
            self.trim();
        }
        enough
    }

    /// Decimal digits as values, most significant first; none for zero.
    fn digits(mut self) -> Vec<u8> {
        let mut digits = Vec::new();
        while !self.0.is_empty() {
            let mut rest = 0;
            for word in self.0.iter_mut().rev() {
                let value = rest << 32 | u64::from(*word);
                (*word, rest) = ((value / 1_000_000_000) as u32, value % 1_000_000_000);
            }
            self.trim();
            digits.extend((0..9).map(|place| (rest / 10u64.pow(place) % 10) as u8));
        }
        while digits.pop_if(|digit| *digit == 0).is_some() {}
        digits.reverse();
        digits
    }
}

/// Whether the thread's rounding mode raises a magnitude, given what is cut off it: whether that
/// is at least half a unit, and whether it is anything other than zero or an exact half.
pub(super) fn rounds_up(negative: bool, odd: bool, half: bool, more: bool) -> bool {
    let (shift, directions) = super::float::ROUNDING;
    match directions[fegetround() as usize >> shift & 3] {
        None => half && (more || odd),
        Some(direction) => (half || more) && direction == if negative { -1 } else { 1 },
    }
}

/// The bits of the magnitude nearest to `numerator` × 10^`tens` × 2^`twos`.
fn nearest(negative: bool, mut numerator: Big, tens: i64, twos: i64) -> u128 {
    if numerator.0.is_empty() {
        return 0;
    }
    // Far out of range, only the direction matters.
    let size = numerator.bits() + tens * 3 + twos;
    let (tens, twos) = if size.abs() > 40_000 {
        (0, size.signum() * 20_000 - numerator.bits())
    } else {
        (tens, twos)
    };
    let mut denominator = Big::new(1);
    numerator.scale(10, tens);
    denominator.scale(10, -tens);
    // Long division of two equally long numbers gives 115 or 116 significant bits.
    let excess = numerator.bits() - denominator.bits();
    numerator.scale(2, -excess);
    denominator.scale(2, excess);
    let mut quotient = 0u128;
    for _ in 0..116 {
        quotient = quotient << 1 | u128::from(numerator.take(&denominator));
        numerator.multiply_add(2, 0);
    }
    let exponent = twos + excess - 115;
    let cut = (i64::from(quotient.ilog2() - FRACTION_BITS)).max(LEAST_EXPONENT - exponent);
    let shift = cut.min(120) as u32;
    let (kept, half) = (quotient >> shift, quotient >> (shift - 1) & 1 != 0);
    let more = quotient.trailing_zeros() < shift - 1 || !numerator.0.is_empty();
    // The leading bit of a normal number, and any carry out of it, add to the exponent field.
    let field = (exponent + cut - LEAST_EXPONENT).min(0x7fff) as u128;
    let bits = (field << FRACTION_BITS)
        + kept
        + u128::from(rounds_up(negative, kept & 1 != 0, half, more));
    if bits >= INFINITY {
        return fail(
            libc::ERANGE,
            INFINITY - u128::from(!rounds_up(negative, true, true, true)),
        );
    }
    let judged = if super::float::IS_TINY_BEFORE_ROUNDING {
        (field << FRACTION_BITS) + kept
    } else {
        bits
    };
    if judged >> FRACTION_BITS == 0 && (half || more) {
        set_errno(libc::ERANGE);
    }
    bits
}

/// The bits of the number that is all of `text`, which `strtod` has accepted.
pub(super) fn parse(text: &[u8]) -> u128 {
    let text = text.to_ascii_lowercase();
    let start = text
        .iter()
        .position(|&it| it == b'.' || it.is_ascii_alphanumeric());
    let (sign, text) = text.split_at(start.unwrap_or(0));
    let negative = sign.ends_with(b"-");
    let magnitude = match text {
        [b'n', ..] => INFINITY | 1 << (FRACTION_BITS - 1),
        [b'i', ..] => INFINITY,
        _ => {
            let (radix, mark, text) = text
                .strip_prefix(b"0x")
                .map_or((10, b'e', text), |it| (16, b'p', it));
            let mut parts = text.split(|&byte| byte == mark);
            let digits = parts.next().unwrap_or_default();
            let exponent = parts
                .next()
                .and_then(number::<f64>)
                .unwrap_or(0.0)
                .clamp(-1e15, 1e15) as i64;
            let places = digits
                .iter()
                .skip_while(|&&byte| byte != b'.')
                .skip(1)
                .count() as i64;
            let mut value = Big::new(0);
            digits
                .iter()
                .filter_map(|&it| char::from(it).to_digit(radix))
                .for_each(|digit| value.multiply_add(radix, digit));
            match radix {
                10 => nearest(negative, value, exponent - places, 0),
                _ => nearest(negative, value, 0, exponent - 4 * places),
            }
        }
    };
    u128::from(negative) << 127 | magnitude
}

/// The number 0.`digits` × `radix`^`point`.
struct Digits {
    negative: bool,
    radix: u8,
    digits: Vec<u8>,
    point: i64,
}

impl Digits {
    fn round(&mut self, keep: i64) {
        // Zeros in front give a carry somewhere to go, also when every digit is cut off.
        let padding = (-keep).max(0) + 1;
        self.digits.splice(0..0, (0..padding).map(|_| 0));
        let cut = self
            .digits
            .split_off(((keep + padding) as usize).min(self.digits.len()));
        let first = cut.first().copied().unwrap_or(0);
        let more = first % (self.radix / 2) != 0 || cut.iter().skip(1).any(|&digit| digit != 0);
        let odd = self.digits.last().is_some_and(|digit| digit % 2 != 0);
        let mut carry = u8::from(rounds_up(self.negative, odd, first >= self.radix / 2, more));
        for digit in self.digits.iter_mut().rev() {
            (*digit, carry) = ((*digit + carry) % self.radix, (*digit + carry) / self.radix);
        }
        self.point += padding;
        if self.digits[0] == 0 {
            self.digits.remove(0);
            self.point -= 1;
        }
    }

    /// The digits with a point after the first `whole` of them, and `places` more after it.
    fn text(&self, whole: i64, places: i64) -> String {
        let digit = |index: i64| {
            let value = usize::try_from(index)
                .ok()
                .and_then(|index| self.digits.get(index));
            char::from(b"0123456789abcdef"[usize::from(*value.unwrap_or(&0))])
        };
        let point = (places > 0).then_some('.');
        (whole.min(1) - 1..whole)
            .map(digit)
            .chain(point)
            .chain((whole..whole + places).map(digit))
            .collect()
    }

    /// How many digits there are, less trailing zeros.
    fn significant(&self) -> i64 {
        self.digits
            .iter()
            .rposition(|&digit| digit != 0)
            .map_or(0, |last| last as i64 + 1)
    }
}

fn finite_text(negative: bool, magnitude: u128, letter: u8, precision: Option<i64>) -> String {
    let field = (magnitude >> FRACTION_BITS) as i64;
    let significand =
        magnitude & ((1 << FRACTION_BITS) - 1) | u128::from(field != 0) << FRACTION_BITS;
    let exponent = LEAST_EXPONENT + (field - 1).max(0);
    if letter == b'a' {
        let digits = (0..29)
            .rev()
            .map(|place| (significand >> (4 * place) & 15) as u8)
            .collect();
        let mut hex = Digits {
            negative,
            radix: 16,
            digits,
            point: 1,
        };
        let places = precision.unwrap_or(hex.significant() - 1).max(0);
        hex.round(1 + places);
        let exponent = if magnitude == 0 {
            0
        } else {
            exponent + i64::from(FRACTION_BITS)
        };
        return format!("0x{}p{exponent:+}", hex.text(1, places));
    }
    // A negative power of two is that power of five, with the point moved.
    let mut value = Big::new(significand);
    value.scale(2, exponent);
    value.scale(5, -exponent);
    let digits = value.digits();
    let point = if magnitude == 0 {
        1
    } else {
        digits.len() as i64 + exponent.min(0)
    };
    let mut decimal = Digits {
        negative,
        radix: 10,
        digits,
        point,
    };
    let precision = precision.unwrap_or(6);
    let scientific = |it: &Digits, places| format!("{}e{:+03}", it.text(1, places), it.point - 1);
    decimal.round(match letter {
        b'f' => point + precision,
        b'e' => 1 + precision,
        _ => precision.max(1),
    });
    match letter {
        b'f' => decimal.text(decimal.point, precision),
        b'e' => scientific(&decimal, precision),
        _ if (-3..=precision.max(1)).contains(&decimal.point) => {
            decimal.text(decimal.point, decimal.significant() - decimal.point)
        }
        _ => scientific(&decimal, decimal.significant() - 1),
    }
}

/// The text of the number with these bits. `None` unless the format is `%`, perhaps a precision,
/// and a letter.
pub(super) fn print(format: &[u8], bits: u128) -> Option<String> {
    let (letter, precision) = match format {
        [b'%', b'.', digits @ .., letter] => {
            (*letter, Some(number::<u32>(digits).unwrap_or(0).into()))
        }
        [b'%', letter] => (*letter, None),
        _ => return None,
    };
    let (negative, magnitude) = (bits >> 127 != 0, bits << 1 >> 1);
    let mut text = match magnitude {
        ..INFINITY => finite_text(negative, magnitude, letter.to_ascii_lowercase(), precision),
        INFINITY => "inf".into(),
        _ => "nan".into(),
    };
    if letter.is_ascii_uppercase() {
        text.make_ascii_uppercase();
    }
    Some(if negative { format!("-{text}") } else { text })
}

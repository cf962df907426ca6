//! BIND's text forms for what is not a name: base 64, network numbers, and times to live.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ffi::{c_char, c_int};
use core::ptr::null_mut;

use libc::{EMSGSIZE, ENOENT};

use super::database::number;
use crate::c_text::bytes;
use crate::errno::fail;

exports! {
    __b64_ntop __b64_pton inet_net_pton inet_net_ntop ns_format_ttl ns_parse_ttl ns_msg_getflag
    _getshort _getlong __putshort __putlong
}

unsafe extern "C" {
    #[link_name = "ns_get16"]
    fn _getshort();
    #[link_name = "ns_get32"]
    fn _getlong();
    #[link_name = "ns_put16"]
    fn __putshort();
    #[link_name = "ns_put32"]
    fn __putlong();
}

/// Copies `text` and a terminator out, and returns its length. -1 if there is no room.
unsafe fn deliver(text: &[u8], to: *mut u8, size: usize) -> c_int {
    if text.len() >= size {
        return -1;
    }
    to.copy_from(text.as_ptr(), text.len());
    *to.add(text.len()) = 0;
    text.len() as c_int
}

const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

unsafe extern "C" fn __b64_ntop(from: *const u8, len: usize, to: *mut u8, size: usize) -> c_int {
    let mut text = Vec::new();
    for start in (0..len).step_by(3) {
        let byte = |index| {
            if start + index < len {
                *from.add(start + index)
            } else {
                0
            }
        };
        let bits = u32::from_be_bytes([0, byte(0), byte(1), byte(2)]) as usize;
        let digit = |index| {
            if start + index <= len {
                DIGITS[bits >> (18 - 6 * index) & 63]
            } else {
                b'='
            }
        };
        text.extend((0..4).map(digit));
    }
    deliver(&text, to, size)
}

/// With nowhere to write, it only counts.
unsafe extern "C" fn __b64_pton(text: *const c_char, to: *mut u8, size: usize) -> c_int {
    let is_space = |byte: &u8| matches!(byte, b' ' | b'\t'..=b'\r');
    let text: Vec<u8> = bytes(text)
        .iter()
        .copied()
        .filter(|it| !is_space(it))
        .collect();
    let digits = text
        .strip_suffix(b"==")
        .or(text.strip_suffix(b"="))
        .unwrap_or(&text);
    let (mut decoded, mut bits, mut count) = (Vec::new(), 0, 0);
    for digit in digits {
        let Some(value) = DIGITS.iter().position(|it| it == digit) else {
            return -1;
        };
        (bits, count) = (bits << 6 | value, count + 6);
        if count >= 8 {
            count -= 8;
            decoded.push((bits >> count) as u8);
            bits &= (1 << count) - 1;
        }
    }
    if !text.len().is_multiple_of(4) || !to.is_null() && (bits != 0 || decoded.len() > size) {
        return -1;
    }
    if !to.is_null() {
        to.copy_from(decoded.as_ptr(), decoded.len());
    }
    decoded.len() as c_int
}

/// The bytes and the prefix length of a network such as `10.1/16` or `0x0a01`.
fn parse_network(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    fn decimal<T: core::str::FromStr>(digits: &[u8]) -> Option<T> {
        number(digits).filter(|_| digits[0] != b'+')
    }
    let mut parts = text.splitn(2, |&byte| byte == b'/');
    let mut network: Vec<u8> = match parts.next()? {
        [b'0', b'x' | b'X', digits @ ..] => {
            let digit = |it: Option<&u8>| char::from(*it.unwrap_or(&b'0')).to_digit(16);
            let byte = |pair: &[u8]| Some((digit(pair.first())? << 4 | digit(pair.get(1))?) as u8);
            digits.chunks(2).map(byte).collect::<Option<_>>()?
        }
        dotted => dotted
            .split(|&byte| byte == b'.')
            .map(decimal)
            .collect::<Option<_>>()?,
    };
    // With no length, the address's class gives the least.
    let bits = match (parts.next(), *network.first()?) {
        (Some(digits), _) => decimal(digits)
            .filter(|&bits| bits <= 32)
            .or(decimal::<u64>(digits).map(|_| usize::MAX))?,
        (None, 224..240) => 4,
        (None, first) => 8 * network.len().max(1 + first.leading_ones().min(3) as usize),
    };
    network.resize(network.len().max(bits.min(32).div_ceil(8)), 0);
    Some((network, bits))
}

unsafe extern "C" fn inet_net_pton(
    family: c_int,
    text: *const c_char,
    to: *mut u8,
    size: usize,
) -> c_int {
    match parse_network(bytes(text)) {
        _ if family != libc::AF_INET => fail(libc::EAFNOSUPPORT, -1),
        None => fail(ENOENT, -1),
        Some((network, bits)) if bits == usize::MAX || network.len() > size => fail(EMSGSIZE, -1),
        Some((network, bits)) => {
            to.copy_from(network.as_ptr(), network.len());
            bits as c_int
        }
    }
}

unsafe extern "C" fn inet_net_ntop(
    family: c_int,
    network: *const u8,
    bits: c_int,
    to: *mut u8,
    size: usize,
) -> *mut u8 {
    if family != libc::AF_INET {
        return fail(libc::EAFNOSUPPORT, null_mut());
    }
    let Ok(bits @ 0..=32) = usize::try_from(bits) else {
        return fail(libc::EINVAL, null_mut());
    };
    let part = |index: usize| {
        (*network.add(index) & (0xff00 >> (bits - 8 * index).min(8)) as u8).to_string()
    };
    let parts: Vec<String> = (0..bits.div_ceil(8)).map(part).collect();
    let text = format!("{:0>1}/{bits}", parts.join("."));
    if deliver(text.as_bytes(), to, size) < 0 {
        fail(EMSGSIZE, null_mut())
    } else {
        to
    }
}

/// The units of a time to live, in seconds.
const UNITS: [(char, u64); 5] = [
    ('W', 604_800),
    ('D', 86_400),
    ('H', 3600),
    ('M', 60),
    ('S', 1),
];

unsafe extern "C" fn ns_format_ttl(mut seconds: u64, to: *mut u8, size: usize) -> c_int {
    let mut parts = Vec::new();
    for (letter, unit) in UNITS {
        if seconds >= unit || unit == 1 && parts.is_empty() {
            parts.push(format!("{}{letter}", seconds / unit));
        }
        seconds %= unit;
    }
    let text = if parts.len() > 1 {
        parts.concat().to_lowercase()
    } else {
        parts.concat()
    };
    deliver(text.as_bytes(), to, size)
}

/// Reads a plain number of seconds, or numbers that each have a unit.
unsafe extern "C" fn ns_parse_ttl(text: *const c_char, seconds: &mut u64) -> c_int {
    let value = |digits: &[u8]| number::<u64>(digits).filter(|_| digits[0] != b'+');
    let term = |term: &[u8]| {
        let (letter, digits) = term.split_last()?;
        let unit = UNITS
            .iter()
            .find(|it| it.0 == letter.to_ascii_uppercase().into())?;
        Some(value(digits)?.wrapping_mul(unit.1))
    };
    let mut terms = bytes(text).split_inclusive(|byte| !byte.is_ascii_digit());
    let sum = terms.try_fold(0u64, |sum, it| Some(sum.wrapping_add(term(it)?)));
    match value(bytes(text)).or(sum).filter(|_| *text != 0) {
        Some(total) => *seconds = total,
        None => return fail(libc::EINVAL, -1),
    }
    0
}

/// `ns_msg`.
#[repr(C)]
struct Message {
    _bounds: [usize; 2],
    _id: u16,
    flags: u16,
    _sections: [u16; 4],
    _progress: [usize; 6],
}

extern "C" fn ns_msg_getflag(message: Message, flag: c_int) -> c_int {
    // From the highest bits down: the response bit, the opcode, seven single bits, and the result.
    const WIDTHS: [u32; 10] = [1, 4, 1, 1, 1, 1, 1, 1, 1, 4];
    let Some(width) = WIDTHS.get(flag as usize) else {
        return 0;
    };
    (message.flags << WIDTHS[..flag as usize].iter().sum::<u32>() >> (16 - width)).into()
}

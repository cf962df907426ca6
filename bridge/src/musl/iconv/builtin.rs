//! The character sets that glibc has in `libc.so.6` itself, and so has no module for.

#![forbid(unsafe_code)]

use super::step::{Direction, Progress, Step, Stop, WIDE};

#[derive(Clone, Copy)]
enum Order {
    Little,
    Big,
}

#[derive(Clone, Copy)]
enum Charset {
    Ascii,
    /// In its first definition, with up to six bytes and 31 bits.
    Utf8,
    Ucs2(Order),
    Ucs4(Order),
    Wide,
}

const NAMES: &[(Charset, &str)] = &[
    (
        Charset::Utf8,
        "UTF-8 UTF8 ISO-10646/UTF8 ISO-10646/UTF-8 ISO-IR-193 OSF05010001",
    ),
    (
        Charset::Ascii,
        "ASCII US-ASCII ANSI_X3.4-1968 ANSI_X3.4-1986 ANSI_X3.4 ISO-IR-6 ISO_646.IRV:1991 \
         ISO646-US US IBM367 CP367 CSASCII OSF00010020",
    ),
    (Charset::Wide, "WCHAR_T INTERNAL"),
    (
        Charset::Ucs2(Order::Little),
        "UCS-2 UCS2 UCS-2LE UNICODELITTLE ISO-10646/UCS2 OSF00010100 OSF00010101 OSF00010102",
    ),
    (Charset::Ucs2(Order::Big), "UCS-2BE UNICODEBIG"),
    (Charset::Ucs4(Order::Little), "UCS-4LE"),
    (
        Charset::Ucs4(Order::Big),
        "UCS-4 UCS4 UCS-4BE CSUCS4 ISO-10646 ISO-10646/UCS4 10646-1:1993 10646-1:1993/UCS4 \
         OSF00010104 OSF00010105 OSF00010106",
    ),
];

const HIGHEST: u32 = 0x7fff_ffff;

pub(super) fn open(mut name: &[u8], direction: Direction) -> Option<Box<dyn Step>> {
    while let Some(shorter) = name.strip_suffix(b"/") {
        name = shorter;
    }
    let is_listed = |names: &str| names.split(' ').any(|it| it.as_bytes() == name);
    let &(charset, _) = NAMES.iter().find(|(_, names)| is_listed(names))?;
    Some(match direction {
        Direction::Decode { skips_invalid } => Box::new(Decoder {
            charset,
            skips_invalid,
        }),
        Direction::Encode => Box::new(Encoder(charset)),
    })
}

/// Unicode's language tags, which a character set that lacks them drops without a word.
pub(super) fn is_tag(character: u32) -> bool {
    (0xe0000..0xe0080).contains(&character)
}

fn is_surrogate(character: u32) -> bool {
    (0xd800..0xe000).contains(&character)
}

impl Charset {
    /// The bytes in its shortest character.
    fn unit(self) -> usize {
        match self {
            Charset::Ascii | Charset::Utf8 => 1,
            Charset::Ucs2(_) => 2,
            Charset::Ucs4(_) | Charset::Wide => WIDE,
        }
    }

    fn holds(self, character: u32) -> bool {
        match self {
            Charset::Ascii => character < 0x80,
            Charset::Utf8 => character <= HIGHEST && !is_surrogate(character),
            Charset::Ucs2(_) => character <= 0xffff && !is_surrogate(character),
            Charset::Ucs4(_) => character <= HIGHEST,
            Charset::Wide => true,
        }
    }

    fn is_big_endian(self) -> bool {
        matches!(self, Charset::Ucs2(Order::Big) | Charset::Ucs4(Order::Big))
    }

    /// The length of the first sequence, and its character if it is valid. `None` if it is cut off.
    fn decode(self, input: &[u8]) -> Option<(usize, Option<u32>)> {
        let unit = input.get(..self.unit())?;
        let append = |sum: u32, &byte: &u8| sum << 8 | u32::from(byte);
        let (len, character) = match self {
            Charset::Utf8 if unit[0] >= 0x80 => decode_utf8(input)?,
            _ if self.is_big_endian() => (unit.len(), Some(unit.iter().fold(0, append))),
            _ => (unit.len(), Some(unit.iter().rfold(0, append))),
        };
        Some((len, character.filter(|&it| self.holds(it))))
    }

    /// The bytes of a character that it holds, and how many of them count.
    fn encode(self, character: u32) -> ([u8; 6], usize) {
        let mut bytes = [0; 6];
        if matches!(self, Charset::Utf8) && character >= 0x80 {
            let len = utf8_len(character);
            for (index, byte) in bytes[..len].iter_mut().rev().enumerate() {
                *byte = 0x80 | (character >> (6 * index)) as u8 & 0x3f;
            }
            bytes[0] |= !(0xff >> len);
            return (bytes, len);
        }
        bytes[..WIDE].copy_from_slice(&character.to_le_bytes());
        if self.is_big_endian() {
            bytes[..self.unit()].reverse();
        }
        (bytes, self.unit())
    }
}

/// For a character beyond ASCII. A sequence of `n` bytes holds `5n + 1` bits.
fn utf8_len(character: u32) -> usize {
    (character.ilog2() as usize).div_ceil(5)
}

fn decode_utf8(input: &[u8]) -> Option<(usize, Option<u32>)> {
    let continuations = input[1..].iter().take_while(|&&byte| byte & 0xc0 == 0x80);
    if !(0xc2..=0xfd).contains(&input[0]) {
        return Some((1 + continuations.take(4).count(), None));
    }
    let wanted = input[0].leading_ones() as usize;
    let len = 1 + continuations.take(wanted - 1).count();
    if len < wanted {
        return (len < input.len()).then_some((len, None));
    }
    let first = u32::from(input[0] & 0x7f >> len);
    let character =
        (input[1..len].iter()).fold(first, |sum, byte| sum << 6 | u32::from(byte & 0x3f));
    let is_shortest = character >= 0x80 && utf8_len(character) == len;
    Some((len, is_shortest.then_some(character)))
}

struct Decoder {
    charset: Charset,
    skips_invalid: bool,
}

impl Step for Decoder {
    fn run(&mut self, input: &[u8], output: &mut [u8]) -> Progress {
        let mut done = Progress::default();
        while done.read < input.len() && done.stop == Stop::Done {
            let room = output[done.written..].first_chunk_mut::<WIDE>();
            match (self.charset.decode(&input[done.read..]), room) {
                (_, None) => done.stop = Stop::Full,
                (None, _) => done.stop = Stop::Incomplete,
                (Some((len, Some(character))), Some(room)) => {
                    *room = character.to_ne_bytes();
                    (done.read, done.written) = (done.read + len, done.written + WIDE);
                }
                (Some((len, None)), _) if self.skips_invalid => {
                    (done.read, done.inexact) = (done.read + len, done.inexact + 1);
                }
                (Some((_, None)), _) => done.stop = Stop::Illegal,
            }
        }
        done
    }
}

struct Encoder(Charset);

impl Step for Encoder {
    fn run(&mut self, input: &[u8], output: &mut [u8]) -> Progress {
        let (charset, mut done) = (self.0, Progress::default());
        for &character in input.as_chunks::<WIDE>().0 {
            let (character, room) = (u32::from_ne_bytes(character), &mut output[done.written..]);
            let (bytes, len) = match charset.holds(character) {
                _ if room.len() < charset.unit() => {
                    return Progress {
                        stop: Stop::Full,
                        ..done
                    };
                }
                true => charset.encode(character),
                false if is_tag(character) => Default::default(),
                false => {
                    return Progress {
                        stop: Stop::Illegal,
                        ..done
                    };
                }
            };
            let Some(room) = room.get_mut(..len) else {
                return Progress {
                    stop: Stop::Full,
                    ..done
                };
            };
            room.copy_from_slice(&bytes[..len]);
            (done.read, done.written) = (done.read + WIDE, done.written + len);
        }
        done
    }
}

//! The syntax of a `printf` format, as glibc reads it.

#![forbid(unsafe_code)]

use alloc::boxed::Box;
use core::ffi::c_int;
use std::sync::OnceLock;

/// `struct printf_info`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Info {
    pub(super) precision: c_int,
    pub(super) width: c_int,
    pub(super) conversion: c_int,
    pub(super) flags: u16,
    /// One bit for each registered modifier.
    pub(super) user: u16,
    pub(super) pad: c_int,
}

// The bit fields of `Info::flags`.
pub(super) const LONG_DOUBLE: u16 = 1;
pub(super) const SHORT: u16 = 1 << 1;
pub(super) const LONG: u16 = 1 << 2;
pub(super) const ALTERNATE: u16 = 1 << 3;
pub(super) const SPACE: u16 = 1 << 4;
pub(super) const LEFT: u16 = 1 << 5;
pub(super) const SIGN: u16 = 1 << 6;
const GROUP: u16 = 1 << 7;
pub(super) const CHAR: u16 = 1 << 9;
const LOCAL_DIGITS: u16 = 1 << 11;

/// Where a value comes from.
#[derive(Clone, Copy)]
pub(super) enum Position {
    Next,
    /// `N$`, counted from zero.
    At(usize),
}

/// One conversion, from its `%` to its letter.
#[derive(Clone, Copy)]
pub(super) struct Spec {
    pub(super) info: Info,
    pub(super) value: Position,
    /// Set for `*`.
    pub(super) width: Option<Position>,
    pub(super) precision: Option<Position>,
    /// Whether it is written in a way that musl rejects.
    pub(super) glibc_only: bool,
}

/// A format as pairs of literal text and the conversion after it, if any.
pub(super) struct Pieces<'a>(pub(super) &'a [u8]);

impl<'a> Iterator for Pieces<'a> {
    type Item = (&'a [u8], Option<Spec>);

    fn next(&mut self) -> Option<Self::Item> {
        if self.0.is_empty() {
            return None;
        }
        let text;
        (text, self.0) = self
            .0
            .split_at(self.0.iter().take_while(|&&byte| byte != b'%').count());
        Some((text, self.eat(b"%").then(|| self.spec())))
    }
}

impl Pieces<'_> {
    fn eat(&mut self, prefix: &[u8]) -> bool {
        self.0
            .strip_prefix(prefix)
            .map(|rest| self.0 = rest)
            .is_some()
    }

    fn number(&mut self) -> c_int {
        let mut value: c_int = 0;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.0 {
            value = value
                .saturating_mul(10)
                .saturating_add((digit - b'0').into());
            self.0 = rest;
        }
        value
    }

    fn position(&mut self) -> Position {
        /// glibc's `NL_ARGMAX`; musl's is 9.
        const MOST: c_int = 4096;
        let start = self.0;
        match self.number() {
            number @ 1..=MOST if self.eat(b"$") => Position::At(number as usize - 1),
            _ => {
                self.0 = start;
                Position::Next
            }
        }
    }

    fn spec(&mut self) -> Spec {
        let is_bare = self.0.starts_with(b"%");
        let value = self.position();
        let mut info = Info {
            precision: -1,
            width: 0,
            conversion: 0,
            flags: 0,
            user: 0,
            pad: 32,
        };
        while let [flag, rest @ ..] = self.0 {
            match flag {
                b'#' => info.flags |= ALTERNATE,
                b' ' => info.flags |= SPACE,
                b'-' => info.flags |= LEFT,
                b'+' => info.flags |= SIGN,
                b'\'' => info.flags |= GROUP,
                b'I' => info.flags |= LOCAL_DIGITS,
                b'0' => info.pad = b'0'.into(),
                _ => break,
            }
            self.0 = rest;
        }
        let width = self.eat(b"*").then(|| self.position());
        info.width = self.number();
        let mut precision = None;
        if self.eat(b".") {
            precision = self.eat(b"*").then(|| self.position());
            info.precision = self.number();
        }
        let before_length = self.0;
        if let Some((bit, len)) = modifier_at(self.0) {
            (info.user, self.0) = (bit, &self.0[len..]);
        } else {
            info.flags |= self.length();
        }
        let length = &before_length[..before_length.len() - self.0.len()];
        let conversion = self.0.split_off_first().copied().unwrap_or(0);
        info.conversion = conversion.into();
        let known_to_musl = match conversion {
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'n' => {
                matches!(
                    length,
                    b"" | b"h" | b"hh" | b"l" | b"ll" | b"z" | b"j" | b"t"
                )
            }
            b'a' | b'A' | b'e'..=b'g' | b'E'..=b'G' => matches!(length, b"" | b"l" | b"L"),
            b'c' | b's' => matches!(length, b"" | b"l"),
            b'p' | b'm' | b'C' | b'S' => length.is_empty(),
            b'%' => is_bare,
            _ => false,
        };
        let far = [Some(value), width, precision]
            .iter()
            .any(|it| matches!(it, Some(Position::At(9..))));
        let glibc_only = !known_to_musl || far || info.flags & LOCAL_DIGITS != 0;
        Spec {
            info,
            value,
            width,
            precision,
            glibc_only,
        }
    }

    fn length(&mut self) -> u16 {
        let (flags, len) = match self.0 {
            [b'h', b'h', ..] => (CHAR, 2),
            [b'h', ..] => (SHORT, 1),
            [b'l', b'l', ..] => (LONG | LONG_DOUBLE, 2),
            [b'l' | b'z' | b'Z' | b't' | b'j', ..] => (LONG, 1),
            [b'L' | b'q', ..] => (LONG_DOUBLE, 1),
            _ => (0, 0),
        };
        self.0 = &self.0[len..];
        flags
    }
}

/// The length modifiers that loaded code has registered.
pub(super) static MODIFIERS: [OnceLock<Box<[u8]>>; 16] = [const { OnceLock::new() }; 16];

/// The bit and length of the longest registered modifier that `text` starts with, the latest if a
/// library that was loaded twice registered it twice.
fn modifier_at(text: &[u8]) -> Option<(u16, usize)> {
    let modifiers = MODIFIERS.iter().map_while(OnceLock::get).enumerate();
    let found = modifiers
        .filter(|(_, it)| text.starts_with(it))
        .max_by_key(|(_, it)| it.len());
    found.map(|(slot, modifier)| (1 << slot, modifier.len()))
}
